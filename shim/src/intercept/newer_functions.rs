//! Watches the driver functions that are newer than the table of calls.
//!
//! A runtime obtains every function that it knows at start-up, and calls few of them. So the program gets a thunk in
//! place of each, which tells the collector about the first call and otherwise only passes it on.

use crate::arch::forwarder::define_forwarder;
use crate::arch::thunks::{THUNK_BYTES, define_thunks};
use crate::capture::thread_state::send;
use crate::record::shield::shielded;
use cutrace_wire::message::Message;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

const MAX_WATCHED: usize = 512;

struct Watched {
    name: String,
    target: usize,
    was_called: AtomicBool,
}

// Each entry is set once, by the thread that took its number, so nobody waits for one.
static WATCHED: [OnceLock<Watched>; MAX_WATCHED] = [const { OnceLock::new() }; _];
static USED: AtomicUsize = AtomicUsize::new(0);

define_thunks!(thunks, count: MAX_WATCHED, entry: forwarder);
define_forwarder!(forwarder, find: note_call);

/// Whether a name that the table lacks may be that of a newer driver function.
#[cfg(target_os = "linux")]
pub fn is_unknown_driver_name(name: &str) -> bool {
    use cutrace_wire::untraced;
    name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_uppercase()))
        && !untraced::is_left_out(name)
        && !untraced::is_first_version(name)
}

/// Returns the address to give the program for the function `name`, which is at `target`.
pub fn watch(name: &str, target: usize) -> usize {
    let thunk = |number: usize| thunks as *const () as usize + THUNK_BYTES * number;
    if let Some(number) = WATCHED.iter().position(|entry| entry.get().is_some_and(|known| known.target == target)) {
        return thunk(number);
    }
    let number = USED.fetch_add(1, Relaxed);
    let Some(entry) = WATCHED.get(number) else {
        // Nothing would tell of a call.
        send(Message::NewerFunctionCalled(name.into()));
        return target;
    };
    entry.get_or_init(|| Watched { name: name.into(), target, was_called: AtomicBool::new(false) });
    // The program may hand the thunk's address to another thread with a plain store.
    fence(Release);
    send(Message::NewerFunctionObtained(name.into()));
    thunk(number)
}

extern "C" fn note_call(number: u32) -> usize {
    let function = WATCHED[number as usize].get().expect("a thunk is handed out only once its entry is set");
    if !function.was_called.load(Relaxed) && !function.was_called.swap(true, Relaxed) {
        shielded(|| send(Message::NewerFunctionCalled(function.name.clone())));
    }
    function.target
}
