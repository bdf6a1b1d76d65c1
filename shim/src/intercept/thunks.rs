//! Hooks that have an address of their own, for a patch to jump to or for `dlsym` and `cuGetProcAddress` to hand out.
//!
//! There is a thunk for each slot in the table of bindings. They are assembled ahead of time, so making a hook writes no
//! code.

use super::newer_functions;
use crate::arch::abi::define_entry_point;
use crate::arch::frame::Frame;
use crate::arch::thunks::{THUNK_BYTES, define_thunks};
use crate::capture::binding::{self, SLOTS, Slot};
use crate::capture::call::Call;
use crate::checks;
use crate::hook::{self, PendingCall};
use crate::record::session;
use crate::record::shield::shielded;
use cutrace_wire::api::Effect;
use cutrace_wire::untraced::{self, NEWEST_CUDA};
use std::ffi::{CStr, c_char};

define_thunks!(thunks, count: SLOTS, entry: entry_point);
define_entry_point!(entry_point, pending: PendingCall, begin: begin, end: end);

pub fn address(slot: Slot) -> usize {
    thunks as *const () as usize + THUNK_BYTES * usize::from(slot.0)
}

#[unsafe(link_section = ".text$hot")]
unsafe extern "C" fn begin(frame: Frame, slot: u32, pending: &mut PendingCall) -> usize {
    match Slot(slot as u16).binding() {
        // SAFETY: the entry point has just made the frame from a call to this slot's thunk.
        Some(binding) => unsafe { hook::begin(binding, frame, pending) },
        None => pending.fail(),
    }
}

/// # Safety
/// Only an entry point may call this, with the result of the function that [`hook::begin`] gave it.
#[unsafe(link_section = ".text$hot")]
pub unsafe extern "C" fn end(pending: &PendingCall, result: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { if hook::try_end_query(pending, result) { result } else { end_in_full(pending, result) } }
}

/// It has C's convention, which cannot unwind, so that [`end`] jumps here and needs no frame.
#[inline(never)]
#[unsafe(link_section = ".text$hot")]
unsafe extern "C" fn end_in_full(pending: &PendingCall, result: u64) -> u64 {
    // SAFETY: as in `end`. The closure gets a lookup that has succeeded.
    unsafe { hook::end(pending, result, |lookup| substitute_found_address(lookup)) }
}

/// Replaces the address that `cuGetProcAddress` found with a hook. The address says which function it is: the name,
/// version and flags that were asked for do not.
///
/// # Safety
/// `lookup` must be such a call, and must have succeeded.
#[inline(never)]
unsafe fn substitute_found_address(lookup: Call) {
    // SAFETY: the driver has just stored an address through this argument.
    let Some(found) = (unsafe { (lookup.argument(1) as *mut usize).as_mut() }) else { return };
    let Some(driver) = lookup.driver().filter(|_| *found != 0) else { return };
    let Some(api) = driver.export_at(*found) else {
        // On Windows, a known function has been patched where it is.
        let is_patched = || binding::all().any(|(_, binding)| binding.origin == *found);
        // A function is given only to a program that asks for the release that added it, or a later one.
        if lookup.argument(2) as u32 > NEWEST_CUDA && !is_patched() {
            // SAFETY: the driver has just read this argument as a C string.
            let name = unsafe { CStr::from_ptr(lookup.argument(0) as *const c_char) };
            if let Ok(name) = name.to_str()
                && !untraced::is_left_out(name)
            {
                *found = shielded(|| newer_functions::watch(name, *found)).unwrap_or(*found);
            }
        }
        return;
    };
    // Nine in ten of a framework's driver calls are such queries.
    let is_wanted = !api.query
        || api.effect == Effect::Lookup
        || session::existing().is_some_and(|session| session.settings.all_calls)
        || checks::active().is_some_and(|checks| checks.amends(api));
    if is_wanted && let Some(Some(slot)) = shielded(|| binding::bind(api, *found, || lookup.driver())) {
        *found = address(slot);
    }
}
