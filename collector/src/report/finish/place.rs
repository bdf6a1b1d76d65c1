//! A call as a report shows it: its thread, its time, its operator and its resolved stack.

use crate::analysis::Results;
use crate::event::finding::RelatedKind;
use crate::model::CallSite;
use crate::report::stacks::{Operation, Sources, Stack};
use crate::text::Phrase;
use serde::Serialize;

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

impl Place {
    pub fn new(Results { catalog, ranges, .. }: &Results, site: CallSite) -> Self {
        let (pid, tid) = catalog.pid_and_tid(site.thread);
        let stack = Stack::of(catalog, site.stack);
        let operation = Operation::with_source_nodes(&stack, &mut Sources::default());
        let nvtx_range = ranges.path(site.range).map(String::from);
        Self { call: site.api.name, pid, tid, time_ns: site.time, operation, nvtx_range, stack }
    }

    /// `in aten::add, NVTX range "step > forward"`, or as much of that as is known.
    pub fn context(&self) -> Option<String> {
        const LONGEST_RANGE: usize = 80;
        let range = self.nvtx_range.as_ref().map(|path| match path.char_indices().nth_back(LONGEST_RANGE) {
            Some((cut @ 1.., _)) => format!("NVTX range \"...{}\"", &path[cut..]),
            _ => format!("NVTX range \"{path}\""),
        });
        let parts: Vec<_> = self.operation.describe().into_iter().chain(range).collect();
        (!parts.is_empty()).then(|| format!("in {}", parts.join(", ")))
    }

    /// The other lines that a compiler has fused into its kernel, as related calls.
    pub(super) fn fused_lines(&self) -> impl Iterator<Item = Related> {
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
