//! The names of the files that a live run writes. No two collectors of a job get the same.

use super::args::{Reports, Tracing};
use super::destination::{Destination, STDOUT_NAME, cannot_write};
use super::output_check::OutputCheck;
use super::outputs::{TRACE_SUFFIX, with_suffix};
use super::report_file::{clear_old, is_taken, with_pid};
use super::reports::ReportFiles;
use crate::os;
use crate::report::say;
use crate::trace::TraceFile;
use anyhow::{Context, Result, bail, ensure};
use cutrace_wire::checks::CheckId;
use cutrace_wire::shared::MAX_CORE_PATH_BYTES;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct FileNames {
    pub trace: PathBuf,
    pub timeline: Option<PathBuf>,
    pub reports: Reports,
    program: PathBuf,
    has_core: bool,
    keep: Option<u64>,
}

/// The files that a run holds from its start, so that no other run takes their names.
pub struct OpenFiles {
    /// The pid of the process that the files are named after.
    pub pid: u32,
    pub trace: TraceFile,
    pub reports: ReportFiles,
}

/// The process that the files are named after.
pub struct NamedProcess {
    pub pid: u32,
    /// It has inherited the options of a `cutrace run` that it could not reach, on another host or after that one's end.
    pub is_cut_off_from_run: bool,
}

impl NamedProcess {
    /// Fills in `%p`, `%h`, `%r` and `%%`. Also returns what still has to be added to tell the name from other collectors'.
    fn expand(&self, pattern: &Path) -> (PathBuf, String) {
        let (host, rank) = (os::host_name(), cutrace_wire::rank::from_environment());
        let (mut name, mut used) = (Vec::new(), Vec::new());
        let mut bytes = pattern.as_os_str().as_encoded_bytes().iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            let letter = bytes.next_if(|next| byte == b'%' && b"phr%".contains(next));
            used.extend(letter);
            match letter {
                Some(b'p') => name.extend(self.pid.to_string().bytes()),
                Some(b'h') => name.extend(host.bytes()),
                Some(b'r') => name.extend(rank.unwrap_or(0).to_string().bytes()),
                _ => name.push(byte),
            }
        }
        let has_process = used.contains(&b'p') && used.contains(&b'h');
        let rank = rank.filter(|_| !used.contains(&b'r') && !has_process).map(|rank| format!(".rank{rank}"));
        let process = (self.is_cut_off_from_run && !has_process).then(|| format!(".{host}.{}", self.pid));
        (os::path_from_bytes(&name), rank.into_iter().chain(process).collect())
    }

    /// What is added goes before the extension. A device such as `/dev/stdout` is for all to share.
    fn file(&self, pattern: &Path) -> PathBuf {
        let (path, added) = self.expand(pattern);
        if added.is_empty() || !Destination::of(&path).is_file() {
            return path;
        }
        with_suffix(&path.with_extension(""), &added).with_added_extension(path.extension().unwrap_or_default())
    }
}

impl FileNames {
    pub fn new(options: &Tracing, program: &Path, process: &NamedProcess) -> Self {
        let (given, added) = process.expand(options.output.as_deref().unwrap_or(Path::new("")));
        let mut prefix = given.into_os_string();
        if prefix.is_empty() || prefix.to_string_lossy().ends_with(std::path::is_separator) {
            prefix.extend([
                "cutrace-".into(),
                program.file_name().unwrap_or_default().into(),
                OsString::from(format!("-{}", process.pid)),
            ]);
        }
        let (prefix, Reports { json, sarif, gen_suppressions }) =
            (with_suffix(prefix.as_ref(), &added), &options.reports);
        Self {
            trace: if options.discards_trace() { os::NULL_DEVICE.into() } else { with_suffix(&prefix, TRACE_SUFFIX) },
            timeline: (!options.no_timeline && options.keep.is_none() && !options.discards_trace())
                .then(|| with_suffix(&prefix, options.timeline_format.suffix())),
            reports: Reports {
                json: json.as_deref().map(|pattern| process.file(pattern)),
                sarif: sarif.as_deref().map(|pattern| process.file(pattern)),
                // Collectors can share a suppression file, since each only adds to it.
                gen_suppressions: gen_suppressions.as_deref().map(|pattern| process.expand(pattern).0),
            },
            program: program.into(),
            has_core: options.wants(CheckId::Core) || options.wants(CheckId::HangDump),
            keep: options.keep.map(|size| size.as_u64()),
        }
    }

    pub fn core_prefix(&self) -> Result<Option<PathBuf>> {
        /// The room that a dump's pid and suffix need after the prefix.
        const ADDED_BYTES: usize = 32;
        if !self.has_core {
            return Ok(None);
        }
        let prefix = std::path::absolute(self.trace.with_extension(""))?;
        let bytes = prefix.as_os_str().as_encoded_bytes();
        ensure!(
            bytes.len() + ADDED_BYTES <= MAX_CORE_PATH_BYTES && !bytes.contains(&b'%'),
            "a core dump cannot be written beside {}: the driver takes no path that has a % or over {} bytes",
            prefix.display(),
            MAX_CORE_PATH_BYTES - ADDED_BYTES,
        );
        Ok(Some(prefix))
    }

    /// Checks the files of a program that is about to start, and empties those that an earlier run has left. A name
    /// with the pid in it is not known yet, and is left to `open`.
    pub fn prepare(options: &Tracing, command: &[OsString]) -> Result<()> {
        let (program, pid) = (Path::new(&command[0]), std::process::id());
        let [names, other] =
            [pid, 0].map(|pid| Self::new(options, program, &NamedProcess { pid, is_cut_off_from_run: false }));
        names.check(&command[1..], &options.checks.suppressions)?;
        names.clear_old_results(|name| name == other.trace || other.reports.replaced().any(|it| it == name))
    }

    /// Empties the files whose names are final. The timeline's name goes with the trace's.
    pub fn clear_old_results(&self, is_final: impl Fn(&Path) -> bool) -> Result<()> {
        if is_final(&self.trace) && clear_old(&self.trace)? {
            self.timeline.as_deref().map(clear_old).transpose()?;
        }
        self.reports.replaced().filter(|name| is_final(name)).try_for_each(|name| clear_old(name).map(drop))
    }

    /// Refuses the outputs that would do harm. Returns whether one goes to stdout.
    pub fn check(&self, arguments: &[OsString], suppressions: &[PathBuf]) -> Result<bool> {
        self.core_prefix()?;
        ensure!(
            self.trace != with_suffix(STDOUT_NAME.as_ref(), TRACE_SUFFIX),
            "-o takes the prefix of several files, so it cannot be stdout"
        );
        let mut check = OutputCheck::running(&self.program, arguments);
        check.add_reports(&self.reports, suppressions)?;
        check.add_trace(&self.trace)?;
        self.timeline.iter().try_for_each(|path| check.add(path))?;
        if self.keep.is_some() {
            let Destination::File(trace) = Destination::of(&self.trace) else {
                bail!("--keep needs an ordinary file, and {} is none", self.trace.display())
            };
            check.add_trace(&TraceFile::successor_of(&trace))?;
        }
        Ok(check.uses_stdout())
    }

    pub fn open(&mut self, pid: u32) -> Result<OpenFiles> {
        let file = self.open_trace(pid)?;
        // The program may be running already, so a failure is left until the timeline is written.
        let _ = self.timeline.as_deref().map(clear_old);
        let trace = match self.keep {
            Some(limit) => TraceFile::with_limit(file, &self.trace, limit).with_context(cannot_write(&self.trace))?,
            None => TraceFile::new(file),
        };
        Ok(OpenFiles { pid, trace, reports: ReportFiles::reserve(&self.reports, pid) })
    }

    /// Opens the trace file. If another collector is writing it, as happens when the processes of one job share their
    /// options, all the files get `pid` in their names. They get it again if a collector on another host has that pid too.
    fn open_trace(&mut self, pid: u32) -> Result<File> {
        let open = |path: &Path| {
            File::options().write(true).create(true).truncate(false).open(path).with_context(cannot_write(path))
        };
        let mut file = open(&self.trace)?;
        while file.metadata()?.is_file() && is_taken(&file) && Destination::of(&self.trace).is_file() {
            let taken = self.trace.display();
            say(&format!("another cutrace is using {taken}, so the names of this one's files start with {pid}-"));
            let paths = [&mut self.trace]
                .into_iter()
                .chain(&mut self.timeline)
                .chain(&mut self.reports.json)
                .chain(&mut self.reports.sarif);
            for path in paths.filter(|path| Destination::of(path).is_file()) {
                *path = with_pid(path, pid);
            }
            file = open(&self.trace)?;
        }
        if file.metadata()?.is_file() {
            file.set_len(0).with_context(cannot_write(&self.trace))?;
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    /// Containers that share a folder may give their programs the same pid.
    #[test]
    fn collectors_with_one_pid_do_not_share_a_trace() {
        let folder = tempfile::tempdir().unwrap();
        let collectors = [7; 3].map(|pid| {
            let mut names = FileNames {
                trace: folder.path().join("job.cutrace"),
                timeline: None,
                reports: Reports { json: None, sarif: None, gen_suppressions: None },
                program: "app".into(),
                has_core: false,
                keep: None,
            };
            (names.open_trace(pid).unwrap(), names.trace)
        });
        assert_eq!(BTreeSet::from_iter(collectors.iter().map(|(_, trace)| trace)).len(), 3);
    }
}
