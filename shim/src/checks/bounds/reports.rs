//! Tells the collector of the bad accesses that the patch has reported.

use super::change_log::ChangeLog;
use super::layout::{READS, REPORTS, Report, STRAY_SHARED_ACCESS, UNTRACKED_ACCESS, UNWRITTEN_READ, WRITES};
use crate::checks::device::ring::Rings;
use crate::checks::instrument;
use crate::checks::memory::LiveMemory;
use crate::checks::messages::send;
use crate::cuda::driver::Driver;
use crate::os::sync::lock;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;
use std::sync::Mutex;

#[derive(Default)]
pub struct Reports {
    pub rings: Rings<Report, REPORTS>,
    /// The latest access to unknown memory, since the last successful wait.
    last_untracked: Mutex<Option<Report>>,
}

impl Reports {
    /// Sends what kernels have reported. Without a driver, it asks no questions.
    pub fn collect(&self, memory: &LiveMemory<ChangeLog>, driver: Option<&Driver>) {
        let (mut last_untracked, map) = (lock(&self.last_untracked), memory.map());
        let has_lost = self.rings.drain(|report| {
            // The driver may have used freed addresses for something that it tells nobody of.
            let is_drivers = || {
                !map.is_allocated(report.address) && driver.is_some_and(|driver| driver.bytes_from(report.address) > 0)
            };
            match report.problem {
                UNWRITTEN_READ => send_access(&report, Problem::Unwritten),
                STRAY_SHARED_ACCESS => send_access(&report, Problem::StrayShared),
                _ if map.is_foreign(report.address) || is_drivers() => {}
                UNTRACKED_ACCESS => *last_untracked = Some(report),
                _ => send_access(&report, Problem::Stray),
            }
        });
        if has_lost {
            send(Message::BadAccessesLost);
        }
    }

    /// The device has finished its work, or has faulted on a bad address.
    pub fn conclude(&self, has_faulted: bool) {
        if let Some(report) = lock(&self.last_untracked).take().filter(|_| has_faulted) {
            send_access(&report, Problem::Unmapped);
        }
    }
}

fn send_access(report: &Report, problem: Problem) {
    let &Report { launch, pc, address, block, thread, size, flags, .. } = report;
    let (kernel, offset) = instrument::kernel_at(pc).unzip();
    let code = kernel.as_ref().and_then(|kernel| kernel.module.code.as_ref()?.send_lines());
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
        code: code.unwrap_or(0),
        lines: Vec::new(),
    })));
}
