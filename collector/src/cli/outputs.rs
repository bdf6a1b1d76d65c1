//! The files that a command writes.

use crate::analysis::Results;
use crate::report::{self, Report, timeline};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub const TRACE_SUFFIX: &str = ".cutrace";
pub const TIMELINE_SUFFIX: &str = ".trace.json";

pub fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub fn cannot_write(path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot write {}", path.display())
}

/// Finds out whether `path` can be written, and leaves it as it was.
pub fn check_writable(path: &Path) -> Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        // Opening a pipe would wait for its reader, and closing it would send that reader away.
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_file() && !path.is_dir() => Ok(()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => OpenOptions::new().append(true).open(path).map(drop),
        Err(error) => Err(error),
    }
    .with_context(cannot_write(path))
}

/// Refuses an output that would destroy one of `traces`.
pub fn check_distinct(output: &Path, traces: &[PathBuf]) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    ensure!(
        traces.iter().all(|trace| real(trace) != real(output)),
        "cannot write {}: it is the trace file",
        output.display()
    );
    Ok(())
}

pub fn write_json(report: &Report, path: &Path) -> Result<()> {
    let write = || {
        let mut out = BufWriter::new(File::create(path)?);
        serde_json::to_writer_pretty(&mut out, report)?;
        out.write_all(b"\n").and_then(|()| out.flush())
    };
    write().with_context(cannot_write(path))
}

pub fn write_timeline(traces: &[(&Path, &Results)], options: &timeline::Options, path: &Path) -> Result<()> {
    let write = || timeline::write(traces, options, BufWriter::with_capacity(1 << 20, File::create(path)?));
    write().with_context(cannot_write(path))?.inspect(|notice| report::say(notice));
    Ok(())
}
