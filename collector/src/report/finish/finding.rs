//! One finding as the report holds it, with its stacks resolved.

use crate::analysis::Results;
use crate::event::{CoreDump, Symbol};
use crate::model::CallSite;
use crate::report::stacks::{Frame, Operation, Stack};
use crate::rules::{self, FailedAssertion, FaultDetails, Severity};
use crate::text;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, SourceLine};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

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
        let kind = match kind {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic",
        };
        let (stack, access) =
            (Stack::on_device(lines.into_iter().map(symbol).collect()), Some(Access { kind, address, size }));
        Self { exception: None, kernel, block: Some(block), threads: Some([thread; 2]), stack, dump: None, access }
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
    pub label: String,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub count: u64,
    pub label: String,
    #[serde(flatten)]
    pub place: Place,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub help: Cow<'static, str>,
    device: Option<DevicePlace>,
    pub assertion: Option<FailedAssertion>,
    /// The related calls and the notes that the terminal leaves out.
    #[serde(skip)]
    pub unlikely_related: Range<usize>,
    #[serde(skip)]
    pub unlikely_notes: Range<usize>,
    /// The host and the pid of each process that it happened in, and the ranks of those that have one.
    #[serde(skip)]
    pub processes: BTreeSet<(String, u32)>,
    pub ranks: BTreeSet<u32>,
    /// The position in the report of the finding that this one follows from.
    pub consequence_of: Option<usize>,
    /// The module that made the call on the user's behalf, if one did.
    #[serde(skip)]
    pub library: Option<String>,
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

    /// `label`, with the context after it.
    pub fn labelled(&self, label: &str) -> String {
        match self.context() {
            Some(context) if label.is_empty() => context,
            Some(context) => format!("{label} ({context})"),
            None => label.into(),
        }
    }
}

impl Finding {
    /// `run` is the one of `runs` that has it.
    pub fn new(run: &Results, runs: &[Results], finding: &rules::Finding) -> Self {
        let catalog = &run.catalog;
        let rules::Finding {
            rule,
            severity,
            message,
            site,
            label,
            related,
            related_in_other_runs,
            help,
            ranks,
            mut notes,
            chains,
            dump,
            fault,
            kernel_access,
            count,
            processes,
            ..
        } = finding.clone();
        let FaultDetails { assertion, unlikely_related, unlikely_chains } = *fault.unwrap_or_default();
        let place = Place::new(run, site);
        let line = |site: CallSite| Stack::of(catalog, site.stack).line_near(place.stack.lead());
        let hop = |hop: &rules::Hop| format!("{}{}{}", hop.before, hop.site.map(line).unwrap_or_default(), hop.after);
        notes.splice(0..0, chains.iter().map(|chain| chain.iter().map(hop).collect::<Vec<_>>().join(" -> ")));
        let device = dump.map(|dump| DevicePlace::of_dump(*dump));
        let device = device.or(kernel_access.map(|access| DevicePlace::of_access(*access)));
        let on_device = device.iter().filter(|device| device.stack.lead().is_some()).map(|device| Related {
            label: match device {
                DevicePlace { access: Some(_), .. } => "the access is here",
                DevicePlace { exception: Some(_), .. } => "the device faulted here",
                _ => "the kernel is running here",
            }
            .into(),
            place: Place {
                call: "device code",
                stack: device.stack.clone(),
                operation: Operation::default(),
                nvtx_range: None,
                ..place
            },
        });
        let related = related.into_iter().map(|(label, site)| Related { label, place: Place::new(run, site) });
        let shift = on_device.clone().count();
        let elsewhere = related_in_other_runs
            .into_iter()
            .filter_map(|(label, at)| Some(Related { label, place: Place::new(runs.get(at.run)?, at.site) }));
        let related = on_device.chain(related).chain(elsewhere).collect();
        let users_module = place.stack.lead().and_then(|frame| frame.module.as_deref());
        let library = catalog.caller(site.stack).map(|module| module.name()).filter(|name| Some(*name) != users_module);
        Self {
            consequence_of: None,
            library: library.map(String::from),
            other_leads: Vec::new(),
            rule: rule.id,
            severity,
            message,
            count,
            label,
            place,
            related,
            notes,
            help,
            device,
            assertion,
            unlikely_related: unlikely_related.start + shift..unlikely_related.end + shift,
            unlikely_notes: unlikely_chains,
            ranks: processes
                .iter()
                .filter_map(|id| catalog.rank(*id))
                .filter(|_| finding.ranks.is_empty())
                .chain(ranks)
                .collect(),
            processes: processes
                .iter()
                .filter_map(|id| Some((catalog.host.clone(), catalog.process(*id)?.pid)))
                .collect(),
        }
    }
}
