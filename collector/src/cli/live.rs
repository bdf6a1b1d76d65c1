//! The two ways to trace a program: `cutrace run`, and the collector that a preloaded library starts.

use super::args::{ErrorExit, Tracing};
use super::outputs::{self, TIMELINE_SUFFIX, TRACE_SUFFIX, cannot_write, with_suffix};
use super::{CANNOT_RUN, NOT_FOUND, OWN_FAILURE, one_line};
use crate::event::Ending;
use crate::os;
use crate::os::launch::{Launched, Owner};
use crate::os::server::Server;
use crate::report::{Report, say};
use crate::session::{self, Subject};
use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use cutrace_wire::shared::MAX_CORE_PATH_BYTES;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

const OPTIONS_VARIABLE: &str = "CUTRACE_OPTIONS";

struct Files {
    trace: PathBuf,
    timeline: Option<PathBuf>,
    json: Option<PathBuf>,
    has_core: bool,
}

impl Files {
    fn new(options: &Tracing, program: &Path, pid: u32) -> Self {
        let mut default = OsString::from("cutrace-");
        default.extend([program.file_name().unwrap_or_default().into(), OsString::from(format!("-{pid}"))]);
        let prefix = match &options.output {
            Some(folder) if folder.to_string_lossy().ends_with(std::path::is_separator) => folder.join(default),
            Some(prefix) => prefix.clone(),
            None => default.into(),
        };
        let timeline = (!options.no_timeline).then(|| with_suffix(&prefix, TIMELINE_SUFFIX));
        Self {
            trace: with_suffix(&prefix, TRACE_SUFFIX),
            timeline,
            json: options.json.clone(),
            has_core: options.device.core,
        }
    }

    fn core_prefix(&self) -> Result<Option<PathBuf>> {
        /// For a pid and a suffix.
        const ADDED_BYTES: usize = 32;
        if !self.has_core {
            return Ok(None);
        }
        let prefix = std::path::absolute(self.trace.with_extension(""))?;
        let bytes = prefix.as_os_str().as_encoded_bytes();
        ensure!(
            bytes.len() + ADDED_BYTES <= MAX_CORE_PATH_BYTES && !bytes.contains(&b'%'),
            "--core cannot write beside {}: the driver takes no path that has a % or over {} bytes",
            prefix.display(),
            MAX_CORE_PATH_BYTES - ADDED_BYTES,
        );
        Ok(Some(prefix))
    }

    fn check(&self) -> Result<()> {
        self.core_prefix()?;
        outputs::check_writable(&self.trace)?;
        self.timeline.iter().chain(&self.json).try_for_each(|path| {
            outputs::check_distinct(path, std::slice::from_ref(&self.trace))?;
            outputs::check_writable(path)
        })
    }

    /// Opens the trace file. If another collector is writing it, as happens when the processes of one job share their
    /// options, all the files get `pid` in their names.
    fn claim(&mut self, pid: u32) -> Result<File> {
        let open = |path: &Path| File::options().append(true).create(true).open(path).with_context(cannot_write(path));
        let mut file = open(&self.trace)?;
        if file.metadata()?.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let paths = [&mut self.trace].into_iter().chain(&mut self.timeline).chain(&mut self.json);
            for path in paths.filter(|path| !path.exists() || path.is_file()) {
                let mut name = OsString::from(format!("{pid}-"));
                name.push(path.file_name().unwrap_or_default());
                path.set_file_name(name);
            }
            file = open(&self.trace)?;
        }
        if file.metadata()?.is_file() {
            file.set_len(0).with_context(cannot_write(&self.trace))?;
        }
        Ok(file)
    }
}

/// Traces to the end, and reports. A file that cannot be written costs only itself.
fn trace(
    server: &mut Server,
    subject: &mut dyn Subject,
    options: &Tracing,
    files: &Files,
    file: File,
) -> Result<Report> {
    server.settings.core_prefix = files.core_prefix()?;
    // The lock lasts until the last output is written.
    let (results, stored) = session::run(server, subject, options.checks.rules(), file.try_clone()?);
    let report = Report::new(std::slice::from_ref(&results), options.checks.notes);
    let _ = anstream::stderr().write_all(report.render().as_bytes());

    let mut written = Vec::new();
    let mut settle = |path: &Path, result: Result<()>| match result {
        Ok(()) => written.push(path.display().to_string()),
        Err(error) => say(&format!("{error:#}")),
    };
    settle(&files.trace, stored.with_context(cannot_write(&files.trace)));
    if let Some(path) = &files.timeline {
        settle(
            path,
            outputs::write_timeline(&[(&files.trace, &results)], &options.limit.timeline(&options.checks), path),
        );
    }
    if let Some(path) = &files.json {
        settle(path, outputs::write_json(&report, path));
    }
    if !written.is_empty() {
        say(&format!("wrote {}", written.join(", ")));
    }
    Ok(report)
}

pub fn run(options: &Tracing, exit: &ErrorExit, command: &[OsString]) -> Result<u8> {
    let program = Path::new(&command[0]);
    // The program's pid is not known yet, but the folder is.
    Files::new(options, program, std::process::id()).check()?;
    let library = os::library::locate()?;
    let (listener, socket_name) = cutrace_wire::linux::listen().context("cannot listen for the program")?;
    let mut server = Server::new(listener, options.settings())?;
    let mut launched = match Launched::start(command, &library, &socket_name) {
        Ok(launched) => launched,
        Err(error) => {
            say(&format!("cannot run {}: {error}", program.display()));
            return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN });
        }
    };
    let mut files = Files::new(options, program, launched.pid());
    let file = files.claim(launched.pid())?;
    let report = trace(&mut server, &mut launched, options, &files, file)?;
    Ok(exit.code_for(&report).unwrap_or(match launched.ending {
        Some(Ending::Exited(code)) => code,
        Some(Ending::Killed(signal)) => signal.0.saturating_add(128),
        _ => OWN_FAILURE,
    }))
}

pub fn collect(owner: u32) -> Result<u8> {
    let options = options_from_environment().context(OPTIONS_VARIABLE)?;
    let mut server = Server::inherited(options.settings()).context("this command is for libcutrace.so to start")?;
    let mut files = Files::new(&options, &os::executable_of(owner), owner);
    files.check()?;
    let file = files.claim(owner)?;
    trace(&mut server, &mut Owner::new(owner)?, &options, &files, file).map(|_| 0)
}

fn options_from_environment() -> Result<Tracing> {
    let text = std::env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
    // It may have been read from a file that was saved on Windows.
    let text = text.to_str().context("it is not UTF-8")?.trim_start_matches('\u{feff}').replace('\r', "");
    let words = shlex::split(&text).context("a quote is not closed")?;
    Tracing::try_parse_from(words).map_err(|error| anyhow!(one_line(&error)))
}
