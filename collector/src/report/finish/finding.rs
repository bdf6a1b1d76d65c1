//! One finding as the report holds it, with its stacks resolved. Serialized, it is what the JSON has.

use super::device_place::DevicePlace;
use super::place::{Place, Related};
use super::test_name::{self, TestName};
use crate::analysis::Results;
use crate::event::finding::{self, Clause, Details, NoteKind, RelatedKind};
use crate::model::CallSite;
use crate::report::stacks::{Frame, Stack};
use crate::rules::{self, FindingId, Severity};
use crate::text::Phrase;
use cutrace_wire::message::DeviceAssertion;
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeSet;

#[derive(Serialize)]
#[serde(transparent)]
pub struct Note {
    #[serde(skip)]
    pub kind: NoteKind,
    pub text: String,
}

/// A device assertion, with the block and the thread in which it failed first.
#[derive(Serialize)]
pub struct FailedAssertion {
    #[serde(flatten)]
    pub first: DeviceAssertion,
    failed_threads: u64,
}

/// The position of a finding's run among those that are reported together, and its id in that run.
pub type JobFindingId = (usize, FindingId);

#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: Phrase,
    pub count: u64,
    pub label: Phrase,
    #[serde(flatten)]
    pub place: Place,
    pub related: Vec<Related>,
    pub notes: Vec<Note>,
    pub help: Cow<'static, str>,
    device: Option<DevicePlace>,
    pub assertion: Option<FailedAssertion>,
    pub ranks: BTreeSet<u32>,
    pub(super) tests: Vec<TestName>,
    /// The position in the report of the finding that this one follows from. It is set last, from `cause`.
    pub consequence_of: Option<usize>,
    #[serde(skip)]
    pub(super) id: JobFindingId,
    #[serde(skip)]
    pub(super) cause: Option<JobFindingId>,
    #[serde(skip)]
    pub(super) repeat_of: Option<JobFindingId>,
    #[serde(skip)]
    pub(super) variant: u64,
    /// The kernel that it is about.
    #[serde(skip)]
    pub kernel: Option<String>,
    /// The host and the pid of each process that it happened in.
    #[serde(skip)]
    pub processes: BTreeSet<(String, u32)>,
    /// The module that made the call on the user's behalf, if one did.
    #[serde(skip)]
    pub(super) library: Option<String>,
    /// The leading frames of the notes from other lines that were merged into this one.
    #[serde(skip)]
    pub other_leads: Vec<Frame>,
}

impl Finding {
    /// Adds a note that names the finding's tests. All of those are known only once its repeats have been merged.
    pub(super) fn name_tests(&mut self) {
        self.notes.extend(test_name::settle(&mut self.tests).map(|text| Note { kind: NoteKind::Plain, text }));
    }

    /// `finding` is of the run at position `at`.
    pub(super) fn new(runs: &[Results], at: usize, finding: rules::Finding) -> Self {
        let (run, catalog) = (&runs[at], &runs[at].catalog);
        let (place, test) = (Place::new(run, finding.site), finding.test(catalog));
        let line = |site: CallSite| Stack::of(catalog, site.stack).line_near(place.stack.lead());
        let clause = |it: Clause<CallSite>| it.words + &it.line_of.map(line).unwrap_or_default();
        let notes = finding.notes.into_iter();
        let notes =
            notes.map(|it| Note { kind: it.kind, text: it.clauses.into_iter().map(clause).collect() }).collect();
        let dump = finding.details.dump().cloned().map(DevicePlace::of_dump);
        let (device, assertion) = match finding.details {
            Details::Access(access) => (Some(DevicePlace::of_access(*access)), None),
            Details::Race(race) => (Some(DevicePlace::of_race(*race)), None),
            Details::Fault { assertion: Some(first), failed_threads, .. } => {
                (dump, Some(FailedAssertion { first, failed_threads }))
            }
            _ => (dump, None),
        };
        let related = finding.related.into_iter().filter_map(|finding::Related { kind, label, site }| {
            let run = if let RelatedKind::OtherRun(other) = kind { runs.get(other as usize)? } else { run };
            Some(Related { kind, label, place: Place::new(run, site) })
        });
        let mut related: Vec<_> = device.iter().flat_map(|it| it.as_related(&place)).chain(related).collect();
        related.extend(place.fused_lines());
        related.sort_by_key(|related| matches!(related.kind, RelatedKind::OtherRun(_)));
        let users_module = place.stack.lead().and_then(|frame| frame.module.as_deref());
        let library = catalog.caller(finding.site.stack).map(|it| it.name()).filter(|name| Some(*name) != users_module);
        let processes = finding.processes.iter();
        let own_ranks = processes.clone().filter_map(|id| catalog.rank(*id)).filter(|_| finding.ranks.is_empty());
        Self {
            rule: finding.rule.id,
            severity: finding.severity,
            message: finding.message,
            count: finding.count,
            label: finding.label,
            library: library.map(String::from),
            place,
            related,
            notes,
            help: finding.help,
            device,
            assertion,
            ranks: own_ranks.chain(finding.ranks.iter().copied()).collect(),
            tests: Vec::from_iter(test.map(|test| test.phase.into())),
            consequence_of: None,
            id: (at, finding.id),
            cause: finding.cause.map(|cause| (at, cause)),
            repeat_of: finding.repeat_of.map(|first| (at, first)),
            variant: finding.variant,
            kernel: finding.subject.kernel,
            processes: processes.filter_map(|id| Some((catalog.host.clone(), catalog.process(*id)?.pid))).collect(),
            other_leads: Vec::new(),
        }
    }
}
