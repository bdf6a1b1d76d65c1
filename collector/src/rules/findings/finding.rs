//! What rules report. One mistake gives one finding, with a count of its repeats.

use super::details::FaultDetails;
use super::rule::{Rule, Severity};
use crate::event::{CoreDump, Meeting, ProcessId, ThreadId, Time};
use crate::model::{CallSite, CallTree, Class, Object, Seq};
use cutrace_wire::api::Memory;
use cutrace_wire::kernel_check::BadAccess;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

/// Distinct findings of each severity past this many are only counted.
const MAX_FINDINGS: usize = 10_000;

/// Tells the findings of one run apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FindingId(pub usize);

#[derive(Clone)]
pub struct Finding {
    /// Set when it is reported.
    pub id: FindingId,
    /// The earlier error or warning that this one follows from.
    pub cause: Option<FindingId>,
    /// When the object was created that the call was given after its release.
    pub released_object: Option<Seq>,
    /// The call that created the object that it is about.
    pub object_origin: Option<CallSite>,
    /// When it was last repeated.
    pub latest: Time,
    pub rule: &'static Rule,
    pub severity: Severity,
    pub message: String,
    /// The first offending call.
    pub site: CallSite,
    /// What became of that call.
    pub label: String,
    /// The calls that led to it, in the order in which the report shows them.
    pub related: Vec<(String, CallSite)>,
    pub related_in_other_runs: Vec<(String, RankSite)>,
    pub notes: Vec<String>,
    /// The rule's, or a framework's own way to fix it.
    pub help: Cow<'static, str>,
    /// Notes that mention source lines, such as a chain of pointers. The report writes them once it knows those lines.
    pub chains: Vec<Vec<Hop>>,
    pub dump: Option<Box<CoreDump>>,
    pub fault: Option<Box<FaultDetails>>,
    /// What `--kernels` saw. Its `launch` is that of the latest repeat.
    pub kernel_access: Option<Box<BadAccess>>,
    pub count: u64,
    /// It causes no other finding, so it comes after them all, whenever its call was.
    pub is_listed_last: bool,
    /// Every process that it happened in.
    pub processes: BTreeSet<ProcessId>,
    /// The ranks that it is about, if those are not just the ranks of these processes.
    pub ranks: Vec<u32>,
    /// Where a hang waits for other ranks.
    pub meeting: Option<Meeting>,
}

/// A call of one rank. `run` is the position of its trace among those that are reported together.
#[derive(Clone, Copy)]
pub struct RankSite {
    pub run: usize,
    pub process: ProcessId,
    pub site: CallSite,
}

/// One part of a chain: some text, the line of a call, and more text.
#[derive(Clone)]
pub struct Hop {
    pub before: String,
    pub site: Option<CallSite>,
    pub after: String,
}

impl Hop {
    /// `before`, and then the line of `site`.
    pub fn new(before: impl Into<String>, site: Option<CallSite>) -> Self {
        Self { before: before.into(), site, after: String::new() }
    }
}

impl Finding {
    pub fn at(rule: &'static Rule, site: CallSite, message: String, label: String) -> Self {
        Self {
            id: FindingId::default(),
            cause: None,
            released_object: None,
            object_origin: None,
            latest: site.time,
            rule,
            severity: rule.severity,
            message,
            site,
            label,
            related: Vec::new(),
            related_in_other_runs: Vec::new(),
            notes: Vec::new(),
            help: rule.help.into(),
            chains: Vec::new(),
            dump: None,
            fault: None,
            kernel_access: None,
            count: 1,
            is_listed_last: false,
            processes: BTreeSet::new(),
            ranks: Vec::new(),
            meeting: None,
        }
    }

    /// A finding about a call. Its message starts with the call's name.
    pub fn new(rule: &'static Rule, tree: &CallTree, predicate: impl std::fmt::Display) -> Self {
        let message = format!("{} {predicate}", tree.site.api.name);
        Self::at(rule, tree.site, message, tree.root().outcome.describe(tree.site.api.layer))
    }

    pub fn related(mut self, label: impl Into<String>, site: CallSite) -> Self {
        self.related.push((label.into(), site));
        self
    }

    pub fn created(self, object: &Object) -> Self {
        let label = match object.class {
            _ if object.block.is_some() => "allocated here",
            Class::Memory(Memory::Registered) => "registered here",
            Class::Memory(Memory::Mapped) => "mapped here",
            Class::Memory(Memory::Reserved) => "reserved here",
            Class::Memory(Memory::Ipc | Memory::Imported) => "opened here",
            Class::Memory(Memory::Global | Memory::Alias) => "looked up here",
            Class::Memory(_) => "allocated here",
            Class::Handle(_) => "created here",
        };
        Self { object_origin: Some(object.created_by), ..self.related(label, object.created_by) }
    }

    /// The call was given `object` after its release. Later findings of that kind follow from the first.
    pub fn after_release_of(self, object: &Object) -> Self {
        Self { released_object: Some(object.created_seq), ..self }
    }

    pub fn with_help(self, help: Option<&'static str>) -> Self {
        Self { help: help.map_or(self.help, Cow::from), ..self }
    }

    pub fn with_driver_log(self, tree: &CallTree) -> Self {
        tree.driver_log()
            .into_iter()
            .flat_map(str::lines)
            .fold(self, |finding, line| finding.note(format!("the driver says: {line}")))
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

/// Findings with equal keys are repeats of one mistake.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    rule: &'static str,
    severity: Severity,
    mistake: u64,
}

impl Key {
    pub fn new(rule: &'static Rule, mistake: impl Hash) -> Self {
        // FxHash is too weak to stand in for equality.
        let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
        Self { rule: rule.id, severity: rule.severity, mistake: hasher.hash_one(mistake) }
    }

    /// The same call from the same stack, with whatever else tells two mistakes there apart.
    pub fn of(rule: &'static Rule, tree: &CallTree, detail: impl Hash) -> Self {
        Self::new(rule, (tree.site.stack, tree.site.api.family, detail))
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

/// What the program still held when it exited or reset a context.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Leftovers {
    pub allocations: u64,
    pub bytes: u64,
    pub handles: u64,
}

impl Leftovers {
    pub fn add(&mut self, more: Self) {
        self.allocations += more.allocations;
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.handles += more.handles;
    }
}

#[derive(Clone, Default)]
pub struct Findings {
    /// The one that the rules are looking at.
    pub process: Option<ProcessId>,
    pub now: Time,
    list: Vec<Finding>,
    /// The first error or warning about each object that was used or freed after its release.
    first_after_release: FxHashMap<(Option<ProcessId>, Seq), FindingId>,
    positions: FxHashMap<Key, usize>,
    kept: [usize; 3],
    /// When each object was created that a finding explains the leak of.
    explained_leaks: FxHashSet<Seq>,
    /// Occurrences of errors and warnings that found no room in the list.
    pub omitted: u64,
    pub omitted_notes: u64,
    /// Counted instead of reported, without `--leak-check`.
    pub leftovers: Leftovers,
}

impl Findings {
    /// Counts a repeat, or builds the finding if it is the first.
    pub fn report(&mut self, key: Key, build: impl FnOnce() -> Finding) {
        self.report_many(key, 1, build);
    }

    pub fn report_many(&mut self, key: Key, count: u64, build: impl FnOnce() -> Finding) {
        let (process, now) = (self.process, self.now);
        if let Some(finding) = self.get(key) {
            finding.count += count;
            finding.latest = now;
            finding.processes.extend(process);
        } else if self.kept[key.severity as usize] < MAX_FINDINGS {
            let processes = process.into_iter().collect();
            self.add(key, Finding { severity: key.severity, count, latest: now, processes, ..build() });
        } else if key.severity == Severity::Note {
            self.omitted_notes += count;
        } else {
            self.omitted += count;
        }
    }

    fn add(&mut self, key: Key, mut finding: Finding) {
        finding.id = FindingId(self.list.len());
        if let Some(object) = finding.released_object.filter(|_| finding.severity != Severity::Note) {
            let first = *self.first_after_release.entry((self.process, object)).or_insert(finding.id);
            finding.cause = Some(first).filter(|first| *first != finding.id);
        }
        self.kept[key.severity as usize] += 1;
        self.positions.insert(key, self.list.len());
        self.list.push(finding);
    }

    /// Reports `finding` in the place of an earlier one with its key. Returns its id, unless there is no room for it.
    pub fn replace(&mut self, key: Key, finding: Finding) -> Option<FindingId> {
        if !self.positions.contains_key(&key) {
            self.report(key, || finding.clone());
        }
        let kept = self.get(key)?;
        *kept = Finding { id: kept.id, count: kept.count, latest: kept.latest, ..finding };
        Some(kept.id)
    }

    pub fn get(&mut self, key: Key) -> Option<&mut Finding> {
        self.positions.get(&key).map(|at| &mut self.list[*at])
    }

    /// Turns the findings that `applies` to into notes, and says `why` in each.
    pub fn lower_to_notes(&mut self, why: &str, applies: impl Fn(&Finding) -> bool) {
        for finding in self.list.iter_mut().filter(|finding| finding.severity != Severity::Note && applies(finding)) {
            finding.severity = Severity::Note;
            finding.notes.push(why.into());
        }
    }

    /// A finding already says why this object will never be released.
    pub fn explain_leak(&mut self, object: &Object) {
        self.explained_leaks.insert(object.created_seq);
    }

    pub fn explains_leak(&self, object: &Object) -> bool {
        self.explained_leaks.contains(&object.created_seq)
    }

    /// Adds findings that were made elsewhere. They get new ids, and follow only from each other.
    pub fn adopt(&mut self, findings: Vec<Finding>) {
        let ids: FxHashMap<_, _> =
            findings.iter().map(|finding| finding.id).zip((self.list.len()..).map(FindingId)).collect();
        for (finding, id) in findings.into_iter().zip((self.list.len()..).map(FindingId)) {
            let cause = finding.cause.and_then(|cause| ids.get(&cause).copied()).filter(|cause| *cause != id);
            self.list.push(Finding { id, cause, ..finding });
        }
    }

    /// For a copy that gets no more reports.
    pub fn retain(&mut self, is_wanted: impl Fn(&Finding) -> bool) {
        self.positions.clear();
        self.list.retain(is_wanted);
    }

    pub fn all(&self) -> &[Finding] {
        &self.list
    }

    pub fn all_mut(&mut self) -> &mut [Finding] {
        &mut self.list
    }

    /// The calls that an error or a warning is about.
    pub fn explained_calls(&self) -> FxHashSet<(ThreadId, Time)> {
        let mut calls = FxHashSet::default();
        for finding in self.list.iter().filter(|finding| finding.severity != Severity::Note) {
            calls.insert((finding.site.thread, finding.site.time));
            if finding.dump.is_some() {
                calls.extend(finding.related.iter().map(|(_, site)| (site.thread, site.time)));
            }
        }
        calls
    }

    /// In the order in which they happened, since a cause comes before its effects.
    pub fn in_order(&self) -> Vec<&Finding> {
        let mut list: Vec<_> = self.list.iter().collect();
        list.sort_by_key(|finding| (finding.is_listed_last, finding.site.time));
        list
    }
}
