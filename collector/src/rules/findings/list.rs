//! The findings of one run. One mistake gives one finding, with a count of its repeats. Under a test runner it gives one
//! for each test, and the report merges those.

use super::finding::{Finding, FindingId, strong_hash};
use super::rule::{Rule, Severity};
use crate::event::finding::Details;
use crate::event::{ProcessId, Time};
use crate::model::{CallTree, Object, ProcessView, Seq};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cell::LazyCell;
use std::hash::Hash;

/// Distinct findings of each severity past this many are only counted.
const MAX_FINDINGS: usize = 10_000;

/// Findings with equal keys are repeats of one mistake.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    rule: &'static str,
    severity: Severity,
    mistake: u64,
}

impl Key {
    pub fn new(rule: &'static Rule, mistake: impl Hash) -> Self {
        Self { rule: rule.id, severity: rule.severity, mistake: strong_hash(mistake) }
    }

    /// The same call from the same stack, with whatever else tells two mistakes there apart.
    pub fn of(rule: &'static Rule, tree: &CallTree, detail: impl Hash) -> Self {
        Self::new(rule, (tree.site.stack, tree.site.api.family, detail))
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

/// Under a test runner, each test has a finding of its own for a mistake.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct KeyInTest {
    key: Key,
    /// It is 0 without a test runner, and for a note.
    test_began: Time,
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
    /// The process that is being checked.
    pub process: Option<ProcessId>,
    pub now: Time,
    /// When the test began that the process is running, or 0. It tells that test from all others.
    test_began: Time,
    list: Vec<Finding>,
    /// The first error or warning about each object that was used or freed after its release.
    first_after_release: FxHashMap<(Option<ProcessId>, Seq), FindingId>,
    /// Where each finding is in `list`.
    positions: FxHashMap<KeyInTest, usize>,
    /// The position of each key's latest finding, in whatever test.
    latest: FxHashMap<Key, usize>,
    /// The latest launch that each key was reported for. Every process numbers its launches by itself.
    latest_launches: FxHashMap<(Key, Option<ProcessId>), u64>,
    /// How many findings of each severity are in `list`.
    kept: [usize; 3],
    /// The objects whose leak another finding explains, each known by when it was created.
    explained_leaks: FxHashSet<Seq>,
    /// Occurrences of errors and warnings that found no room in the list.
    pub omitted: u64,
    pub omitted_notes: u64,
    /// Counted instead of reported, without `--leak-check`.
    pub leftovers: Leftovers,
}

impl Findings {
    /// What is reported next has happened in this process, at `now`.
    #[inline]
    pub fn enter(&mut self, view: ProcessView<'_>, now: Time) {
        (self.process, self.now) = (Some(view.id), now);
        self.test_began = view.catalog.tests.latest_change(view.id);
    }

    /// Notes fail no test, so all tests share them.
    fn in_this_test(&self, key: Key) -> KeyInTest {
        KeyInTest { key, test_began: if key.severity == Severity::Note { 0 } else { self.test_began } }
    }

    /// Whether this is the first report of `key` about this launch of the process that is being checked.
    ///
    /// A line of a kernel is many instructions, and each sends a report of its own, but a finding counts launches.
    pub fn is_new_launch(&mut self, key: Key, launch: u64) -> bool {
        self.latest_launches.insert((key, self.process), launch) != Some(launch)
    }

    /// Counts a repeat, or builds the finding if it is the first. A new finding gets the milder of its own severity
    /// and the key's.
    pub fn report(&mut self, key: Key, build: impl FnOnce() -> Finding) {
        self.report_many(key, 1, build);
    }

    pub fn report_many(&mut self, key: Key, count: u64, build: impl FnOnce() -> Finding) {
        let (process, now, mut slot) = (self.process, self.now, self.in_this_test(key));
        let built = LazyCell::new(build);
        // A call from before this test must not take the place of the test's own.
        if slot.test_began != 0 && !self.positions.contains_key(&slot) {
            slot.test_began = slot.test_began.min(built.site_in_test().time);
        }
        if let Some(finding) = self.positions.get(&slot).map(|at| &mut self.list[*at]) {
            finding.count += count;
            finding.latest = now;
            finding.processes.extend(process);
        } else if self.kept[key.severity as usize] < MAX_FINDINGS {
            let (processes, severity) = (process.into_iter().collect(), key.severity.max(built.severity));
            self.add(slot, Finding { severity, count, latest: now, processes, ..built.clone() });
        } else if key.severity == Severity::Note {
            self.omitted_notes += count;
        } else {
            self.omitted += count;
        }
    }

    fn add(&mut self, slot @ KeyInTest { key, .. }: KeyInTest, mut finding: Finding) {
        finding.id = FindingId(self.list.len());
        if let Some(object) = finding.released_object.filter(|_| finding.severity != Severity::Note) {
            let first = *self.first_after_release.entry((self.process, object)).or_insert(finding.id);
            finding.cause = Some(first).filter(|first| *first != finding.id);
        }
        self.kept[key.severity as usize] += 1;
        self.positions.insert(slot, self.list.len());
        let earlier = self.latest.insert(key, self.list.len()).map(|at| &self.list[at]);
        finding.repeat_of = earlier.map(|earlier| earlier.repeat_of.unwrap_or(earlier.id));
        self.list.push(finding);
    }

    /// Reports `finding` in the place of an earlier one with its key. Returns its id, unless there is no room for it.
    pub fn replace(&mut self, key: Key, finding: Finding) -> Option<FindingId> {
        if !self.latest.contains_key(&key) {
            self.report(key, || finding.clone());
        }
        let kept = self.get(key)?;
        *kept = Finding { id: kept.id, repeat_of: kept.repeat_of, count: kept.count, latest: kept.latest, ..finding };
        Some(kept.id)
    }

    /// The finding of this test, or else the latest of any.
    pub fn get(&mut self, key: Key) -> Option<&mut Finding> {
        self.positions.get(&self.in_this_test(key)).or(self.latest.get(&key)).map(|at| &mut self.list[*at])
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
            let repeat_of = finding.repeat_of.and_then(|first| ids.get(&first).copied());
            self.list.push(Finding { id, cause, repeat_of, ..finding });
        }
    }

    /// Drops the other findings. It forgets the keys, so it is only for a copy of the list that gets no more reports.
    pub fn retain(&mut self, is_wanted: impl Fn(&Finding) -> bool) {
        self.positions.clear();
        self.latest.clear();
        self.list.retain(is_wanted);
    }

    pub fn all(&self) -> &[Finding] {
        &self.list
    }

    pub fn all_mut(&mut self) -> &mut [Finding] {
        &mut self.list
    }

    /// In the order in which they happened, since a cause comes before its effects. Leaks cause nothing, and come last.
    pub fn in_order(&self) -> Vec<&Finding> {
        let mut list: Vec<_> = self.list.iter().collect();
        list.sort_by_key(|finding| (finding.details == Details::Leak, finding.site.time));
        list
    }
}
