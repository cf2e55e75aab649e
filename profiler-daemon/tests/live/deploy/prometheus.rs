//! A real Prometheus, with the configuration, the alerts and the dashboard that are shipped.

use std::fs;

use serde_json::Value;

use crate::support::{DEPLOY, Sandbox, wait_for, wait_until};

#[test]
fn the_alerts_pass_their_tests() {
    Sandbox::new().shell(&format!("promtool test rules {DEPLOY}/prometheus/alerts_test.yml"));
}

#[test]
fn prometheus_scrapes_the_daemon_and_answers_the_dashboards_queries() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&["--types=wall"]);
    let shipped = fs::read_to_string(format!("{DEPLOY}/prometheus/prometheus.yml")).unwrap();
    assert!(shipped.contains("127.0.0.1:7460"));
    let target = daemon.url.trim_start_matches("http://");
    sandbox.write("prometheus.yml", shipped.replace("127.0.0.1:7460", target).replace("15s", "1s"));
    fs::copy(format!("{DEPLOY}/prometheus/alerts.yml"), sandbox.path("alerts.yml")).unwrap();
    let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"];
    let mut prometheus = sandbox.spawn(sandbox.command("prometheus").args(flags));
    let address = wait_for("Prometheus to be ready", || {
        assert!(prometheus.is_running());
        let log = Some(prometheus.stderr()).filter(|log| log.contains("ready to receive"))?;
        Some(log.split_once("\"Listening on\" address=")?.1.split_whitespace().next()?.to_owned())
    });
    sandbox.shell(&format!("{} 0.1", sandbox.compile("spin.c", &[])));

    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let has_series = |query: &str| {
        let answer = agent.get(format!("http://{address}/api/v1/query")).query("query", query).call();
        let body = answer.unwrap_or_else(|error| panic!("{query}: {error}")).body_mut().read_to_string().unwrap();
        !serde_json::from_str::<Value>(&body).unwrap()["data"]["result"][0].is_null()
    };
    wait_until("complete stacks in a scrape", || has_series(r#"profilerd_samples_total{outcome="complete"} > 0"#));

    let dashboard: Value =
        serde_json::from_slice(&fs::read(format!("{DEPLOY}/grafana/profilerd.json")).unwrap()).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m").replace("$instance", ".*");
        wait_until(&format!("an answer to {query}"), || has_series(&query));
    }
}
