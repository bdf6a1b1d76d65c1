//! The exports that the Python package calls through `ctypes`. Its regions come as NVTX ranges instead.

use crate::capture::thread_state;
use crate::os::connection;
use crate::record::shield::shielded;
use crate::record::{backlog, session};
use cutrace_wire::message::Message;
use cutrace_wire::record::Builder;
use cutrace_wire::test_phase::{PhaseKind, TestPhase};
use std::ffi::{CStr, c_char};

/// Under plain `LD_PRELOAD`, there is no collector before the first CUDA call.
fn collector_name() -> Option<&'static str> {
    session::existing().map(|session| session.connection.socket_name()).or_else(connection::inherited_socket_name)
}

/// A test is no reason to start a collector, so without one the message waits in the backlog.
fn send(message: Message) {
    if collector_name().is_some() {
        thread_state::send(message);
    } else if let Some(record) = Builder::default().message(0, &message) {
        backlog::add(record);
    }
}

/// Copies the name of the collector's socket into `buffer`, and returns its length.
///
/// # Safety
/// `buffer` must have room for `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn cutrace_collector_name(buffer: *mut u8, size: usize) -> usize {
    let name = collector_name().unwrap_or_default();
    let length = name.len().min(size);
    // SAFETY: the caller's promise.
    unsafe { buffer.copy_from(name.as_ptr(), length) };
    length
}

/// `kind` is a position in [`PhaseKind::ALL`], and `allowed` has the ids of rules with commas between them.
///
/// # Safety
/// The three pointers must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn cutrace_begin_test_phase(
    kind: usize,
    test: *const c_char,
    fixture: *const c_char,
    allowed: *const c_char,
) {
    shielded(|| {
        // SAFETY: the caller's promise.
        let [test, fixture, allowed] =
            [test, fixture, allowed].map(|it| unsafe { CStr::from_ptr(it) }.to_string_lossy());
        let allowed = allowed.split_terminator(',').map(String::from).collect();
        let phase = TestPhase { kind: *PhaseKind::ALL.get(kind)?, test: test.into(), fixture: fixture.into(), allowed };
        send(Message::TestPhase(Box::new(phase)));
        session::existing().map(|session| session.control.runs_tests.raise())
    });
}

#[unsafe(no_mangle)]
extern "C" fn cutrace_end_test_phase(has_failed: bool) {
    shielded(|| send(Message::TestPhaseEnded { has_failed }));
}
