//! Tells the collector of the bad accesses that the patch has reported.

use super::change_log::ChangeLog;
use super::layout::{
    LAST_SURVEY_PLACE, MISALIGNED_ACCESS, MISALIGNED_SHARED_ACCESS, READS, REPORTS, Report, STRAY_SHARED_ACCESS,
    STRAY_UNLESS_FILLED, UNTRACKED_ACCESS, UNWRITTEN_IN_PRODUCT, UNWRITTEN_IN_RESULT, UNWRITTEN_IN_TILE,
    UNWRITTEN_READ, WRITES,
};
use super::tensor_maps::TensorMaps;
use crate::capture::platform;
use crate::checks::device::ring::Rings;
use crate::checks::instrument::{self, code::Copies};
use crate::checks::memory::LiveMemory;
use crate::checks::messages::send;
use crate::cuda::driver::Driver;
use crate::os::{self, sync::lock};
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
    pub fn collect(&self, memory: &LiveMemory<ChangeLog>, maps: &Mutex<TensorMaps>, driver: Option<&Driver>) {
        let (mut last_untracked, map) = (lock(&self.last_untracked), memory.map());
        let has_lost = self.rings.drain(|report| {
            // The driver may have used freed addresses for something that it tells nobody of.
            let is_drivers = || {
                !map.is_allocated(report.address) && driver.is_some_and(|driver| driver.bytes_from(report.address) > 0)
            };
            // The host may have got them too, and such a device can use its memory.
            let is_hosts = || {
                platform::shares_page_tables()
                    && !map.is_allocated(report.address)
                    && os::is_readable(report.address & !7)
            };
            // No patch has seen the tiles that this very launch stored.
            let may_be_stored = || {
                instrument::kernel_at(report.pc).is_some_and(|(kernel, _)| kernel.may_store_tiles())
                    && lock(maps).cover(report.address)
            };
            match report.problem {
                UNWRITTEN_READ if may_be_stored() => send_access(&report, Problem::UnwrittenInTile),
                UNWRITTEN_READ => send_access(&report, Problem::Unwritten),
                UNWRITTEN_IN_TILE => send_access(&report, Problem::UnwrittenInTile),
                UNWRITTEN_IN_RESULT => send_access(&report, Problem::UnwrittenInResult),
                UNWRITTEN_IN_PRODUCT if is_at(Copies::SUMS_OF_ROWS, report.pc) => {
                    send_access(&report, Problem::UnwrittenInProduct)
                }
                // The row gives one column of the product, which the kernel may mask.
                UNWRITTEN_IN_PRODUCT => {}
                MISALIGNED_ACCESS => send_access(&report, Problem::Misaligned),
                MISALIGNED_SHARED_ACCESS => send_access(&report, Problem::MisalignedShared),
                STRAY_SHARED_ACCESS => send_access(&report, Problem::StrayShared),
                _ if map.is_foreign(report.address) || is_drivers() || is_hosts() => {}
                STRAY_UNLESS_FILLED if !is_at(Copies::UNFILLED, report.pc) => {
                    send_access(&report, Problem::StrayUnlessFilled)
                }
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

fn is_at(kind: Copies, pc: u64) -> bool {
    let Some((kernel, offset)) = instrument::kernel_at(pc) else { return false };
    kernel.module.code.as_ref().is_some_and(|code| code.is_at(kind, kernel.name.to_bytes(), offset))
}

fn send_access(report: &Report, problem: Problem) {
    let &Report { launch, pc, address, block, thread, size, flags, .. } = report;
    let (kernel, offset) = instrument::kernel_at(pc).unzip();
    let code = kernel.as_ref().and_then(|kernel| kernel.module.code.as_ref()?.send_lines());
    let kind = match (flags & READS != 0, flags & WRITES != 0) {
        _ if pc <= LAST_SURVEY_PLACE => AccessKind::TensorMap,
        (true, true) => AccessKind::Atomic,
        (false, true) => AccessKind::Write,
        (true, false) => AccessKind::Read,
        (false, false) => AccessKind::TensorMap,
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
