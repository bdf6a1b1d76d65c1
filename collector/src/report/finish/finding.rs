//! One finding as the report holds it, with its stacks resolved. Serialized, it is what the JSON has.

use super::test_name::{self, TestName};
use crate::analysis::Results;
use crate::event::finding::{self, Clause, Details, NoteKind, RelatedKind};
use crate::event::{CoreDump, Symbol};
use crate::model::CallSite;
use crate::report::stacks::{Frame, Operation, Stack};
use crate::rules::{self, FindingId, Severity};
use crate::text::{self, Phrase};
use cutrace_wire::kernel_check::{AccessKind, BadAccess, SourceLine};
use cutrace_wire::message::DeviceAssertion;
use cutrace_wire::race::{Race, RaceAccess, RaceAccessKind};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// Where on the device a fault, a bad access or the second access of a race happened.
#[derive(Serialize)]
pub struct DevicePlace {
    exception: Option<String>,
    kernel: Option<String>,
    block: Option<[u32; 3]>,
    threads: Option<[[u32; 3]; 2]>,
    stack: Stack,
    dump: Option<String>,
    access: Option<Access>,
    /// The first access of a race.
    #[serde(skip_serializing_if = "Option::is_none")]
    races_with: Option<Box<DevicePlace>>,
}

#[derive(Serialize)]
struct Access {
    kind: &'static str,
    address: u64,
    /// A race has no size, and may be in shared memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<&'static str>,
}

impl DevicePlace {
    fn of_dump(CoreDump { path, exception, kernel, block, threads, source, .. }: CoreDump) -> Self {
        let kernel = kernel.as_deref().map(text::demangle);
        Self {
            exception,
            kernel,
            block,
            threads,
            stack: Stack::on_device(source),
            dump: Some(path),
            access: None,
            races_with: None,
        }
    }

    fn of_access(BadAccess { kind, address, size, block, thread, kernel, lines, .. }: BadAccess) -> Self {
        let is_by_thread = kind != AccessKind::TensorMap;
        let kind = match kind {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic",
            AccessKind::TensorMap => "tensor-map",
        };
        let place =
            Self::of_thread(&kernel, block, thread, lines, Access { kind, address, size: Some(size), memory: None });
        if is_by_thread { place } else { Self { block: None, threads: None, ..place } }
    }

    fn of_race(Race { first, second, address, is_in_shared, kernel, .. }: Race) -> Self {
        let [first, second] = [first, second].map(|RaceAccess { kind, block, thread, lines, .. }| {
            let kind = match kind {
                RaceAccessKind::Read => "read",
                RaceAccessKind::Write => "write",
                RaceAccessKind::Atomic => "atomic",
                RaceAccessKind::Copy => "copy",
            };
            let memory = Some(if is_in_shared { "shared" } else { "global" });
            Self::of_thread(&kernel, block, thread, lines, Access { kind, address, size: None, memory })
        });
        Self { races_with: Some(Box::new(first)), ..second }
    }

    fn of_thread(kernel: &str, block: [u32; 3], thread: [u32; 3], lines: Vec<SourceLine>, access: Access) -> Self {
        let symbol = |SourceLine { file, line }| Symbol { function: None, file: Some(file), line: Some(line) };
        Self {
            exception: None,
            kernel: (!kernel.is_empty()).then(|| text::demangle(kernel)),
            block: Some(block),
            threads: Some([thread; 2]),
            stack: Stack::on_device(lines.into_iter().map(symbol).collect()),
            dump: None,
            access: Some(access),
            races_with: None,
        }
    }
}

#[derive(Serialize)]
pub struct Place {
    pub call: &'static str,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    #[serde(flatten)]
    pub operation: Operation,
    pub nvtx_range: Option<String>,
    pub stack: Stack,
}

#[derive(Serialize)]
pub struct Related {
    #[serde(skip)]
    pub kind: RelatedKind,
    pub label: Phrase,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Note {
    #[serde(skip)]
    pub kind: NoteKind,
    pub text: String,
}

/// With the block and the thread of its first failure.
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

impl Place {
    pub fn new(Results { catalog, ranges, .. }: &Results, site: CallSite) -> Self {
        let (pid, tid) = catalog.pid_and_tid(site.thread);
        let stack = Stack::of(catalog, site.stack);
        let (operation, nvtx_range) = (Operation::of(&stack), ranges.path(site.range).map(String::from));
        Self { call: site.api.name, pid, tid, time_ns: site.time, operation, nvtx_range, stack }
    }

    /// `in aten::add, NVTX range "step > forward"`, or as much of that as is known.
    pub fn context(&self) -> Option<String> {
        const LONGEST_RANGE: usize = 80;
        let range = self.nvtx_range.as_ref().map(|path| match path.char_indices().nth_back(LONGEST_RANGE) {
            Some((cut, _)) => format!("NVTX range \"...{}\"", &path[cut..]),
            None => format!("NVTX range \"{path}\""),
        });
        let parts: Vec<_> = self.operation.describe().into_iter().chain(range).collect();
        (!parts.is_empty()).then(|| format!("in {}", parts.join(", ")))
    }

    /// The other lines that a compiler has fused into its kernel, as related calls.
    fn fused_lines(&self) -> impl Iterator<Item = Related> {
        self.stack.fused_lines().into_iter().map(|(stack, operations)| {
            let label = format!("the same kernel also computes {} from here", operations.join(", "));
            let place =
                Self { call: "fused operations", stack, operation: Operation::default(), nvtx_range: None, ..*self };
            Related { kind: RelatedKind::Plain, label: label.into(), place }
        })
    }

    /// `label`, with the context after it.
    pub fn labelled(&self, label: &str) -> String {
        match self.context() {
            Some(context) if label.is_empty() => context,
            Some(context) => format!("{label} ({context})"),
            None => label.into(),
        }
    }
}

impl DevicePlace {
    /// Its lines in the kernel, as related calls of the launch at `launch`.
    fn as_related(&self, launch: &Place) -> Vec<Related> {
        let line = |place: &Self| place.stack.lead().map(|frame| (frame.file.clone(), frame.line));
        let label = |place: &Self| match &place.access {
            Some(Access { memory: None, .. }) => "the access is here",
            Some(Access { kind: "read", .. }) => "read here",
            Some(Access { kind: "write", .. }) => "written here",
            Some(Access { kind: "copy", .. }) => "the copy starts here",
            Some(_) => "updated atomically here",
            None if place.exception.is_some() => "the device faulted here",
            None => "the kernel is running here",
        };
        match self.races_with.as_deref() {
            Some(first) if line(first) == line(self) => Vec::from_iter(self.labelled("both accesses are here", launch)),
            first => first.into_iter().chain([self]).filter_map(|it| it.labelled(label(it), launch)).collect(),
        }
    }

    fn labelled(&self, label: &'static str, launch: &Place) -> Option<Related> {
        self.stack.lead()?;
        let (stack, operation) = (self.stack.clone(), Operation::default());
        let place = Place { call: "device code", stack, operation, nvtx_range: None, ..*launch };
        Some(Related { kind: RelatedKind::Plain, label: label.into(), place })
    }
}

impl Finding {
    /// It comes after the repeats have been merged.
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
