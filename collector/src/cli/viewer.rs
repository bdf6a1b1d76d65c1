//! Serves one timeline to Perfetto's UI, which runs in the browser and uploads nothing.

use crate::report::say;
use anyhow::{Context, Result, anyhow};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::Ipv4Addr;
use tempfile::TempPath;
use tiny_http::{Header, Method, Response, Server, StatusCode};

pub struct Viewer {
    server: Server,
    /// Other users of this machine can reach the port too, so the path is a secret.
    path: String,
    /// The only site whose scripts may read the timeline.
    origin: Header,
    link: String,
}

impl Viewer {
    pub fn listen(ui: &str, port: u16) -> Result<Self> {
        let ui = ui.trim_end_matches('/');
        let origin = ui.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let origin = Header::from_bytes("Access-Control-Allow-Origin", origin)
            .ok()
            .filter(|_| ui.starts_with("http://") || ui.starts_with("https://"));
        let origin = origin.with_context(|| format!("--ui takes an http or https address, not {ui}"))?;
        let server = Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on 127.0.0.1:{port}: {error}"))?;
        let path = format!("/{:016x}/timeline.pftrace", cutrace_wire::random_token()?);
        let link = format!("{ui}/#!/?url=http://{}{path}", server.server_addr());
        Ok(Self { server, path, origin, link })
    }

    /// Other users can read command lines, so the browser is given a private page that redirects to the link.
    fn open_browser(&self) -> io::Result<TempPath> {
        let link = self.link.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
        let mut page = tempfile::Builder::new().prefix("cutrace-view-").suffix(".html").tempfile()?;
        writeln!(page, r#"<!DOCTYPE html><meta charset="utf-8"><meta http-equiv="refresh" content="0; url={link}">"#)?;
        writeln!(page, r#"<title>cutrace</title><a href="{link}">Open the timeline</a>"#)?;
        let page = page.into_temp_path();
        open::that_detached(&page).map(|()| page)
    }

    /// Returns only on an error.
    pub fn serve(self, mut timeline: File, opens_browser: bool) -> Result<u32> {
        say(&format!("serving the timeline until Ctrl-C; open {}", self.link));
        let mut page = opens_browser.then(|| self.open_browser()).transpose().unwrap_or_else(|error| {
            say(&format!("cannot start a browser: {error}"));
            None
        });
        let length = timeline.metadata()?.len();
        loop {
            let request = self.server.recv()?;
            // A browser may leave in the middle of an answer, which is no reason to stop serving.
            let _ = if request.url() == self.path && matches!(request.method(), Method::Get | Method::Head) {
                // The page has done its work, and Ctrl-C would leave it behind.
                drop(page.take());
                timeline.rewind()?;
                let body = (&timeline).take(length);
                request.respond(
                    Response::new(StatusCode(200), vec![self.origin.clone()], body, Some(length as usize), None)
                        .with_chunked_threshold(usize::MAX),
                )
            } else {
                request.respond(Response::empty(404))
            };
        }
    }
}
