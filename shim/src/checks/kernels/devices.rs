//! What all contexts share under `--kernels`: the map of memory, the numbers of launches, and the reading of reports.
//!
//! It is behind one lock, so nothing here makes a call that may wait for a device.

use super::device_shadow::LaunchPlan;
use super::layout::{READS, Report, STRAY_SHARED_ACCESS, UNTRACKED_ACCESS, UNWRITTEN_READ, WRITES};
use super::memory_map::MemoryMap;
use super::news::News;
use super::reports::Overrun;
use super::selection::Kernel;
use super::shadows::Shadows;
use super::shared_state::SharedState;
use crate::capture::thread_state::{ThreadState, send};
use crate::cuda::driver::Driver;
use crate::os;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Devices {
    map: MemoryMap,
    launches: u64,
    /// Kernels in graphs whose modules have yet to be patched.
    pub unpatched: Vec<Arc<Kernel>>,
    /// The latest access to unknown memory, since the last successful wait.
    last_untracked: Option<Report>,
    /// Each thread with the device code that it has sent.
    sent_code: FxHashSet<(u32, u64)>,
}

impl Devices {
    pub fn catch_up(&mut self, state: &SharedState) {
        let all = state.backlog().take();
        all.into_iter().for_each(|news| self.map.follow(news));
    }

    pub fn end_context(&mut self, state: &SharedState, context: u64) {
        state.tell(News::ContextEnded(context));
        self.catch_up(state);
        self.unpatched.retain(|kernel| kernel.module.context != context);
    }

    /// Numbers a launch in `context`, whose stream has the changes up to the version `applied`.
    pub fn plan(&mut self, state: &SharedState, context: u64, applied: u64) -> LaunchPlan {
        self.catch_up(state);
        self.launches += 1;
        let changes = self.map.changes(context, applied);
        LaunchPlan { number: self.launches, changes, version: self.map.version, written_until: self.map.written_until }
    }

    /// Sends what kernels have reported. Without a driver, it asks no questions.
    pub fn collect(&mut self, state: &SharedState, shadows: &Shadows, driver: Option<&Driver>) {
        self.catch_up(state);
        let mut has_lost = false;
        for report in shadows.rings().flat_map(|ring| std::iter::from_fn(|| ring.take())) {
            let report = match report {
                Ok(report) => report,
                Err(Overrun) => {
                    has_lost = true;
                    continue;
                }
            };
            // The driver may have used freed addresses for something that it tells nobody of.
            let is_drivers = || {
                !self.map.is_allocated(report.address)
                    && driver.is_some_and(|driver| driver.bytes_from(report.address) > 0)
            };
            match report.problem {
                UNWRITTEN_READ => self.send(state, &report, Problem::Unwritten),
                STRAY_SHARED_ACCESS => self.send(state, &report, Problem::StrayShared),
                _ if self.map.is_foreign(report.address) || is_drivers() => {}
                UNTRACKED_ACCESS => self.last_untracked = Some(report),
                _ => self.send(state, &report, Problem::Stray),
            }
        }
        if has_lost {
            send(Message::BadAccessesLost);
        }
    }

    /// The device has finished its work, or has faulted on a bad address.
    pub fn conclude(&mut self, state: &SharedState, has_faulted: bool) {
        if let Some(report) = self.last_untracked.take().filter(|_| has_faulted) {
            self.send(state, &report, Problem::Unmapped);
        }
    }

    fn send(&mut self, state: &SharedState, report: &Report, problem: Problem) {
        let &Report { launch, pc, address, block, thread, size, flags, .. } = report;
        let (kernel, offset) = state.selection().kernel_at(pc).unzip();
        let code = kernel.as_ref().and_then(|kernel| kernel.module.code.as_deref());
        let code = code.and_then(|code| Some((code.id, code.with_lines.as_ref()?)));
        if let Some((id, cubin)) = code.filter(|(id, _)| self.sent_code.insert((os::thread::id(), *id))) {
            ThreadState::get().with_recorder(false, |recorder| recorder.device_code(id, cubin));
        }
        let kind = match (flags & READS != 0, flags & WRITES != 0) {
            (true, true) => AccessKind::Atomic,
            (false, true) => AccessKind::Write,
            (_, false) => AccessKind::Read,
        };
        send(Message::BadAccess(Box::new(BadAccess {
            launch,
            problem,
            kind,
            address,
            size,
            block,
            thread,
            kernel: kernel.as_ref().map(|kernel| kernel.name.to_string_lossy().into()).unwrap_or_default(),
            offset: offset.unwrap_or(0),
            is_from_library: kernel.as_ref().is_some_and(|kernel| kernel.is_from_library),
            code: code.map_or(0, |(id, _)| id),
            lines: Vec::new(),
        })));
    }
}
