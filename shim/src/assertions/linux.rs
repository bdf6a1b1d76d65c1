//! Hears the failed assertions that Linux's driver prints.
//!
//! The driver prints each in pieces, through `vfprintf`, on a thread of its own. Only the driver's own import of that
//! function is replaced, so no other caller is affected.

use super::parse::{LINE_END, parse};
use crate::arch::va_list::VaList;
use crate::capture::thread_state;
use crate::os::modules;
use crate::record::session;
use crate::record::shield::shielded;
use cutrace_wire::message::{DeviceAssertion, Message};
use cutrace_wire::record::MAX_TEXT_BYTES;
use libc::{FILE, c_char, c_int};
use std::cell::RefCell;
use std::sync::atomic::Ordering::Release;

/// Thousands of a kernel's threads may fail. All are counted, and at most this many different assertions are recorded.
const MAX_RECORDED: usize = 8;
/// A longer piece, such as the name of a deeply nested template, is cut off.
const MAX_PIECE_BYTES: usize = 2048;

unsafe extern "C" {
    static stderr: *mut FILE;
    fn vsnprintf(buffer: *mut u8, size: usize, format: *const c_char, values: *mut VaList) -> c_int;
}

// A thread can be cancelled inside it.
unsafe extern "C-unwind" {
    fn vfprintf(file: *mut FILE, format: *const c_char, values: *mut VaList) -> c_int;
}

#[derive(Default)]
struct Printed {
    line: Vec<u8>,
    recorded: Vec<DeviceAssertion>,
}

thread_local! {
    static PRINTED: RefCell<Printed> = RefCell::default();
}

/// Called whenever the driver has been initialized.
pub fn listen() {
    modules::with_all(|all| {
        let driver = all.iter().find(|module| module.is_called(c"libcuda.so.1"))?;
        let wrapper = print as *const () as usize;
        // SAFETY: the slot holds a function pointer, and `print` has that function's signature.
        let wrap = |slot| unsafe { *(slot as *const usize) == wrapper || driver.replace_slot(slot, wrapper) };
        Some(driver.import_slots("vfprintf").into_iter().all(wrap))
    });
}

unsafe extern "C-unwind" fn print(file: *mut FILE, format: *const c_char, values: *mut VaList) -> c_int {
    // SAFETY: these are the driver's own arguments to that function.
    unsafe {
        if file == stderr {
            take_piece(format, *values);
        }
        vfprintf(file, format, values)
    }
}

/// # Safety
/// `values` must be what `format` asks for.
#[inline(never)]
unsafe fn take_piece(format: *const c_char, mut values: VaList) {
    shielded(|| {
        let mut piece = vec![0; MAX_PIECE_BYTES + 1];
        // SAFETY: the caller's promise, and the buffer has that size.
        let length = unsafe { vsnprintf(piece.as_mut_ptr(), piece.len(), format, &mut values) };
        piece.truncate(usize::try_from(length).unwrap_or(0).min(MAX_PIECE_BYTES));
        PRINTED.try_with(|printed| printed.borrow_mut().add(&piece))
    });
}

impl Printed {
    fn add(&mut self, piece: &[u8]) {
        self.line.extend_from_slice(piece);
        if self.line.ends_with(LINE_END.as_bytes()) {
            let line = std::mem::take(&mut self.line);
            parse(&String::from_utf8_lossy(&line)).into_iter().for_each(|assertion| self.record(assertion));
        } else if self.line.len() > MAX_TEXT_BYTES || self.line.ends_with(b"\n") && !self.is_in_assertion() {
            self.line.clear();
        }
    }

    /// An assertion's own text may end with a line break.
    fn is_in_assertion(&self) -> bool {
        memchr::memmem::find(&self.line, b"] Assertion `").is_some()
    }

    fn record(&mut self, assertion: DeviceAssertion) {
        let Some(session) = session::existing() else { return };
        session.control.failed_assertions.fetch_add(1, Release);
        let is_same = |known: &DeviceAssertion| {
            (&known.file, known.line, &known.function, &known.text)
                == (&assertion.file, assertion.line, &assertion.function, &assertion.text)
        };
        if self.recorded.len() < MAX_RECORDED && !self.recorded.iter().any(is_same) {
            thread_state::send(Message::DeviceAssertion(assertion.clone()));
            self.recorded.push(assertion);
        }
    }
}
