//! A real etcd and kube-apiserver.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::{Finished, Process, Sandbox, free_port, tool, wait_until};

const ADMIN_TOKEN: &str = "test-admin";

pub struct Cluster<'a> {
    sandbox: &'a Sandbox,
    address: SocketAddr,
    etcd_url: String,
    _etcd: Process,
    /// Dropping it takes the API down.
    pub api_server: Option<Process>,
    /// A kubeconfig that may do anything.
    pub admin: String,
}

pub fn program(name: &str) -> String {
    tool("kubernetes", &format!("bin/{name}"))
}

impl<'a> Cluster<'a> {
    pub fn start(sandbox: &'a Sandbox, address: SocketAddr) -> Self {
        sandbox.shell(&format!(
            "openssl genrsa -out accounts.key 2048; echo {ADMIN_TOKEN},admin,admin,system:masters >tokens"
        ));
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = sandbox.command(&program("etcd"));
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        let _etcd = sandbox.spawn(etcd.arg(format!("--initial-cluster=default={peer_url}")));
        let mut cluster = Self { sandbox, address, etcd_url, _etcd, api_server: None, admin: String::new() };
        cluster.admin = cluster.kubeconfig("admin", ADMIN_TOKEN);
        cluster.start_api_server();
        cluster
    }

    pub fn start_api_server(&mut self) {
        let flags = format!(
            "--etcd-servers={} --bind-address={ip} --advertise-address={ip} --secure-port={port} --cert-dir=certificates \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=tokens \
             --authorization-mode=RBAC --service-account-issuer=test --service-account-key-file=accounts.key \
             --service-account-signing-key-file=accounts.key --kubelet-preferred-address-types=InternalIP",
            self.etcd_url,
            ip = self.address.ip(),
            port = self.address.port(),
        );
        let mut server = self.sandbox.spawn(self.sandbox.command(&program("kube-apiserver")).args(flags.split(' ')));
        // kubectl is too heavy to poll with.
        let ready = format!("curl -sf --noproxy * --cacert certificates/apiserver.crt https://{}/readyz", self.address);
        wait_until("the API server", || {
            assert!(server.is_running());
            self.sandbox.run(self.sandbox.command("env").args(ready.split(' '))).status.success()
        });
        self.api_server = Some(server);
    }

    /// Writes a kubeconfig, and returns its path.
    pub fn kubeconfig(&self, name: &str, token: &str) -> String {
        let authority = self.sandbox.path("certificates/apiserver.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": format!("https://{}", self.address), "certificate-authority": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        self.sandbox.write(&format!("{name}.kubeconfig"), config.to_string())
    }

    /// `arguments` are separated by spaces.
    pub fn try_kubectl(&self, arguments: &str) -> Finished {
        let mut kubectl = self.sandbox.command(&program("kubectl"));
        self.sandbox.run(kubectl.args(["--kubeconfig", &self.admin, "--cache-dir=cache"]).args(arguments.split(' ')))
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments).assert_success().stdout
    }

    /// Creates an object, and returns its UID.
    #[track_caller]
    pub fn create(&self, object: &Value) -> String {
        let file = self.sandbox.write("object.json", object.to_string());
        self.kubectl(&format!("create -f {file} -o jsonpath={{.metadata.uid}}"))
    }
}
