//! An HTTP server that answers as a test tells it to, and keeps what it was sent. The unit tests use it too.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

#[derive(Clone)]
pub struct Received {
    /// Such as `POST /path HTTP/1.1`.
    pub line: String,
    /// The names are in lower case.
    pub headers: HashMap<String, String>,
    /// Inflated.
    pub body: Vec<u8>,
    pub time: Instant,
}

/// It has its port from the start, but refuses connections until [`Self::serve`].
pub struct Receiver {
    pub url: String,
    socket: TcpListener,
    log: Arc<Mutex<Vec<Received>>>,
}

/// An answer that never comes.
pub const SILENCE: &str = "";

impl Receiver {
    pub fn down() -> Self {
        let socket =
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
        let socket = TcpListener::from(socket);
        Self { url: format!("http://{}", socket.local_addr().unwrap()), socket, log: Arc::default() }
    }

    /// Gives these answers in turn, and then 200. Each is a status, with any headers after it.
    pub fn serve(&self, script: &'static [&'static str]) {
        self.serve_with(|number, _| script.get(number).copied().unwrap_or("200 OK").to_owned());
    }

    /// `answer` is given each request with its number. Its text may go on to a blank line and a body.
    pub fn serve_with(&self, answer: impl Fn(usize, &Received) -> String + Send + 'static) {
        rustix::net::listen(&self.socket, 16).unwrap();
        let (socket, log) = (self.socket.try_clone().unwrap(), self.log.clone());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in socket.incoming().flatten() {
                let Some(request) = read_request(&mut stream) else { continue };
                let number = log.lock().len();
                let text = answer(number, &request);
                log.lock().push(request);
                if text == SILENCE {
                    unanswered.push(stream);
                } else {
                    let _ = stream.write_all(response(&text).as_bytes());
                }
            }
        });
    }

    pub fn received(&self) -> Vec<Received> {
        self.log.lock().clone()
    }
}

pub fn response(text: &str) -> String {
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or((text, ""));
    format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// Gives nothing if the client went away.
pub fn read_request(stream: impl Read) -> Option<Received> {
    let mut stream = BufReader::new(stream);
    let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?;
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    if headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        body = gunzip(&body);
    }
    Some(Received { line, headers, body, time: Instant::now() })
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut inflated).unwrap();
    inflated
}
