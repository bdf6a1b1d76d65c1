//! Finds the processes that descend from the program, whether or not they have called CUDA.

use super::stat::Stat;
use super::{processes, witness};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, child_subreaper, getpid, set_child_subreaper, waitid};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

type Table = FxHashMap<u32, Stat>;

/// What `run` puts into each process of the job, and so into none outside it.
pub(super) struct Marks {
    /// `NAME=value`.
    pub variable: String,
    pub library: PathBuf,
}

pub struct Job {
    /// The members at the last look, with their start times. They stay members when their parents end.
    known: FxHashMap<u32, u64>,
    started: u64,
    marks: Option<Marks>,
}

/// Makes the orphans of the program that is yet to start our children, so that none is lost. This changes what `getppid`
/// gives them, so it is only for a job that may have to be killed.
pub fn adopt_orphans() {
    // A child that a shell left us by `exec` is no part of the job, and its orphans would come to us too.
    let children = waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
    if matches!(children, Err(Errno::CHILD)) {
        let _ = set_child_subreaper(Some(getpid()));
    }
}

fn has_entry(environment: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    environment.split(|byte| *byte == 0).any(is_wanted)
}

fn has_loaded(pid: u32, library: &Path) -> bool {
    let is_library = |line: &[u8]| line.ends_with(library.as_os_str().as_bytes());
    fs::read(format!("/proc/{pid}/maps")).is_ok_and(|maps| maps.split(|byte| *byte == b'\n').any(is_library))
}

impl Job {
    pub fn of(program: u32) -> Self {
        let started = Stat::of(program).map_or(0, |stat| stat.start_time());
        Self { known: [(program, started)].into_iter().collect(), started, marks: None }
    }

    /// The job that this process has launched.
    pub(super) fn launched(program: u32, marks: Marks) -> Self {
        let started = Stat::of(std::process::id()).map_or(0, |stat| stat.start_time());
        Self { started, marks: Some(marks), ..Self::of(program) }
    }

    /// The running processes that are young enough to be members.
    fn candidates(&self) -> Table {
        let own = std::process::id();
        let is_ours = |pid: u32, stat: &Stat| pid == own || stat.parent() == own && stat.name == witness::NAME;
        let all = processes::all().into_iter().flatten().filter_map(|pid| Some((pid, Stat::of(pid)?)));
        all.filter(|(pid, stat)| {
            stat.start_time() >= self.started && stat.zombie_status().is_none() && !is_ours(*pid, stat)
        })
        .collect()
    }

    /// The candidates that are certainly members, each after its parent.
    fn members(&mut self, candidates: &Table) -> Vec<u32> {
        let adopter = child_subreaper().is_ok_and(|reaper| reaper.is_some()).then(std::process::id);
        let is_marked = |pid: u32, marks: &Marks| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            has_entry(&environment, |entry| entry == marks.variable.as_bytes())
        };
        let is_root = |pid: u32, stat: &Stat| {
            self.known.get(&pid) == Some(&stat.start_time())
                || Some(stat.parent()) == adopter
                || self.marks.as_ref().is_some_and(|marks| is_marked(pid, marks))
        };
        let roots = FxHashSet::from_iter(candidates.iter().filter(|(pid, it)| is_root(**pid, it)).map(|(pid, _)| *pid));
        // The table was read over some time, so a reused pid could make a circle.
        let lineage =
            |pid| std::iter::successors(Some(pid), |pid| Some(candidates.get(pid)?.parent())).take(candidates.len());
        let mut members = Vec::from_iter(candidates.keys().copied());
        members.retain(|pid| lineage(*pid).any(|ancestor| roots.contains(&ancestor)));
        members.sort_by_cached_key(|pid| (lineage(*pid).count(), *pid));
        self.known = members.iter().map(|pid| (*pid, candidates[pid].start_time())).collect();
        members
    }

    /// Takes note of the present members, so that they are still known when they have become orphans.
    pub fn track(&mut self) {
        self.members(&self.candidates());
    }

    /// The running members, and the orphans that may be members although their environment does not show it.
    pub fn survivors(&mut self) -> Vec<u32> {
        let candidates = self.candidates();
        let mut survivors = self.members(&candidates);
        let Some(marks) = &self.marks else { return survivors };
        let adopters = std::iter::successors(Some(std::process::id()), |pid| Some(Stat::of(*pid)?.parent()));
        let adopters = FxHashSet::from_iter(adopters.chain([1]));
        // A sandbox such as gVisor shows no addresses.
        let shows_layouts = Stat::of(std::process::id()).is_some_and(|own| own.layout().is_some());
        let may_be_member = |pid: u32, stat: &Stat| match fs::read(format!("/proc/{pid}/environ")) {
            // The process is in the middle of an `exec`.
            Ok(environment) if environment.is_empty() => shows_layouts && !stat.has_empty_environment(),
            Ok(environment) if has_entry(&environment, |entry| entry == marks.variable.as_bytes()) => true,
            // A program that sets its title writes over its environment.
            Ok(environment) => {
                !has_entry(&environment, |entry| entry.starts_with(b"LD_PRELOAD=")) && has_loaded(pid, &marks.library)
            }
            Err(_) => false,
        };
        let orphans =
            candidates.iter().filter(|(pid, it)| !self.known.contains_key(pid) && adopters.contains(&it.parent()));
        survivors.extend(orphans.filter(|(pid, stat)| may_be_member(**pid, stat)).map(|(pid, _)| *pid));
        survivors
    }

    /// Kills every member. Parents go first, so that a shell does not go on to its next command.
    pub fn kill(&mut self) {
        let mut killed = FxHashSet::default();
        loop {
            let mut members = self.members(&self.candidates());
            members.retain(|pid| killed.insert(*pid));
            if members.is_empty() {
                return;
            }
            members.into_iter().for_each(processes::kill);
        }
    }
}
