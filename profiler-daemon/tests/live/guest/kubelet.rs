//! The DaemonSet in a cluster of one node, with a real kubelet and containerd, by the steps of docs/kubernetes.md.

use std::process::Command;

use serde_json::{Value, json};

use super::{Diagnosis, StockDebian, attempt, host};
use crate::deploy::cluster::{Cluster, program};
use crate::support::{DEPLOY, Folded, PACKAGES, Process, Sandbox, wait_for};

const WORKLOAD_IMAGE: &str = concat!("localhost/workload:", env!("CARGO_PKG_VERSION"));
/// The API server listens at its Service's own address, so no kube-proxy is needed.
const API_SERVER: [u8; 4] = [10, 96, 0, 1];
/// The first address of the pods' network goes to the node, and profilerd's pod starts first.
const DAEMON: &str = "http://10.244.0.2:7460";

fn start_containerd() {
    let network = json!({
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}],
    });
    host(&format!(
        r#"ip address add 10.96.0.1/32 dev lo
        ip address add 10.0.0.1/32 dev lo
        mkdir -p /etc/cni/net.d
        echo '{network}' >/etc/cni/net.d/pods.conflist
        cat >/etc/containerd/config.toml <<END
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{WORKLOAD_IMAGE}"
        cni.bin_dir = "/usr/lib/cni"
        containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }}
END
        systemctl restart containerd
        for image in {PACKAGES}/*.oci.tar; do ctr --namespace k8s.io images import "$image"; done"#
    ));
}

/// The controllers, the scheduler and the kubelet.
fn start_node(sandbox: &Sandbox, cluster: &Cluster) -> [Process; 3] {
    let control = |name: &str, flags: &[&str]| {
        let common = ["--kubeconfig", &cluster.admin, "--leader-elect=false", "--secure-port=0"];
        sandbox.spawn(sandbox.command(&program(name)).args(common).args(flags))
    };
    let controllers = "--controllers=daemonset,deployment,replicaset,serviceaccount,root-ca-cert-publisher";
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "resolvConf": "",
        "makeIPTablesUtilChains": false,
        "enableServer": false,
        "authentication": {"webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    let mut kubelet = Command::new(program("kubelet"));
    kubelet.args(["--node-ip=10.0.0.1", "--kubeconfig", &cluster.admin, "--config"]);
    [
        control("kube-controller-manager", &[controllers, "--root-ca-file=certificates/apiserver.crt"]),
        control("kube-scheduler", &[]),
        Process::spawn(kubelet.arg(sandbox.write("kubelet.json", settings.to_string()))),
    ]
}

fn deployment(namespace: &str, program: &str) -> Value {
    let command = format!("/busybox cp /spin /{program}; exec /{program}");
    let container = json!({
        "name": "app",
        "image": WORKLOAD_IMAGE,
        "command": ["/busybox", "sh", "-c", command],
        "resources": {"limits": {"cpu": "100m"}},
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": "web"},
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [container], "tolerations": [{"operator": "Exists"}]},
            },
        },
    })
}

#[test]
#[ignore = "takes over the machine"]
fn the_daemon_set_profiles_a_deployment_and_not_an_excluded_one() {
    let _diagnosis = Diagnosis("tail -n 20 /var/log/pods/*/*/*.log; journalctl --no-pager -n 20 -u containerd");
    let sandbox = Sandbox::new();
    let _stock = StockDebian::new();
    start_containerd();
    let cluster = Cluster::start(&sandbox, (API_SERVER, 443).into());
    sandbox.shell(&format!("cp -r {DEPLOY}/kubernetes .; sed -Ei 's/^#(exclude_namespace|patches)/\\1/' kubernetes/*"));
    cluster.kubectl("apply -k kubernetes");
    cluster.kubectl(r#"-n profilerd patch secret profilerd-token -p {"stringData":{"token":"fleet-token"}}"#);
    let _node = start_node(&sandbox, &cluster);

    let get = |path: &str| attempt(&format!("curl -sSf -m 60 -H 'Authorization: Bearer fleet-token' '{DAEMON}{path}'"));
    wait_for("the daemon's pod", || get("/readyz").status.success().then_some(()));
    for (namespace, program) in [("vault", "secret"), ("default", "public")] {
        cluster.try_kubectl(&format!("create namespace {namespace}"));
        cluster.create(&deployment(namespace, program));
    }
    wait_for("the excluded pod", || attempt("pgrep -x secret").status.success().then_some(()));

    let stacks = |selectors: &str| {
        Folded::parse(&get(&format!("/api/v1/profile?from=-1h&format=folded&{selectors}")).assert_success().stdout)
    };
    let selectors = "namespace=default&pod=web-*&container=app&comm=public";
    let before = stacks("comm=public").samples();
    wait_for(selectors, || Some(stacks(selectors)).filter(|stacks| stacks.with("leaf").samples() >= before + 100))
        .assert_chain(&["main", "outer", "middle", "leaf"]);
    let processes: Value = serde_json::from_str(&get(&format!("/api/v1/processes?{selectors}")).stdout).unwrap();
    let labels = &processes["processes"][0]["labels"];
    assert_eq!((&labels["workload_kind"], &labels["workload"]), (&json!("Deployment"), &json!("web")));
    assert_eq!(stacks("comm=secret").samples(), 0);
    assert!(get("/metrics").stdout.contains("profilerd_samples_lost_total{reason=\"excluded\"} 0\n"));

    assert_eq!(host(&format!("curl -s -o /dev/null -w '%{{http_code}}' {DAEMON}/api/v1/profile")), "401");
    let state = "jsonpath={.items[0].status.containerStatuses[0]['ready','restartCount']}";
    assert_eq!(cluster.kubectl(&format!("-n profilerd get pods -o {state}")), "true 0");
}
