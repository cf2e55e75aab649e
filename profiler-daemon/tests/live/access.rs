//! Who may read profiles: the token, the loopback rule by socket owner, the `Host` check and TLS.

use std::fs;

use crate::support::{Daemon, PROFILERD, Sandbox};

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const GUARDED: [&str; 12] = [
    "/debug/pprof/profile?seconds=1",
    "/api/v1/profile",
    "/api/v1/diff",
    "/api/v1/flamegraph",
    "/api/v1/processes",
    "/api/v1/groups",
    "/api/v1/timeline",
    "/api/v1/crashes",
    "/api/v1/crashes/0",
    "/api/v1/crashes/0/profile",
    "/api/v1/crashes/0/flamegraph",
    "/api/v1/status",
];

/// The status that curl gets. `user` is a command that changes to that user, or empty for root.
fn status(sandbox: &Sandbox, user: &str, flags: &str, url: &str) -> String {
    sandbox.shell(&format!("{user} curl -qs --noproxy '*' -o /dev/null -w '%{{http_code}}' {flags} '{url}' || true"))
}

#[test]
fn nobody_gets_metrics_but_no_profile_without_the_token() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&["--log-level", "trace"]);
    let ask = |user: &str, flags: &str, path: &str| status(&sandbox, user, flags, &format!("{}{path}", daemon.url));
    for path in GUARDED {
        assert_eq!(ask(NOBODY, "", path), "401", "{path}");
    }
    for path in ["/metrics", "/healthz", "/readyz", "/"] {
        assert_eq!(ask(NOBODY, "", path), "200", "{path}");
    }
    assert_eq!(sandbox.shell("stat -c %a data data/token"), "700\n600\n");
    let token = fs::read_to_string(sandbox.path("data/token")).unwrap().trim().to_owned();
    let bearer = format!("-H 'Authorization: Bearer {token}'");
    for (user, flags, expected) in [
        (NOBODY, bearer.as_str(), "200"),
        (NOBODY, "-H 'Authorization: Bearer guess'", "401"),
        ("", "", "200"),
        ("", "-H 'Host: profilerd.test'", "401"),
        ("", &format!("-H 'Host: profilerd.test' {bearer}"), "200"),
        ("", "-H 'X-Forwarded-For: 192.0.2.1'", "401"),
        ("", "-H 'Sec-Fetch-Site: cross-site' -H 'Sec-Fetch-Dest: image'", "401"),
    ] {
        assert_eq!(ask(user, flags, "/api/v1/profile"), expected, "{user} {flags}");
    }
    assert!(!daemon.stop().assert_success().stderr.contains(&token));
}

#[test]
fn the_user_who_called_sudo_and_the_profilerd_group_need_no_token() {
    let sandbox = Sandbox::new();
    // Only the sandbox's mount namespace sees this file.
    sandbox
        .shell("(grep -v ^profilerd: /etc/group; echo profilerd:x:61000:daemon) >group; mount --bind group /etc/group");
    let daemon = Daemon::ready(sandbox.spawn(sandbox.daemon_command(PROFILERD).arg("run").env("SUDO_UID", "4242")));
    for (user, expected) in [("4242", "200"), ("daemon", "200"), ("4243", "401")] {
        let url = format!("{}/api/v1/processes", daemon.url);
        assert_eq!(status(&sandbox, &format!("setpriv --reuid {user}"), "", &url), expected, "{user}");
    }
}

#[test]
fn with_a_certificate_only_https_is_served() {
    let sandbox = Sandbox::new();
    sandbox.shell(
        "for name in server other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=profilerd \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout $name.key -out $name.pem; done",
    );
    let daemon = sandbox.daemon(&["--tls-cert", "server.pem", "--tls-key", "server.key"]);
    let url = format!("{}/api/v1/processes", daemon.url);
    assert_eq!(status(&sandbox, "", "--cacert server.pem", &url), "200");
    assert_eq!(status(&sandbox, NOBODY, "--cacert server.pem", &url), "401");
    assert_eq!(status(&sandbox, "", "", &url.replace("https:", "http:")), "000");
    assert_eq!(
        sandbox.shell(&format!("{PROFILERD} crashes --server {} --server-ca server.pem", daemon.url)),
        "No crashes.\n"
    );
    daemon.stop();

    let mismatched = ["run", "--tls-cert", "server.pem", "--tls-key", "other.key"];
    let refused = sandbox.run(sandbox.daemon_command(PROFILERD).args(mismatched));
    assert!(refused.stderr.contains("a certificate and its own key"), "{}", refused.stderr);
}
