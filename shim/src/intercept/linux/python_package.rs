//! The exports that the Python package calls through `ctypes`. Its regions come as NVTX ranges instead.

use crate::capture::thread_state;
use crate::os::connection;
use crate::record::session;
use crate::record::shield::shielded;
use cutrace_wire::message::Message;
use cutrace_wire::test_phase::{PhaseKind, TestPhase};
use std::ffi::{CStr, c_char};

/// Copies the name of the collector's socket into `buffer`, and returns its length. That is 0 under plain `LD_PRELOAD`
/// before the first call, when there is no collector yet.
///
/// # Safety
/// `buffer` must have room for `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn cutrace_collector_name(buffer: *mut u8, size: usize) -> usize {
    let own = session::existing().map(|session| session.connection.socket_name());
    let name = own.or_else(connection::inherited_socket_name).unwrap_or_default();
    let length = name.len().min(size);
    // SAFETY: the caller's promise.
    unsafe { buffer.copy_from(name.as_ptr(), length) };
    length
}

/// `allowed` is a list with commas.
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
        thread_state::send(Message::TestPhase(Box::new(phase)));
        session::existing().map(|session| session.control.runs_tests.raise())
    });
}

#[unsafe(no_mangle)]
extern "C" fn cutrace_end_test_phase(has_failed: bool) {
    shielded(|| thread_state::send(Message::TestPhaseEnded { has_failed }));
}
