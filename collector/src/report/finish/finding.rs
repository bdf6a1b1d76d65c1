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
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// Where on the device a fault or a bad access happened.
#[derive(Serialize)]
pub struct DevicePlace {
    exception: Option<String>,
    kernel: Option<String>,
    block: Option<[u32; 3]>,
    threads: Option<[[u32; 3]; 2]>,
    stack: Stack,
    dump: Option<String>,
    access: Option<Access>,
}

#[derive(Serialize)]
struct Access {
    kind: &'static str,
    address: u64,
    size: u32,
}

impl DevicePlace {
    fn of_dump(CoreDump { path, exception, kernel, block, threads, source, .. }: CoreDump) -> Self {
        let kernel = kernel.as_deref().map(text::demangle);
        Self { exception, kernel, block, threads, stack: Stack::on_device(source), dump: Some(path), access: None }
    }

    fn of_access(BadAccess { kind, address, size, block, thread, kernel, lines, .. }: BadAccess) -> Self {
        let kernel = (!kernel.is_empty()).then(|| text::demangle(&kernel));
        let symbol = |SourceLine { file, line }| Symbol { function: None, file: Some(file), line: Some(line) };
        let is_by_thread = kind != AccessKind::TensorMap;
        let (block, threads) = is_by_thread.then_some((block, [thread; 2])).unzip();
        let kind = match kind {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic",
            AccessKind::TensorMap => "tensor-map",
        };
        let (stack, access) =
            (Stack::on_device(lines.into_iter().map(symbol).collect()), Some(Access { kind, address, size }));
        Self { exception: None, kernel, block, threads, stack, dump: None, access }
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
    /// Its line in the kernel, as a related call of the launch at `launch`.
    fn as_related(&self, launch: &Place) -> Option<Related> {
        self.stack.lead()?;
        let label = match self {
            Self { access: Some(_), .. } => "the access is here",
            Self { exception: Some(_), .. } => "the device faulted here",
            _ => "the kernel is running here",
        };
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
            Details::Fault { assertion: Some(first), failed_threads, .. } => {
                (dump, Some(FailedAssertion { first, failed_threads }))
            }
            _ => (dump, None),
        };
        let related = finding.related.into_iter().filter_map(|finding::Related { kind, label, site }| {
            let run = if let RelatedKind::OtherRun(other) = kind { runs.get(other as usize)? } else { run };
            Some(Related { kind, label, place: Place::new(run, site) })
        });
        let mut related: Vec<_> = device.iter().filter_map(|it| it.as_related(&place)).chain(related).collect();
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
