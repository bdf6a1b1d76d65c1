//! What rules report. One mistake gives one finding, with a count of its repeats.

use super::Rule;
use crate::event::{CoreDump, ProcessId};
use crate::model::{Class, Nest, Object, Site};
use cutrace_wire::api::Memory;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

/// Distinct findings of each severity past this many are only counted.
const MAX_FINDINGS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Certain.
    Error,
    /// Very likely a bug.
    Warning,
    /// A lead.
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    /// A note if `doubtful`, and otherwise itself.
    pub fn unless(self, doubtful: bool) -> Self {
        if doubtful { Self::Note } else { self }
    }
}

#[derive(Clone)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub message: String,
    /// The first offending call.
    pub site: Site,
    /// What became of that call.
    pub label: String,
    /// The calls that led to it, in the order of the story.
    pub related: Vec<(String, Site)>,
    pub notes: Vec<String>,
    /// Ways from one thing to another. The report makes a note of each, once it knows each site's line.
    pub chains: Vec<Vec<Hop>>,
    pub dump: Option<Box<CoreDump>>,
    pub count: u64,
    /// Every process that it happened in.
    pub processes: BTreeSet<ProcessId>,
}

#[derive(Clone)]
pub struct Hop {
    pub before: String,
    pub site: Option<Site>,
    pub after: String,
}

impl Hop {
    /// `before`, and then the line of `site`.
    pub fn new(before: impl Into<String>, site: Option<Site>) -> Self {
        Self { before: before.into(), site, after: String::new() }
    }
}

impl Finding {
    pub fn at(rule: &'static Rule, site: Site, message: String, label: String) -> Self {
        Self {
            rule,
            severity: rule.severity,
            message,
            site,
            label,
            related: Vec::new(),
            notes: Vec::new(),
            chains: Vec::new(),
            dump: None,
            count: 1,
            processes: BTreeSet::new(),
        }
    }

    /// A finding about a call. Its message starts with the call's name.
    pub fn new(rule: &'static Rule, nest: &Nest, predicate: impl std::fmt::Display) -> Self {
        let message = format!("{} {predicate}", nest.site.api.name);
        Self::at(rule, nest.site, message, nest.root().outcome.describe(nest.site.api.layer))
    }

    pub fn related(mut self, label: impl Into<String>, site: Site) -> Self {
        self.related.push((label.into(), site));
        self
    }

    pub fn created(self, object: &Object) -> Self {
        let label = match object.class {
            Class::Memory(Memory::Registered) => "registered here",
            Class::Memory(Memory::Mapped) => "mapped here",
            Class::Memory(Memory::Reserved) => "reserved here",
            Class::Memory(Memory::Ipc | Memory::Imported) => "opened here",
            Class::Memory(Memory::Global | Memory::Alias) => "looked up here",
            Class::Memory(_) => "allocated here",
            Class::Handle(_) => "created here",
        };
        self.related(label, object.birth)
    }

    pub fn with_driver_log(self, nest: &Nest) -> Self {
        nest.driver_log()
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
    pub fn of(rule: &'static Rule, nest: &Nest, detail: impl Hash) -> Self {
        Self::new(rule, (nest.site.stack, nest.site.api.family, detail))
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

#[derive(Default)]
pub struct Findings {
    /// The one that the rules are looking at.
    pub(super) process: Option<ProcessId>,
    list: Vec<Finding>,
    positions: FxHashMap<Key, usize>,
    kept: [usize; 3],
    /// Occurrences that found no room in the list.
    pub omitted: u64,
    /// Counted instead of reported, without `--leak-check`.
    pub leftovers: Leftovers,
}

impl Findings {
    /// Counts a repeat, or builds the finding if it is the first.
    pub fn report(&mut self, key: Key, build: impl FnOnce() -> Finding) -> Option<()> {
        self.report_many(key, 1, build)
    }

    pub fn report_many(&mut self, key: Key, count: u64, build: impl FnOnce() -> Finding) -> Option<()> {
        let process = self.process;
        if let Some(finding) = self.get(key) {
            finding.count += count;
            finding.processes.extend(process);
        } else if self.kept[key.severity as usize] < MAX_FINDINGS {
            self.kept[key.severity as usize] += 1;
            self.positions.insert(key, self.list.len());
            self.list.push(Finding {
                severity: key.severity,
                count,
                processes: process.into_iter().collect(),
                ..build()
            });
        } else {
            self.omitted += count;
        }
        Some(())
    }

    pub fn get(&mut self, key: Key) -> Option<&mut Finding> {
        self.positions.get(&key).map(|at| &mut self.list[*at])
    }

    pub fn all(&self) -> &[Finding] {
        &self.list
    }

    /// Whether an error or a warning is about this very call.
    pub fn explains(&self, call: Site) -> bool {
        let about = |site: Site| (site.thread, site.time) == (call.thread, call.time);
        self.list.iter().any(|finding| {
            (about(finding.site) || finding.dump.is_some() && finding.related.iter().any(|(_, site)| about(*site)))
                && finding.severity != Severity::Note
        })
    }

    /// In the order in which they happened, since a cause comes before its effects.
    pub fn in_order(&self) -> Vec<&Finding> {
        let mut list: Vec<_> = self.list.iter().collect();
        list.sort_by_key(|finding| (finding.rule.id == super::leak::RULE.id, finding.site.time));
        list
    }
}
