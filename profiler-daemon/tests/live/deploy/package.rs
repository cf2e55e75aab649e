//! The unit, the Debian package and the tarball. `guest::service` installs and runs them.

use std::env::consts::ARCH;
use std::fs;

use crate::support::{DEPLOY, PACKAGES, PROFILERD, Sandbox, arch};

#[test]
fn systemd_rates_the_units_exposure_under_4() {
    Sandbox::new().shell(&format!("systemd-analyze security --offline=true --threshold=39 {DEPLOY}/profilerd.service"));
}

#[test]
fn the_package_and_the_tarball_hold_the_same_working_files() {
    let sandbox = Sandbox::new();
    let (version, debian) = (env!("CARGO_PKG_VERSION"), arch::DEBIAN);
    sandbox.shell(&format!(
        "dpkg-deb --extract {PACKAGES}/profilerd_{version}_{debian}.deb deb
         tar -xzf {PACKAGES}/profilerd-{version}-{ARCH}-linux.tar.gz
         diff -r deb profilerd-{version}
         test -s deb/etc/profilerd/profilerd.toml
         cd deb/usr
         bin/profilerd --version
         test -s lib/systemd/system/profilerd.service
         zgrep -q frequency share/man/man1/profilerd-record.1.gz
         bash -c '. share/bash-completion/completions/profilerd; complete -p profilerd'"
    ));
}

#[test]
fn every_commented_setting_is_valid() {
    let sandbox = Sandbox::new();
    for file in
        ["profilerd.toml", "kubernetes/profilerd.toml", "fleet/profilerd-otlp.toml", "fleet/profilerd-pyroscope.toml"]
    {
        let text = fs::read_to_string(format!("{DEPLOY}/{file}")).unwrap();
        let uncomment =
            |line: &str| line.strip_prefix('#').filter(|rest| !rest.starts_with([' ', '#'])).unwrap_or(line).to_owned();
        let settings = sandbox.write("settings.toml", text.lines().map(uncomment).collect::<Vec<_>>().join("\n"));
        sandbox.run(sandbox.command(PROFILERD).args(["completions", "bash", "--config", &settings])).assert_success();
    }
}
