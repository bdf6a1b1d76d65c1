//! The recorded calls that a thread has entered, and has not been seen to leave.

use super::call::Call;
use super::plan::Plan;
use crate::arch::unwind_rule::Registers;
use cutrace_wire::record::MAX_DEPTH;

#[derive(Clone, Copy)]
pub struct OpenCall {
    pub plan: &'static Plan,
    pub caller: Registers,
}

/// They are kept apart from the thread's stack, which a jump gives up.
#[derive(Default)]
#[repr(C)]
pub struct OpenCalls {
    depth: usize,
    /// Outermost first. Those from `depth` on are stale.
    calls: [Option<OpenCall>; MAX_DEPTH as usize],
}

impl OpenCalls {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    pub fn innermost(&self) -> Option<&OpenCall> {
        self.calls.get(self.depth.wrapping_sub(1))?.as_ref()
    }

    #[cfg(target_os = "linux")]
    pub fn outermost(&self) -> Option<&OpenCall> {
        self.calls[..self.depth].first()?.as_ref()
    }

    /// False if there is no room.
    #[inline(always)]
    pub fn push(&mut self, call: Call) -> bool {
        let Some(slot) = self.calls.get_mut(self.depth) else { return false };
        *slot = Some(OpenCall { plan: call.plan(), caller: call.caller() });
        self.depth += 1;
        true
    }

    /// Keeps only the outermost `depth` calls.
    #[inline(always)]
    pub fn truncate(&mut self, depth: usize) {
        self.depth = self.depth.min(depth);
    }

    /// Whether `call`, which was entered at `depth`, is still there.
    #[inline(always)]
    pub fn has(&self, call: Call, depth: usize) -> bool {
        depth < self.depth
            && matches!(self.calls.get(depth), Some(Some(open)) if open.caller.stack_pointer == call.caller().stack_pointer)
    }
}
