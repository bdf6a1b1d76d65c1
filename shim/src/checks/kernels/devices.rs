//! The work of `--kernels` that calls the driver: each context's shadow, patching, and reading the reports.

use super::device_shadow::{DeviceShadow, NO_HOST_MEMORY};
use super::layout::{READS, Report, STRAY_SHARED_ACCESS, UNTRACKED_ACCESS, UNWRITTEN_READ, WRITES};
use super::memory_map::MemoryMap;
use super::news::News;
use super::reports::{Overrun, ReportRing};
use super::selection::{Kernel, Module};
use super::shared_state::SharedState;
use crate::capture::thread_state::{ThreadState, send};
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult};
use crate::os;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const MAX_CONTEXTS: usize = 64;

/// The ring of each context that has had a checked launch. Any thread can look for news in them without a lock.
pub struct Rings([OnceLock<ReportRing>; MAX_CONTEXTS]);

impl Rings {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_CONTEXTS])
    }

    fn all(&self) -> impl Iterator<Item = &ReportRing> {
        self.0.iter().map_while(OnceLock::get)
    }

    #[inline]
    pub fn have_news(&self) -> bool {
        self.all().any(ReportRing::has_news)
    }
}

#[derive(Default)]
pub struct Devices {
    map: MemoryMap,
    /// By context. Each has the index of its ring. Setting one up is tried once.
    shadows: FxHashMap<u64, CallResult<(DeviceShadow, usize)>>,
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

    pub fn has_shadow(&self, context: u64) -> bool {
        self.shadows.contains_key(&context)
    }

    pub fn existing_shadow(&mut self, context: u64) -> Option<&mut DeviceShadow> {
        Some(&mut self.shadows.get_mut(&context)?.as_mut().ok()?.0)
    }

    /// `context` must be the current one.
    pub fn set_up(&mut self, state: &SharedState, driver: &Driver, rings: &'static Rings, context: u64) -> CallResult {
        if !self.has_shadow(context) {
            let is_free = |at: &usize| self.shadows.values().flatten().all(|(_, used)| used != at);
            let too_many = CallError { function: "cuMemHostRegister", status: Status::OUT_OF_RESOURCES };
            let at = (0..MAX_CONTEXTS).find(is_free).ok_or(too_many)?;
            if rings.0[at].get().is_none() {
                let _ = rings.0[at].set(ReportRing::new().ok_or(NO_HOST_MEMORY)?);
            }
            let ring = rings.0[at].get().ok_or(NO_HOST_MEMORY)?;
            ring.restart();
            let shadow = DeviceShadow::new(&driver.device_api, &state.sanitizer, context, ring);
            self.shadows.insert(context, shadow.map(|shadow| (shadow, at)));
        }
        self.shadows[&context].as_ref().map(drop).map_err(|error| *error)
    }

    pub fn end_context(&mut self, state: &SharedState, context: u64) {
        state.tell(News::ContextEnded(context));
        self.catch_up(state);
        self.shadows.remove(&context);
        self.unpatched.retain(|kernel| kernel.module.context != context);
    }

    /// Its context must be set up. A module that has refused is not asked again.
    pub fn patch(&mut self, state: &SharedState, kernel: &Arc<Kernel>) -> CallResult {
        let Module { handle, is_patched, was_refused, .. } = &*kernel.module;
        if was_refused.load(Relaxed) {
            return Err(CallError { function: "sanitizerPatchModule", status: Status::NOT_SUPPORTED });
        }
        if !is_patched.load(Relaxed) {
            state.sanitizer.patch(*handle, kernel.accesses).inspect_err(|_| was_refused.store(true, Relaxed))?;
            is_patched.store(true, Relaxed);
            state.past_sample.clear();
        }
        let (mut start, mut size) = (0, 0);
        if !kernel.is_located.swap(true, Relaxed)
            // SAFETY: the name ends with a 0.
            && unsafe { state.sanitizer.get_code(*handle, kernel.name.as_ptr(), &mut start, &mut size) }.is_ok()
        {
            state.selection().locate(kernel, start..start.saturating_add(size));
        }
        Ok(())
    }

    /// Returns the launch's number, and what the patch needs in it.
    pub fn prepare(
        &mut self,
        state: &SharedState,
        driver: &Driver,
        (context, stream): (u64, u64),
        shared_end: u64,
    ) -> CallResult<(u64, u64)> {
        self.catch_up(state);
        self.launches += 1;
        let (shadow, _) = self.shadows.get_mut(&context).ok_or(NO_HOST_MEMORY)?.as_mut().map_err(|error| *error)?;
        let data = shadow.prepare(&driver.device_api, stream, &mut self.map, (self.launches, shared_end))?;
        Ok((self.launches, data))
    }

    /// Sends what kernels have reported. Without a driver, it asks no questions.
    pub fn collect(&mut self, state: &SharedState, rings: &Rings, driver: Option<&Driver>) {
        self.catch_up(state);
        let mut has_lost = false;
        for report in rings.all().flat_map(|ring| std::iter::from_fn(|| ring.take())) {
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
