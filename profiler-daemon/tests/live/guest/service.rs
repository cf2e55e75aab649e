//! The Debian package under systemd, by the steps of docs/systemd.md.

use super::{Diagnosis, StockDebian, attempt, host};
use crate::support::{Folded, PACKAGES, PROGRAMS, arch, wait_for, wait_until};

const URL: &str = "http://127.0.0.1:7460";
const CHAIN: [&str; 4] = ["main", "outer", "middle", "leaf"];

fn stacks_of(selectors: &str) -> Folded {
    Folded::parse(&host(&format!("curl -sSf '{URL}/api/v1/profile?from=-1h&format=folded&{selectors}'")))
}

fn wait_for_stacks(selectors: &str) -> Folded {
    wait_for(selectors, || Some(stacks_of(selectors)).filter(|stacks| stacks.with("leaf").samples() >= 50))
}

fn status_for(user: &str, curl_arguments: &str) -> String {
    host(&format!("runuser -u {user} -- curl -s -o /dev/null -w '%{{http_code}}' {curl_arguments}"))
}

fn property(name: &str) -> String {
    host(&format!("systemctl show --value -p {name} profilerd")).trim().to_owned()
}

#[test]
#[ignore = "takes over the machine"]
fn the_package_installs_profiles_upgrades_and_purges() {
    let _diagnosis = Diagnosis("journalctl --no-pager -n 40 -u profilerd");
    let install = format!("dpkg -i {PACKAGES}/profilerd_*.deb");
    let stock = StockDebian::new();
    assert!(host(&install).contains("gets CAP_SYS_ADMIN"));
    assert_eq!((property("ActiveState"), property("UnitFileState")), ("active".into(), "enabled".into()));
    assert_eq!(host(&format!("stat -c %U /proc/{}", property("MainPID"))), "profilerd\n");

    drop(stock);
    host(
        "rm /etc/systemd/system/profilerd.service.d/sys-admin.conf; systemctl daemon-reload; systemctl restart profilerd",
    );
    assert_eq!(property("AmbientCapabilities").split(' ').count(), 6);

    it_profiles_other_users_services();
    only_trusted_users_read_profiles();

    host("echo 'frequency = 49' >>/etc/profilerd/profilerd.toml");
    let (token, before) = (host("cat /var/lib/profilerd/token"), stacks_of("unit=shop.service").with("leaf").samples());
    host(&install);
    assert!(host("journalctl --sync; journalctl -u profilerd").contains("sampling at 49 Hz"));
    assert_eq!(host("cat /var/lib/profilerd/token"), token);
    assert_eq!(stacks_of("unit=shop.service").with("leaf").samples(), before);

    the_watchdog_replaces_a_stalled_daemon();
    host("dpkg --purge profilerd; test ! -e /var/lib/profilerd; test ! -e /etc/profilerd");
    assert_eq!(property("ActiveState"), "inactive");
}

#[test]
#[ignore = "takes over the machine"]
fn the_tarball_installs_a_working_service() {
    let _diagnosis = Diagnosis("journalctl --no-pager -n 40 -u profilerd");
    host(&format!(
        "userdel profilerd || true; groupdel profilerd || true
         tar -xzf {PACKAGES}/profilerd-*.tar.gz -C / --strip-components=1 --no-overwrite-dir
         systemd-sysusers; systemctl daemon-reload; systemctl enable --now profilerd
         curl -sSf {URL}/api/v1/processes
         systemctl disable --now profilerd"
    ));
}

/// Their programs are where the unit's own sandbox could hide them: a private home, and /tmp.
fn it_profiles_other_users_services() {
    host(&format!(
        "useradd --create-home shop; chmod 700 /home/shop
         gcc -O2 -fomit-frame-pointer -o /home/shop/spin {PROGRAMS}/spin.c; cp /home/shop/spin /tmp/brief
         systemd-run --unit=shop --uid=shop -p PrivateTmp=yes /home/shop/spin"
    ));
    wait_for_stacks("unit=shop.service").assert_chain(&CHAIN);
    host("systemctl stop shop; systemd-run --unit=brief --uid=shop sh -c 'while :; do /tmp/brief 0.05; done'");
    wait_for_stacks("unit=brief.service").of("brief").assert_share(0.95, |stack| !stack.is_truncated());
    host("systemctl stop brief");
    assert!(stacks_of("").with(arch::SYSTEM_CALL).samples() > 0, "kernel frames have no names");
}

fn only_trusted_users_read_profiles() {
    let routes = "debug/pprof/profile?seconds=1 api/v1/profile api/v1/diff api/v1/flamegraph api/v1/processes \
                  api/v1/groups api/v1/timeline api/v1/crashes api/v1/crashes/1 api/v1/status";
    for route in routes.split(' ') {
        assert_eq!(status_for("nobody", &format!("{URL}/{route}")), "401", "{route}");
    }
    assert_eq!(status_for("nobody", &format!("{URL}/metrics")), "200");
    let with_token = format!("-H \"Authorization: Bearer $(cat /var/lib/profilerd/token)\" {URL}/api/v1/profile");
    assert_eq!(status_for("nobody", &with_token), "200");
    host("usermod -aG profilerd shop");
    assert_eq!(status_for("shop", &format!("{URL}/api/v1/profile")), "200");
}

/// Only the sampling thread is held, by a tracer, so the rest of the daemon goes on answering.
fn the_watchdog_replaces_a_stalled_daemon() {
    host(
        "mkdir /run/systemd/system/profilerd.service.d
         printf '[Service]\nWatchdogSec=20\nRestartSec=0\n' >/run/systemd/system/profilerd.service.d/quick.conf
         systemctl daemon-reload; systemctl restart profilerd",
    );
    let pid = property("MainPID");
    let thread = host(&format!("grep -l sampl /proc/{pid}/task/*/comm | cut -d/ -f5"));
    host(&format!("gcc -o /tmp/hold {PROGRAMS}/hold_thread.c; systemd-run --unit=hold /tmp/hold {thread}"));
    wait_until("a restart", || {
        property("NRestarts") != "0" && attempt(&format!("curl -f {URL}/readyz")).status.success()
    });
    let log = host("journalctl --sync; journalctl -u profilerd");
    assert!(log.contains("sampling has stalled") && log.contains("Watchdog timeout"), "{log}");
}
