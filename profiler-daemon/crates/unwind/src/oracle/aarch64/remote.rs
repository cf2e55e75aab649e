//! A client of GDB's remote serial protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

pub struct Remote {
    stream: BufReader<UnixStream>,
    /// The acknowledgement of the last reply, which goes out with the next request.
    owed: &'static str,
}

impl Remote {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), owed: "" }
    }

    /// Sends `$request#checksum`, and returns the reply's content.
    pub fn ask(&mut self, request: &str) -> String {
        let packet = format!("{}${request}#{:02x}", self.owed, request.bytes().fold(0, u8::wrapping_add));
        self.stream.get_mut().write_all(packet.as_bytes()).unwrap();
        let mut reply = Vec::new();
        self.stream.skip_until(b'$').unwrap();
        self.stream.read_until(b'#', &mut reply).unwrap();
        self.stream.read_exact(&mut [0; 2]).unwrap();
        self.owed = "+";
        reply.pop();
        String::from_utf8(reply).unwrap()
    }

    /// The whole words that the registers make, in the target's order.
    pub fn registers(&mut self) -> Vec<u64> {
        let parse = |digits: &[u8; 16]| u64::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap().swap_bytes();
        self.ask("g").as_bytes().as_chunks().0.iter().map(parse).collect()
    }
}
