//! A finding's place inside a kernel: its lines, its thread, and what that thread accessed.

use super::place::{Place, Related};
use crate::event::finding::RelatedKind;
use crate::event::{CoreDump, Symbol};
use crate::report::stacks::{Operation, Stack};
use crate::text;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, SourceLine};
use cutrace_wire::race::{Race, RaceAccess, RaceAccessKind};
use serde::Serialize;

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
    pub fn of_dump(CoreDump { path, exception, kernel, block, threads, source, .. }: CoreDump) -> Self {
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

    pub fn of_access(BadAccess { kind, address, size, block, thread, kernel, lines, .. }: BadAccess) -> Self {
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

    pub fn of_race(Race { first, second, address, is_in_shared, kernel, .. }: Race) -> Self {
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

    /// Its lines in the kernel, as related calls of the launch at `launch`.
    pub fn as_related(&self, launch: &Place) -> Vec<Related> {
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
