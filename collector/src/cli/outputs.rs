//! The files that a command writes.

use super::args::Reports;
use crate::analysis::Results;
use crate::report::{self, Report, timeline};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub const TRACE_SUFFIX: &str = ".cutrace";

pub fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub fn cannot_write(path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot write {}", path.display())
}

/// Finds out whether `path` can be written, and leaves it as it was.
fn check_writable(path: &Path) -> Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        // Opening a pipe would wait for its reader, and closing it would send that reader away.
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_file() && !path.is_dir() => Ok(()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => OpenOptions::new().append(true).open(path).map(drop),
        Err(error) => Err(error),
    }
    .with_context(cannot_write(path))
}

/// Finds out whether all of `outputs` can be written, and that none would destroy another or one of `inputs`.
pub fn check_all<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>, inputs: &[PathBuf]) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = inputs.iter().map(|input| real(input)).collect();
    for output in outputs {
        let is_device = output.exists() && !output.is_file();
        ensure!(
            is_device || !taken.contains(&real(output)),
            "cannot write {}: it is a trace file, or is in use for something else",
            output.display()
        );
        check_writable(output)?;
        taken.push(real(output));
    }
    Ok(())
}

pub fn write_json(document: &impl Serialize, path: &Path) -> Result<()> {
    let write = || {
        let mut out = BufWriter::new(File::create(path)?);
        serde_json::to_writer_pretty(&mut out, document)?;
        out.write_all(b"\n").and_then(|()| out.flush())
    };
    write().with_context(cannot_write(path))
}

pub fn write_timeline(traces: &[(&Path, &Results)], options: &timeline::Options<'_>, path: &Path) -> Result<()> {
    let write = || timeline::write(traces, options, &mut BufWriter::with_capacity(1 << 20, File::create(path)?));
    if let Some(notice) = write().with_context(cannot_write(path))? {
        report::say(&notice);
    }
    Ok(())
}

/// Adds to the file, which may hold entries that someone wrote.
fn add_suppressions(report: &Report, path: &Path) -> Result<()> {
    let known = if path.is_file() { fs::read_to_string(path).with_context(cannot_write(path))? } else { String::new() };
    let known = known.replace("\r\n", "\n");
    let is_known = |entry: &String| format!("\n{known}\n").contains(&format!("{entry}\n"));
    let new: String = report.suppressions().into_iter().filter(|entry| !is_known(entry)).collect();
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .and_then(|mut file| file.write_all(new.as_bytes()))
        .with_context(cannot_write(path))
}

impl Reports {
    /// Checks these files and `others` before a long run. Only the one that is added to may be among `suppressions`.
    pub fn check<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a PathBuf> + Clone,
        traces: &[PathBuf],
        suppressions: &[PathBuf],
    ) -> Result<()> {
        let replaced = || others.clone().into_iter().chain(&self.json).chain(&self.sarif);
        check_all(replaced().chain(&self.gen_suppressions), traces).and_then(|()| check_all(replaced(), suppressions))
    }

    /// Writes each file that was asked for, and gives the result for each.
    pub fn write(&self, report: &Report) -> Vec<(&Path, Result<()>)> {
        let json = self.json.as_deref().map(|path| (path, write_json(report, path)));
        let sarif = self.sarif.as_deref().map(|path| (path, write_json(&report.sarif(), path)));
        let suppressions = self.gen_suppressions.as_deref().map(|path| (path, add_suppressions(report, path)));
        [json, sarif, suppressions].into_iter().flatten().collect()
    }
}
