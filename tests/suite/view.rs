//! `cutrace view`.

use crate::lab::{Lab, STATIC_RUNTIME, finish};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

fn get(address: &str, path: &str) -> (String, Vec<u8>) {
    let (mut connection, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| connection.read_to_end(&mut answer)).unwrap();
    let body = answer.split_off(answer.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(answer).unwrap(), body)
}

#[test]
fn the_timeline_alone_is_served_on_loopback_to_the_ui_alone() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    lab.trace(&["--timeline-format", "perfetto", "./app"]);
    let mut viewer =
        lab.cutrace(&["view", "--no-open", "--port", "0", "out.cutrace"]).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(viewer.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (address, path) =
        line.split_once("https://ui.perfetto.dev/#!/?url=http://").unwrap().1.split_once('/').unwrap();
    let [(head, body), other] = [&format!("/{path}"), "/out.cutrace"].map(|path| get(address, path));
    let taken = finish(&mut lab.cutrace(&["view", "--port", address.rsplit(':').next().unwrap(), "out.cutrace"]));
    viewer.kill().and_then(|()| viewer.wait()).unwrap();

    assert!(
        address.starts_with("127.0.0.1:") && head.contains("Access-Control-Allow-Origin: https://ui.perfetto.dev\r\n")
    );
    assert_eq!(body, std::fs::read(lab.path("out.pftrace")).unwrap());
    assert!(other.0.contains(" 404 ") && other.1.is_empty());
    assert!(taken.code == 125 && taken.stderr.starts_with("cutrace: cannot listen on 127.0.0.1:"));
}
