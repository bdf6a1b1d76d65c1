//! `cutrace view`.

use crate::lab::{Lab, STATIC_RUNTIME, finish, tests_path};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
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
    assert_eq!(body, fs::read(lab.path("out.pftrace")).unwrap());
    assert!(other.0.contains(" 404 ") && other.1.is_empty());
    assert!(taken.code == 125 && taken.stderr.starts_with("cutrace: cannot listen on 127.0.0.1:"));
}

#[test]
fn the_browser_gets_the_secret_through_a_private_file() {
    let lab = Lab::new();
    finish(lab.command("mkfifo").arg("arguments")).assert_success();
    fs::write(lab.path("bin/xdg-open"), "#!/bin/sh\nprintf %s \"$*\" > arguments").unwrap();
    fs::set_permissions(lab.path("bin/xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = lab.cutrace(&["view", "--port", "0", "--ui", "http://localhost/a&b"]);
    command.arg(tests_path("recorded/rules/freed-twice.cutrace")).env("PATH", lab.path("bin"));
    let mut viewer = command.env("TMPDIR", lab.path("")).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(viewer.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let link = line.split_once("; open ").unwrap().1;
    let page = fs::read_to_string(lab.path("arguments")).unwrap();
    let (text, mode) = (fs::read_to_string(&page), fs::metadata(&page).map(|file| file.mode() & 0o777));
    let (address, path) = link.split_once("?url=http://").unwrap().1.split_once('/').unwrap();
    let (head, _) = get(address, &format!("/{path}"));
    viewer.kill().and_then(|()| viewer.wait()).unwrap();

    assert!(text.unwrap().contains(&format!(r#"content="0; url={}""#, link.replace('&', "&amp;"))));
    assert_eq!(mode.unwrap(), 0o600);
    assert!(head.contains(" 200 ") && !fs::exists(&page).unwrap());
}
