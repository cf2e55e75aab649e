//! The flags of `profilerd run` that push.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use profiler_model::ProfileType;

use crate::config;
use crate::server::push::{Credentials, Destination, Options, Origin, Protocol, StaticLabel};

/// A longer wait would overflow the clock sooner than it would help.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[command(next_help_heading = "Push")]
pub struct Push {
    /// Push every window to this Pyroscope
    #[arg(long, value_name = "URL", value_parser = config::url)]
    push_pyroscope: Option<String>,
    /// Pyroscope's tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    push_pyroscope_tenant: Option<String>,
    /// A file that holds Pyroscope's bearer token
    #[arg(long, value_name = "FILE")]
    push_pyroscope_token_file: Option<PathBuf>,
    /// A file that holds USER:PASSWORD for Pyroscope
    #[arg(long, value_name = "FILE")]
    push_pyroscope_basic_auth_file: Option<PathBuf>,
    /// A header for Pyroscope, as `Name: value`. May be repeated
    #[arg(long, value_name = "HEADER")]
    push_pyroscope_header: Vec<String>,
    /// A file of secret headers for Pyroscope, one to a line
    #[arg(long, value_name = "FILE")]
    push_pyroscope_header_file: Option<PathBuf>,

    /// Push every window to this OpenTelemetry collector, by OTLP over HTTP
    #[arg(long, value_name = "URL", value_parser = config::url)]
    push_otlp: Option<String>,
    /// The collector's tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    push_otlp_tenant: Option<String>,
    /// A file that holds the collector's bearer token
    #[arg(long, value_name = "FILE")]
    push_otlp_token_file: Option<PathBuf>,
    /// A file that holds USER:PASSWORD for the collector
    #[arg(long, value_name = "FILE")]
    push_otlp_basic_auth_file: Option<PathBuf>,
    /// A header for the collector, as `Name: value`. May be repeated
    #[arg(long, value_name = "HEADER")]
    push_otlp_header: Vec<String>,
    /// A file of secret headers for the collector, one to a line
    #[arg(long, value_name = "FILE")]
    push_otlp_header_file: Option<PathBuf>,

    /// What to push: cpu, off-cpu, or wall for both
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "cpu", value_parser = config::profile_type)]
    push_types: Vec<ProfileType>,
    /// A label for every pushed profile. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',')]
    push_label: Vec<StaticLabel>,
    /// Trust these PEM certificates instead of the system's
    #[arg(long, value_name = "FILE")]
    push_ca_file: Option<PathBuf>,
    /// Push through this HTTP proxy, or `none` [default: by HTTPS_PROXY, HTTP_PROXY and NO_PROXY]
    #[arg(long, value_name = "URL")]
    push_proxy: Option<String>,
    /// How long one request may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = config::duration)]
    push_timeout: Duration,
}

impl Push {
    /// The stored types to push, which must be among those that are collected.
    pub fn types(&self, is_collected: impl Fn(ProfileType) -> bool) -> Result<Vec<ProfileType>> {
        let has_destination = self.push_pyroscope.is_some() || self.push_otlp.is_some();
        let is_pushed = |&part: &ProfileType| has_destination && self.push_types.iter().any(|it| it.includes(part));
        let pushed: Vec<_> = ProfileType::WALL.parts().filter(is_pushed).collect();
        if let Some(ProfileType { name, .. }) = pushed.iter().find(|&&it| !is_collected(it)) {
            bail!(
                "the type {name} is to be pushed, but is not being collected; add it to --types, or change --push-types"
            );
        }
        Ok(pushed)
    }

    pub fn options(self, kubernetes_node: Option<String>) -> Result<Options> {
        ensure!(self.push_timeout <= MAX_TIMEOUT, "give --push-timeout an hour at most");
        let pyroscope = self.push_pyroscope.map(|url| Destination {
            protocol: Protocol::Pyroscope,
            url,
            credentials: Credentials {
                tenant: self.push_pyroscope_tenant,
                token_file: self.push_pyroscope_token_file,
                basic_auth_file: self.push_pyroscope_basic_auth_file,
                headers: self.push_pyroscope_header,
                header_file: self.push_pyroscope_header_file,
            },
        });
        let otlp = self.push_otlp.map(|url| Destination {
            protocol: Protocol::Otlp,
            url,
            credentials: Credentials {
                tenant: self.push_otlp_tenant,
                token_file: self.push_otlp_token_file,
                basic_auth_file: self.push_otlp_basic_auth_file,
                headers: self.push_otlp_header,
                header_file: self.push_otlp_header_file,
            },
        });
        Ok(Options {
            destinations: pyroscope.into_iter().chain(otlp).collect(),
            origin: Origin::new(kubernetes_node, self.push_label)?,
            ca_file: self.push_ca_file,
            proxy: self.push_proxy,
            timeout: self.push_timeout,
        })
    }
}
