//! Judges programs that run one chain of short calls without end, and print `ready` once that is compiled.

use super::{Folded, PROFILERD, Sandbox, in_guest, wait_until};

impl Sandbox {
    /// Asserts that each stack has the start of `chain`, with no link missing or doubled. Links are the ends of names.
    #[track_caller]
    pub fn assert_short_calls(&self, commands: &[String], chain: &[&str]) {
        // Under emulation they must leave the daemon its CPU time.
        let (nice, rate) = if in_guest() { (19, "-d 30s -F 49") } else { (0, "-d 2s -F 999") };
        let start = |command| self.spawn(self.command("sh").args(["-c", &format!("exec nice -n {nice} {command}")]));
        let programs: Vec<_> = commands.iter().map(start).collect();
        wait_until("the programs to warm up", || programs.iter().all(|it| it.stdout().contains("ready")));
        let pids: String = programs.iter().map(|it| format!(" --pid {}", it.pid())).collect();
        let links = |frames: &[String]| -> Vec<_> {
            frames.iter().filter_map(|frame| chain.iter().position(|link| frame.ends_with(link))).collect()
        };
        let mut stacks = Folded(Vec::new());
        wait_until("samples at the end of the chain", || {
            stacks.0.extend(Folded::parse(&self.shell(&format!("{PROFILERD} record{pids} {rate} -o -"))).0);
            stacks.filter(|stack| links(&stack.frames).contains(&(chain.len() - 1))).samples() >= 30
        });
        let own = stacks.filter(|stack| stack.is_truncated() || !links(&stack.frames).is_empty());
        own.assert_share(0.99, |stack| {
            !stack.is_damaged() && links(&stack.frames).into_iter().enumerate().all(|(index, link)| index == link)
        });
    }
}
