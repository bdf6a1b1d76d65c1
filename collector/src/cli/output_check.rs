//! Refuses, before anything is written, an output that cannot be written or that would destroy something.

use super::args::Reports;
use super::destination::{Destination, cannot_write, follow_symlinks};
use crate::os::files::descriptor_named;
use crate::report::suppressions;
use crate::trace;
use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

/// How an ELF file, a Windows executable and a script begin.
const PROGRAM_MAGICS: [&[u8]; 3] = [b"\x7fELF", b"MZ", b"#!"];

/// The files that a command needs, and the outputs that have been accepted so far.
#[derive(Default)]
pub struct OutputCheck {
    /// Each has the words that tell the user what it is.
    in_use: Vec<(PathBuf, &'static str)>,
    uses_stdout: bool,
}

impl OutputCheck {
    pub fn reading(traces: &[PathBuf]) -> Self {
        Self { in_use: traces.iter().map(|path| (path.clone(), "a trace to read")).collect(), ..Self::default() }
    }

    /// Any argument may name a file that the program needs, such as the script of an interpreter.
    pub fn running(program: &Path, arguments: &[OsString]) -> Self {
        let search_path = env::var_os("PATH").filter(|_| program.components().count() == 1);
        let found = search_path.iter().flat_map(env::split_paths).map(|folder| folder.join(program));
        let programs = found.filter(|path| path.is_file()).chain([program.into()]);
        let values = arguments.iter().filter_map(|word| Some(word.to_str()?.split_once('=')?.1.into()));
        let arguments = arguments.iter().map(PathBuf::from).chain(values);
        let in_use = (programs.map(|path| (path, "the program to trace")))
            .chain(arguments.map(|path| (path, "an argument of the program")))
            .chain([("/dev/stdin".into(), "the program's input")]);
        Self { in_use: in_use.collect(), ..Self::default() }
    }

    pub fn protect_suppressions(&mut self, files: &[PathBuf]) {
        self.in_use.extend(files.iter().map(|path| (path.clone(), "a suppression file")));
    }

    /// The trace of a live run, which alone may replace an older trace.
    pub fn add_trace(&mut self, output: &Path) -> Result<()> {
        self.accept(output).with_context(cannot_write(output))
    }

    pub fn add(&mut self, output: &Path) -> Result<()> {
        self.add_trace(output)?;
        ensure!(
            !Destination::of(output).is_file() || !begins_with(output, &[trace::MAGIC]),
            "cannot write {}: it is a trace file; did you leave out the output's name?",
            output.display()
        );
        Ok(())
    }

    /// Only the file that is added to may be among `suppression_files`.
    pub fn add_reports(&mut self, reports: &Reports, suppression_files: &[PathBuf]) -> Result<()> {
        if let Some(path) = &reports.gen_suppressions {
            self.add(path)?;
            if path.exists() && Destination::of(path).is_file() {
                suppressions::read(path)?;
            }
        }
        self.protect_suppressions(suppression_files);
        reports.replaced().try_for_each(|path| self.add(path))
    }

    pub fn uses_stdout(&self) -> bool {
        self.uses_stdout
    }

    fn accept(&mut self, output: &Path) -> Result<()> {
        match Destination::of(output) {
            Destination::Stdout => {
                ensure!(!std::mem::replace(&mut self.uses_stdout, true), "another output goes to stdout");
            }
            Destination::Stream(path) if path.is_dir() => check_writable(output, &path)?,
            Destination::Stream(path) if descriptor_named(&path).is_some() => _ = path.metadata()?,
            // Opening a pipe would wait for its reader, and closing it would send that reader away.
            Destination::Stream(_) | Destination::Stderr => {}
            Destination::File(path) => {
                let is_same = |other: &Path| {
                    follow_symlinks(other) == path
                        || other.is_file() && same_file::is_same_file(other, &path).unwrap_or(false)
                };
                if let Some((_, what)) = self.in_use.iter().find(|(other, _)| is_same(other)) {
                    bail!("it is also {what}");
                }
                ensure!(!begins_with(&path, &PROGRAM_MAGICS), "it is a program; did you leave out the output's name?");
                check_writable(output, &path)?;
                self.in_use.push((path, "another output"));
            }
        }
        Ok(())
    }
}

fn begins_with(path: &Path, magics: &[&[u8]]) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(trace::MAGIC.len() as u64).read_to_end(&mut start));
    magics.iter().any(|magic| start.starts_with(magic))
}

/// Finds out whether `name`, which leads to `path`, can be written, and leaves it as it was.
fn check_writable(name: &Path, path: &Path) -> std::io::Result<()> {
    match File::options().append(true).open(name) {
        // To make this very file and remove it again could take it from under a run that starts at the same moment.
        Err(error) if error.kind() == ErrorKind::NotFound && name.file_name().is_some() => {
            let is_folder_name = name.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
            let folder = if is_folder_name { name.into() } else { path.with_file_name(".") };
            fs::metadata(&folder).and_then(|_| tempfile::tempfile_in(&folder))
        }
        opened => opened,
    }
    .map(drop)
}
