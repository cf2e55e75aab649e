//! The HTTP API and the web page. `docs/http-api.md` lists the routes.

mod access;
mod answer;
mod connections;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod params;
mod routes;
mod source;
#[cfg(test)]
mod tests;
mod tls;
mod work;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use axum::body::{Body, Bytes};
use axum::http::{Request, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio_rustls::TlsAcceptor;

use self::access::Access;
pub use self::routes::write_threads;
pub use self::source::{Live, Source};
pub use self::tls::Tls;

/// Where to listen, and whom to answer.
pub struct Options {
    /// Port 0 takes any free one.
    pub listen: SocketAddr,
    /// The bearer token. Without one, it is read from `data_dir`, or made there.
    pub token: Option<String>,
    /// The file that `token` was read from, to tell those who lack it.
    pub token_file: Option<PathBuf>,
    /// The data directory, which the store has made. Without one, our own user needs no token.
    pub data_dir: Option<PathBuf>,
    /// With this, only HTTPS is served.
    pub tls: Option<Tls>,
}

/// A port that is open, but not answered yet.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    access: Access,
}

impl Server {
    /// Does all that can fail, so that it fails before sampling starts.
    pub fn bind(options: Options) -> Result<Self> {
        let tls = options.tls.as_ref().map(Tls::acceptor).transpose()?;
        let listener = TcpListener::bind(options.listen).map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => "stop what listens there, or choose another port with --listen",
                ErrorKind::PermissionDenied => "choose a port above 1023 with --listen",
                _ => "give --listen an address of this host",
            };
            anyhow!("cannot listen on {}: {error}; {remedy}", options.listen)
        })?;
        listener.set_nonblocking(true)?;
        let access = Access::new(options.token, options.token_file, options.data_dir.as_deref())?;
        Ok(Self { address: listener.local_addr()?, listener, tls, access })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The same, with `http://` or `https://`.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.local_addr())
    }

    /// Answers until `shutdown` resolves.
    pub async fn serve(self, source: Source, shutdown: impl Future<Output = ()>) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        connections::serve(listener, self.tls, routes::router(source, self.access), shutdown).await;
        Ok(())
    }
}

/// Answers one request with no socket. It blocks.
pub fn answer_locally(source: Source, path_and_query: &str) -> Result<Response<Bytes>> {
    let service = TowerToHyperService::new(routes::unguarded(source, Access::new(None, None, None)?));
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        let (head, body) = service.call(Request::get(path_and_query).body(Body::empty())?).await?.into_parts();
        Ok(Response::from_parts(head, axum::body::to_bytes(body, usize::MAX).await?))
    })
}
