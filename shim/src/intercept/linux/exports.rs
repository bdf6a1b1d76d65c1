//! Exports every function in the table of calls. One export serves all callers, so each call first looks up its binding.

use super::resolve;
use crate::arch::abi::define_entry_point;
use crate::arch::exports::define_export;
use crate::arch::frame::Frame;
use crate::hook::{self, PendingCall};
use crate::intercept::thunks;
use crate::record::shield::shielded;
use cutrace_wire::api::ApiId;

macro_rules! exports {
    ($($symbol:ident = $id:literal,)*) => {
        $(define_export!($symbol, id: $id, entry: entry_point);)*
    };
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
define_entry_point!(entry_point, pending: PendingCall, begin: begin, end: thunks::end);

#[unsafe(link_section = ".text$hot")]
unsafe extern "C" fn begin(frame: Frame, id: u32, pending: &mut PendingCall) -> usize {
    // SAFETY: the entry point has just made the frame from a call to this export.
    unsafe {
        match resolve::recall(ApiId(id as u16), frame.caller().return_address as usize) {
            Some(binding) => hook::begin(binding, frame, pending),
            None => begin_unresolved(frame, id, pending),
        }
    }
}

#[cold]
unsafe extern "C" fn begin_unresolved(frame: Frame, id: u32, pending: &mut PendingCall) -> usize {
    match shielded(|| resolve::learn(ApiId(id as u16), frame.caller().return_address as usize)).flatten() {
        // SAFETY: as in `begin`.
        Some(binding) => unsafe { hook::begin(binding, frame, pending) },
        // Only a weak reference can reach an export that no library defines.
        None => pending.fail(),
    }
}
