//! Writes a command's JSON, timeline and text to where the user wants them.

use super::destination::{Destination, cannot_write};
use crate::analysis::Results;
use crate::report::{self, timeline};
use anyhow::{Context, Result};
use serde::Serialize;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const TRACE_SUFFIX: &str = ".cutrace";

pub fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub fn json_line(out: &mut dyn Write, content: impl FnOnce(&mut dyn Write) -> serde_json::Result<()>) -> Result<()> {
    content(out).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n")?)
}

pub fn write_json(document: &impl Serialize, path: &Path) -> Result<()> {
    let write = |out: &mut dyn Write| json_line(out, |out| serde_json::to_writer_pretty(out, document));
    Destination::of(path).write(write).with_context(cannot_write(path))
}

pub fn write_timeline(traces: &[(&Path, &Results)], options: &timeline::Options<'_>, path: &Path) -> Result<()> {
    let notice = Destination::of(path).write(|out| timeline::write(traces, options, out));
    notice.with_context(cannot_write(path))?.iter().for_each(|notice| report::say(notice));
    Ok(())
}

/// Prints the text of a command that also writes `outputs`. It goes to stderr if one of those has taken stdout.
pub fn print_beside<'a>(text: &str, outputs: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
    if outputs.into_iter().any(|path| Destination::of(path) == Destination::Stdout) {
        anstream::stderr().write_all(text.as_bytes())
    } else {
        anstream::stdout().write_all(text.as_bytes())
    }
}

/// Whoever reads our output, `head` perhaps, has seen enough.
pub fn has_reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Names those of the paths that are files now. A device such as `/dev/null` is none.
pub fn say_written(paths: &[&Path]) {
    let files = paths.iter().filter(|path| path.is_file() && Destination::of(path).is_file());
    let names: Vec<_> = files.map(|path| path.display().to_string()).collect();
    if !names.is_empty() {
        report::say(&format!("wrote {}", names.join(", ")));
    }
}
