//! How a subcommand reaches the daemon, or saved files in its place.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::io::{BufReader, Cursor, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use profiler_export::printable;
use profiler_store::Archive;
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, Response};
use ureq::tls::TlsConfig;

use super::Parameters;
use crate::cli::saved;
use crate::server::http::{self, Source};
use crate::{certificates, config};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The daemon refuses a query that would take anything like this long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REFUSAL_BYTES: u64 = 1 << 20;

#[derive(Args)]
#[command(next_help_heading = "Source")]
pub struct Connection {
    /// Read this history.db, pprof or folded file, and ask no daemon. May be repeated
    #[arg(id = "flag_only_file", long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[arg(skip)]
    archive: OnceCell<Arc<Archive>>,
    /// The warnings that have been printed. A command may ask several times about one range.
    #[arg(skip)]
    warned: RefCell<BTreeSet<String>>,
    /// The daemon to ask [default: http://127.0.0.1:7460, or where the configuration has it listen]
    #[arg(long, value_name = "URL", value_parser = config::url)]
    server: Option<String>,
    /// Its bearer token. On its own host, root and the group `profilerd` need none
    #[arg(long)]
    token: Option<String>,
    /// A file that holds the token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    server_ca: Option<PathBuf>,
    // The daemon's own setting, so that one configuration serves both.
    #[arg(long, hide = true, default_value = "127.0.0.1:7460", value_parser = config::listen_address)]
    listen: SocketAddr,
}

impl Connection {
    /// Returns the body of a successful answer from a route under `/api/v1/`.
    pub fn get(&self, route: &str, parameters: Parameters) -> Result<Box<dyn Read>> {
        let is_exact = parameters.iter().any(|(name, _)| name == "exact");
        let ask = if self.files.is_empty() { Self::ask_daemon } else { Self::ask_files };
        let (head, body) = ask(self, route, parameters)?.into_parts();
        if head.status.is_success() {
            print_warnings(&head.headers, is_exact, &mut self.warned.borrow_mut());
            return Ok(body);
        }
        let server = self.server();
        ensure!(
            head.status != 401,
            "{server} wants its token; use sudo on its host, or give --token-file or PROFILERD_TOKEN"
        );
        let refusal = serde_json::from_reader::<_, serde_json::Value>(body.take(MAX_REFUSAL_BYTES)).ok();
        match refusal.as_ref().and_then(|refusal| refusal["error"].as_str()) {
            Some(reason) => bail!("{}", printable(reason)),
            None => bail!("{server} answered {}; give --server the URL of a profilerd", head.status),
        }
    }

    /// Whether it names no daemon or file, and nothing listens where a daemon would.
    pub fn finds_no_daemon(&self) -> bool {
        self.server.is_none()
            && self.files.is_empty()
            && TcpStream::connect_timeout(&self.address(), CONNECT_TIMEOUT).is_err()
    }

    fn ask_daemon(&self, route: &str, parameters: Parameters) -> Result<Response<Box<dyn Read>>> {
        let server = self.server();
        let mut request = self.agent(&server)?.get(format!("{server}/api/v1/{route}")).query_pairs(parameters);
        if let Some(token) = self.token()? {
            request =
                request.header("authorization", format!("Bearer {}", token.trim_start_matches('\u{feff}').trim()));
        }
        let response = request
            .call()
            .map_err(|error| anyhow!("cannot ask {server}: {error}; start `profilerd run`, or give --server"))?;
        Ok(response.map(|body| Box::new(body.into_reader()) as _))
    }

    fn ask_files(&self, route: &str, parameters: Parameters) -> Result<Response<Box<dyn Read>>> {
        let archive = match self.archive.get() {
            Some(archive) => archive.clone(),
            None => saved::archive(&self.files).map(|new| self.archive.get_or_init(|| Arc::new(new)).clone())?,
        };
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let pairs: Vec<_> =
            parameters.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
        let response = http::answer_locally(Source::Files(archive), &format!("/api/v1/{route}?{}", pairs.join("&")))?;
        Ok(response.map(|body| Box::new(Cursor::new(body)) as _))
    }

    pub fn json<T: DeserializeOwned>(&self, route: &str, parameters: Parameters) -> Result<T> {
        serde_json::from_reader(BufReader::new(self.get(route, parameters)?))
            .map_err(|error| anyhow!("cannot read the answer of {}: {}", self.server(), printable(&error.to_string())))
    }

    fn server(&self) -> String {
        match &self.server {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("http://{}", self.address()),
        }
    }

    /// Where the daemon of this host's configuration is reached.
    fn address(&self) -> SocketAddr {
        if self.listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, self.listen.port()).into() } else { self.listen }
    }

    fn token(&self) -> Result<Option<String>> {
        match (&self.token, &self.token_file) {
            (None, Some(path)) => {
                fs::read_to_string(path).map(Some).with_context(|| format!("cannot read {}", path.display()))
            }
            (token, _) => Ok(token.clone()),
        }
    }

    fn agent(&self, server: &str) -> Result<ureq::Agent> {
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(ANSWER_TIMEOUT));
        // A proxy in the environment is meant for other hosts.
        if ["://127.", "://localhost", "://[::1]"].iter().any(|host| server.contains(host)) {
            config = config.proxy(None);
        }
        if let Some(path) = &self.server_ca {
            let roots = certificates::from_file(path, "--server-ca")?;
            config = config.tls_config(TlsConfig::builder().root_certs(roots).build());
        }
        Ok(config.build().new_agent())
    }
}

fn print_warnings(headers: &HeaderMap, is_exact: bool, warned: &mut BTreeSet<String>) {
    for warning in headers.get_all("x-profile-warning").iter().filter_map(|it| it.to_str().ok()) {
        if warned.insert(warning.to_owned()) {
            eprintln!("Warning: {}", printable(warning));
        }
    }
    let header = |name| printable(headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default());
    if is_exact && header("x-profile-widened") == "true" {
        let (from, to) = (header("x-profile-from"), header("x-profile-to"));
        eprintln!("Warning: the range was widened to {from} - {to}, since single samples are kept only for 30 minutes");
    }
}
