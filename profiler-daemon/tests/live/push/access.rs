//! Credentials, TLS and proxies.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::receiver::{Received, Receiver, read_request, response};
use super::{Node, wait_until_caught_up};
use crate::support::{Daemon, PROFILERD, Sandbox, wait_for, wait_until};

#[test]
fn each_destination_gets_its_own_secrets_and_the_log_gets_none() {
    let (node, pyroscope, collector) = (Node::new(), Receiver::down(), Receiver::down());
    let sandbox = &node.sandbox;
    let with_login = format!("{}/prefix?key=hunter5", pyroscope.url.replace("//", "//me:hunter1@"));
    let token = sandbox.write("otlp-token", "hunter2\n");
    let headers = sandbox.write("headers", "# a vendor's key\r\nX-Two: hunter4\r\n");
    let flags = [
        ["--log-level", "trace"],
        ["--push-pyroscope", &with_login],
        ["--push-pyroscope-tenant", "team-a"],
        ["--push-otlp", &collector.url],
        ["--push-otlp-token-file", &token],
        ["--push-otlp-header", "X-One: hunter3"],
        ["--push-otlp-header-file", &headers],
    ]
    .concat();
    let mut log = node.add_window(&flags);
    for receiver in [&pyroscope, &collector] {
        receiver.serve_with(|number, request| match number {
            0 => format!("401 x\r\n\r\nwho is {} {:?}?", request.line, request.headers.values()),
            _ => "200 OK".to_owned(),
        });
    }
    let daemon = node.daemon(&flags);
    wait_until_caught_up(&daemon);
    log += &daemon.metrics().0;
    log += &daemon.stop().assert_success().stderr;

    let sent = |receiver: &Receiver| {
        let headers = receiver.received().remove(0).headers;
        ["authorization", "x-scope-orgid", "x-one", "x-two"].map(|name| headers.get(name).cloned().unwrap_or_default())
    };
    assert_eq!(pyroscope.received()[0].line, "POST /prefix/push.v1.PusherService/Push?key=hunter5 HTTP/1.1");
    assert_eq!(sent(&pyroscope), ["Basic bWU6aHVudGVyMQ==", "team-a", "", ""]);
    assert_eq!(sent(&collector), ["Bearer hunter2", "", "hunter3", "hunter4"]);
    assert!(log.contains("401 Unauthorized: who is") && log.contains("works again"), "{log}");
    assert!(!log.contains("hunter") && !log.contains("bWU6"), "{log}");
}

/// A proxy that is also the HTTPS server at the end of every tunnel. It reports the two requests of each.
#[expect(deprecated, reason = "ring is the one provider that is built")]
fn tunnel(sandbox: &Sandbox) -> (String, mpsc::Receiver<[Received; 2]>) {
    sandbox.shell(
        "for name in server other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout $name.key -out $name.pem; done",
    );
    let certificate = CertificateDer::from_pem_file(sandbox.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("server.key")).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let (listener, (report, reports)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://me:hunter2@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let Some(outer) = read_request(&mut stream) else { continue };
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let mut secured = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            let Some(inner) = read_request(&mut secured) else { continue };
            let _ = report.send([outer, inner]);
            let _ = secured.write_all(response("200 OK").as_bytes());
        }
    });
    (url, reports)
}

#[test]
fn https_goes_through_a_proxy_and_only_to_a_server_that_is_vouched_for() {
    let (node, beyond) = (Node::new(), Receiver::down());
    let (proxy, requests) = tunnel(&node.sandbox);
    let (url, login) = (beyond.url.replace("http", "https"), node.sandbox.write("login", "you:secret\n"));
    let flags = ["--push-otlp", &url, "--push-otlp-basic-auth-file", &login, "--pid", &node.program.pid().to_string()];
    node.add_window(&flags[..4]);

    let mut command = node.sandbox.daemon_command(PROFILERD);
    command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", "").arg("run").args(flags).arg("--push-ca-file=other.pem");
    let daemon = Daemon::ready(node.sandbox.spawn(&mut command));
    wait_until("the certificate to be doubted", || daemon.process.stderr().contains("invalid peer certificate"));
    assert!(!daemon.stop().stderr.contains("hunter2") && requests.try_recv().is_err());

    let _daemon = node.daemon(&[&flags[..4], &["--push-proxy", &proxy, "--push-ca-file=server.pem"]].concat());
    let [outer, inner] = wait_for("a request", || requests.try_recv().ok());
    assert_eq!(outer.line, format!("CONNECT {} HTTP/1.1", url.trim_start_matches("https://")));
    assert_eq!(outer.headers["proxy-authorization"], "Basic bWU6aHVudGVyMg==");
    assert_eq!(inner.headers["authorization"], "Basic eW91OnNlY3JldA==");
    assert!(!outer.headers.contains_key("authorization") && !inner.headers.contains_key("proxy-authorization"));
}

#[test]
fn a_setting_that_cannot_work_stops_the_start_without_showing_a_secret() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::down());
    sandbox.shell("echo hunter2 >word; printf 'hunter2\\nhunter2\\n' >lines");
    for (flags, expected) in [
        ("--push-otlp-token-file=absent", "--push-otlp-token-file: cannot read absent"),
        ("--push-otlp-token-file=lines", "lines must hold one line"),
        ("--push-otlp-token-file=/dev/zero", "over 64 KiB"),
        ("--push-otlp-basic-auth-file=word", "must hold USER:PASSWORD"),
        ("--push-otlp-header=hunter2", "--push-otlp-header: write a header as `Name: value`"),
        ("--push-otlp-header-file=lines", "--push-otlp-header-file: line 1"),
        ("--push-otlp-header=Content-Type:hunter2", "the protocol decides the header content-type"),
        ("--push-otlp-token-file=word --push-otlp-header=Authorization:hunter2", "authorization is set twice"),
        ("--push-ca-file=word", "word holds no certificate"),
        ("--push-proxy=socks5://me:hunter2@127.0.0.1:1", "--push-proxy is no HTTP proxy"),
        ("--push-label=a=1,a=2", "sets a twice"),
    ] {
        let mut command = sandbox.daemon_command(PROFILERD);
        let ended = sandbox.run(command.args(["run", "--push-otlp", &receiver.url]).args(flags.split(' ')));
        let error = ended.stderr.lines().last().unwrap();
        assert!(!ended.status.success() && error.contains(expected) && !ended.stderr.contains("hunter2"), "{ended:?}");
    }
}
