//! Lets every flag also come from a `PROFILERD_*` variable or from the TOML file.
//!
//! The flags are the only list of settings. The file's values become their defaults, so a flag beats its variable,
//! which beats the file, and all three are checked by one parser.

mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, Command};

use self::file::Setting;
pub use self::values::{Budget, cpu_budget, duration, listen_address, memory_budget, profile_type, size, url};

/// The id of the flag that names the file.
const CONFIG: &str = "config";
/// A flag whose id starts with this has no variable and no key, since a setting of its name means something else.
const FLAG_ONLY: &str = "flag_only_";
/// The subcommand whose flags are the file's keys.
const DAEMON: &str = "run";

/// Adds the environment, and the file that `arguments` or the environment name, to `command`.
pub fn layer(command: Command, arguments: &[OsString]) -> Result<Command> {
    let command = command.mut_args(with_variable).mut_subcommands(|subcommand| subcommand.mut_args(with_variable));
    // Whatever is wrong with the arguments is reported by the caller, which parses them again.
    let Ok(matches) = command.clone().try_get_matches_from(arguments) else { return Ok(command) };
    let Some(path) = matches.get_one::<PathBuf>(CONFIG) else { return Ok(command) };
    let settings = file::read(path)?;
    with_defaults(command, &settings).map_err(|error| anyhow::anyhow!("{}, {error}", path.display()))
}

fn setting_of(flag: &Arg) -> Option<&str> {
    flag.get_long().filter(|_| !flag.get_id().as_str().starts_with(FLAG_ONLY))
}

fn with_variable(flag: Arg) -> Arg {
    let Some(long) = setting_of(&flag) else { return flag };
    let variable = format!("PROFILERD_{}", long.replace('-', "_").to_uppercase());
    // Templates and unit files often set a variable to nothing to mean that it is not set.
    if std::env::var_os(&variable).is_some_and(|value| value.is_empty()) {
        return flag;
    }
    flag.env(&*variable.leak()).hide_env_values(true)
}

fn with_defaults(mut command: Command, settings: &[Setting]) -> Result<Command> {
    let daemon = command.find_subcommand(DAEMON).into_iter().flat_map(Command::get_arguments);
    let flags: Vec<Arg> = daemon.chain(command.get_arguments()).filter(|f| f.get_id() != CONFIG).cloned().collect();
    for setting in settings {
        let long = setting.key.replace('_', "-");
        let Some(flag) = flags.iter().find(|flag| flag.get_long() == Some(&long)) else {
            bail!("line {}: unknown key `{}`; {}", setting.line, setting.key.escape_debug(), advice(&long, &flags));
        };
        let values = setting.values()?;
        check(flag, setting, &values)?;
        let values: Vec<&'static str> = values.into_iter().map(|value| &*value.leak()).collect();
        let set = |arg: Arg| if setting_of(&arg) == Some(&long) { arg.default_values(&values) } else { arg };
        command = command.mut_args(set).mut_subcommands(|subcommand| subcommand.mut_args(set));
    }
    Ok(command)
}

fn advice(long: &str, flags: &[Arg]) -> String {
    const SIMILAR: f64 = 0.8;
    let scored = flags.iter().filter_map(Arg::get_long).map(|known| (strsim::jaro_winkler(long, known), known));
    match scored.filter(|(score, _)| *score >= SIMILAR).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, known)) => format!("did you mean `{}`?", known.replace('-', "_")),
        None => "the keys are the flags that `profilerd run --help` lists, with no sections".to_owned(),
    }
}

/// Runs the flag's parser now, while the error can still name the line.
fn check(flag: &Arg, setting: &Setting, values: &[String]) -> Result<()> {
    let Setting { line, key, .. } = setting;
    if values.len() != 1 && !matches!(flag.get_action(), ArgAction::Append) {
        bail!("line {line}: `{key}` takes one value, not a list");
    }
    let lone = Arg::new("value").long("value").value_parser(flag.get_value_parser().clone());
    for value in values {
        let parser = Command::new("").no_binary_name(true).arg(lone.clone());
        if let Err(error) = parser.try_get_matches_from([format!("--value={value}")]) {
            let choices: Vec<_> = flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            let reason = match (flag.get_action(), std::error::Error::source(&error)) {
                (ArgAction::SetTrue, _) => "use true or false".to_owned(),
                (_, Some(cause)) => cause.to_string(),
                (_, None) if choices.is_empty() => "give it a value, or remove the line".to_owned(),
                (_, None) => format!("use one of {}", choices.join(", ")),
            };
            bail!("line {line}: `{key}` cannot be {value:?}: {reason}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{ArgMatches, value_parser};

    use super::*;

    fn parse(text: &str, arguments: &[&str]) -> Result<ArgMatches> {
        let run = Command::new(DAEMON)
            .arg(Arg::new("rate").long("sample-rate").value_parser(value_parser!(u32)).default_value("99"))
            .arg(Arg::new("pid").long("pid").value_parser(value_parser!(u32)).action(ArgAction::Append))
            .arg(Arg::new("quiet").long("quiet").value_parser(value_parser!(bool)).action(ArgAction::SetTrue));
        let command = with_defaults(Command::new("test").subcommand(run), &file::parse(text.as_bytes())?)?;
        let mut matches = command.try_get_matches_from(["test", DAEMON].iter().chain(arguments))?;
        Ok(matches.remove_subcommand().unwrap().1)
    }

    #[test]
    fn the_file_beats_the_default_and_a_flag_beats_the_file() {
        let text = "sample_rate = 49\npid = [1, 2]\nquiet = true\n";
        let from_file = parse(text, &[]).unwrap();
        assert_eq!(from_file.get_one::<u32>("rate"), Some(&49));
        assert_eq!(from_file.get_many::<u32>("pid").unwrap().copied().collect::<Vec<_>>(), [1, 2]);
        assert!(from_file.get_flag("quiet"));

        let from_flags = parse(text, &["--sample-rate=7", "--pid=3"]).unwrap();
        assert_eq!(from_flags.get_one::<u32>("rate"), Some(&7));
        assert_eq!(from_flags.get_many::<u32>("pid").unwrap().copied().collect::<Vec<_>>(), [3]);
    }

    #[test]
    fn a_key_may_be_spelled_as_its_flag_is() {
        assert_eq!(parse("sample-rate = '49'\npid = []", &[]).unwrap().get_one::<u32>("rate"), Some(&49));
    }

    #[test]
    fn a_mistake_gets_one_line_with_its_place_and_cure() {
        for (text, expected) in [
            ("\nsampel_rate = 1", "line 2: unknown key `sampel_rate`; did you mean `sample_rate`?"),
            ("[server]\npid = 1", "line 1: unknown key `server`; the keys are the flags"),
            ("sample_rate = 'fast'", "line 1: `sample_rate` cannot be \"fast\": invalid digit"),
            ("sample_rate = [1, 2]", "line 1: `sample_rate` takes one value"),
            ("quiet = 'maybe'", "use true or false"),
            ("[pid]\nx = 1", "line 1: `pid` takes a value"),
            ("sample_rate = 1\nsample-rate = 2", "line 2: `sample-rate` is set twice"),
            ("pid = 1\nsample_rate 2", "line 2: "),
        ] {
            let error = parse(text, &[]).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains('\n'), "{text:?} gave {error:?}");
        }
    }
}
