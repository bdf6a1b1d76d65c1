//! One mistake, as a rule reports it.

use super::rule::{Rule, Severity};
use crate::event::finding::{Details, Note, NoteKind, Related, RelatedKind, Subject};
use crate::event::{Catalog, ProcessId, RunningTest, Time};
use crate::model::{CallSite, CallTree, Class, Object, Seq};
use crate::text::Phrase;
use cutrace_wire::api::Memory;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Tells the findings of one run apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FindingId(pub(super) usize);

#[derive(Clone)]
pub struct Finding {
    /// It is set when the finding is reported.
    pub id: FindingId,
    /// The error or warning that this one follows from.
    pub cause: Option<FindingId>,
    /// The finding of the first test that made the same mistake, if that is another test.
    pub repeat_of: Option<FindingId>,
    pub rule: &'static Rule,
    pub severity: Severity,
    /// The first offending call.
    pub site: CallSite,
    /// The call whose test it belongs to, if that is not `site`.
    pub test_site: Option<CallSite>,
    pub subject: Subject<CallSite>,
    /// Tells apart the mistakes of one rule that have the same stacks and the same kernel. See [`Self::variant`].
    pub variant: u64,
    pub message: Phrase,
    /// The words that the report puts beside the call's line, such as what the call returned.
    pub label: Phrase,
    /// In the order in which the report shows them, as are the notes.
    pub related: Vec<Related<CallSite>>,
    pub notes: Vec<Note<CallSite>>,
    /// How to fix the mistake: the rule's own advice, or a framework's.
    pub help: Cow<'static, str>,
    pub details: Details,
    pub count: u64,
    /// The time of its latest repeat.
    pub latest: Time,
    /// Every process that it happened in.
    pub processes: BTreeSet<ProcessId>,
    /// The ranks that it is about, if those are not just the ranks of these processes.
    pub ranks: Vec<u32>,
    /// If the call was given an object after its release: when that object was created.
    pub(super) released_object: Option<Seq>,
}

/// A hash that can stand in for equality, which FxHash is too weak for.
pub fn strong_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Finding {
    /// A finding at any call. Its subject is the first kernel that `message` names.
    pub fn at(rule: &'static Rule, site: CallSite, message: impl Into<Phrase>, label: impl Into<Phrase>) -> Self {
        let message = message.into();
        Self {
            id: FindingId::default(),
            cause: None,
            repeat_of: None,
            rule,
            severity: rule.severity,
            site,
            test_site: None,
            subject: Subject { kernel: message.first_kernel(), object: None },
            variant: 0,
            message,
            label: label.into(),
            related: Vec::new(),
            notes: Vec::new(),
            help: rule.help.into(),
            details: Details::None,
            count: 1,
            latest: site.time,
            processes: BTreeSet::new(),
            ranks: Vec::new(),
            released_object: None,
        }
    }

    /// A finding about a call. Its message starts with the call's name.
    pub fn new(rule: &'static Rule, tree: &CallTree, predicate: impl Into<Phrase>) -> Self {
        let message = Phrase::from(format!("{} ", tree.site.api.name)) + predicate;
        Self::at(rule, tree.site, message, tree.root().outcome.describe(tree.site.api.layer))
    }

    /// Keeps the report from merging it with a finding at the same lines that has other `facts`. They must be equal in
    /// every rank and trace that has the mistake, so they are no sizes, addresses or ids.
    pub fn variant(self, facts: impl Hash) -> Self {
        Self { variant: strong_hash((self.variant, facts)), ..self }
    }

    pub fn related(mut self, label: impl Into<Phrase>, site: CallSite) -> Self {
        self.add_related(RelatedKind::Plain, label, site);
        self
    }

    pub fn related_all(self, label: &str, sites: impl IntoIterator<Item = CallSite>) -> Self {
        sites.into_iter().fold(self, |finding, site| finding.related(label, site))
    }

    pub fn add_related(&mut self, kind: RelatedKind, label: impl Into<Phrase>, site: CallSite) {
        self.related.push(Related { kind, label: label.into(), site });
    }

    pub(super) fn site_in_test(&self) -> CallSite {
        self.test_site.unwrap_or(self.site)
    }

    /// The test that it belongs to.
    pub fn test<'a>(&self, catalog: &'a Catalog) -> Option<RunningTest<'a>> {
        catalog.test_at(self.site_in_test().thread, self.site_in_test().time)
    }

    /// The related calls that are in its own run.
    pub fn related_sites(&self) -> impl Iterator<Item = CallSite> {
        self.related.iter().filter(|it| !matches!(it.kind, RelatedKind::OtherRun(_))).map(|related| related.site)
    }

    /// Makes `object` its subject, and shows where that came from.
    pub fn created(mut self, object: &Object) -> Self {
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
        self.subject.object = Some(object.created_by);
        self.related(label, object.created_by)
    }

    /// The call was given `object` after its release. Later findings of that kind follow from the first.
    pub fn after_release_of(self, object: &Object) -> Self {
        Self { released_object: Some(object.created_seq), ..self }
    }

    pub fn with_help(self, help: Option<&'static str>) -> Self {
        Self { help: help.map_or(self.help, Cow::from), ..self }
    }

    pub fn with_details(self, details: Details) -> Self {
        Self { details, ..self }
    }

    pub fn in_process(self, process: ProcessId) -> Self {
        Self { processes: [process].into(), ..self }
    }

    pub fn with_driver_log(mut self, tree: &CallTree) -> Self {
        self.add_notes(
            tree.driver_log().into_iter().flat_map(str::lines).map(|line| format!("the driver says: {line}")),
        );
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.add_notes([note]);
        self
    }

    pub fn add_notes(&mut self, notes: impl IntoIterator<Item = impl Into<String>>) {
        self.notes.extend(notes.into_iter().map(|words| Note::new(NoteKind::Plain, words)));
    }
}
