//! Downloads, from elfutils' server and from ones that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use rustix::thread::UnshareFlags;

use super::*;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Names `outer` again each time that the symbolizer says that it should, until it has its lines.
fn wait_for_dwarf(symbolizer: &mut Symbolizer, workshop: &Workshop) {
    let (app, outer) = (workshop.open("app"), workshop.function("whole", "outer"));
    while !chains(symbolizer, &app, outer.clone()).contains(INLINED_CALL) {
        wait_until("the download", || symbolizer.tidy());
    }
}

fn answer(mut connection: TcpStream, body: &[u8]) {
    BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
    write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).unwrap();
    connection.write_all(body).unwrap();
}

#[test]
fn a_debug_file_is_downloaded_and_kept() {
    // The server listens on every address, so this thread and all that it starts get a network of their own.
    // SAFETY: the thread still shares its descriptors.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }.expect("the test needs root");
    let workshop = Workshop::after(&format!("ip link set lo up; {SPLIT_OFF}; mkdir served; mv app.debug served"));
    let mut command = Command::new("debuginfod");
    command.args(["-p", "8002", "-d", ":memory:", "-F", "served"]).current_dir(&workshop.0);
    command.env_remove("DEBUGINFOD_URLS").env("HOME", workshop.path(""));
    let server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let id = workshop.shell("readelf -n app | sed -n 's/.*Build ID: //p'");
    let url = "http://127.0.0.1:8002";
    wait_until("the server's scan", || ureq::get(format!("{url}/buildid/{}/debuginfo", id.trim())).call().is_ok());

    assert_offsets(&workshop.outer_chains(Options::default()));
    let unkept = Options { debuginfod_urls: vec![format!("{url}/nothing/"), url.into()], ..Options::default() };
    let kept = Options { cache_dir: Some(workshop.path("cache")), ..unkept.clone() };
    for options in [unkept, kept.clone()] {
        wait_for_dwarf(&mut Symbolizer::new(options), &workshop);
    }
    drop(server);
    assert_has_dwarf(&workshop.outer_chains(kept));
}

#[test]
fn names_do_not_wait_for_a_slow_server_and_a_wrong_file_is_refused() {
    let workshop = Workshop::after(&format!("{SPLIT_OFF}; gcc -O1 -g $SOURCE -o wrong"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = ["wrong", "right"].map(|path| format!("http://{}/{path}", listener.local_addr().unwrap()));
    let mut symbolizer = Symbolizer::new(Options { debuginfod_urls: urls.into(), ..Options::default() });
    let outer = workshop.function("whole", "outer");
    assert_offsets(&chains(&mut symbolizer, &workshop.open("app"), outer.clone()));
    assert_has_dwarf(&chains(&mut symbolizer, &workshop.open("whole"), outer));
    for file in ["wrong", "app.debug"] {
        answer(listener.accept().unwrap().0, &fs::read(workshop.path(file)).unwrap());
    }
    wait_for_dwarf(&mut symbolizer, &workshop);
}
