//! Hands the session's name to a child whose environment lacks it.

use super::connection;
use cutrace_wire::SESSION_VARIABLE;

/// Puts the variable back into this process's environment, for a child that inherits that.
pub fn restore_session() {
    if let Some(name) = connection::session_name().filter(|_| std::env::var_os(SESSION_VARIABLE).is_none()) {
        // SAFETY: Windows guards its environment with a lock.
        unsafe { std::env::set_var(SESSION_VARIABLE, name) };
    }
}

/// A copy of `block` with the variable, unless it has that already. Its characters are bytes or UTF-16 units.
///
/// # Safety
/// `block` must be entries that each end with a 0, and then another 0.
pub unsafe fn with_session<Unit: Copy + PartialEq + From<u8>>(block: *const Unit) -> Option<Vec<Unit>> {
    let (end, units) = (Unit::from(0), |text: &str| text.bytes().map(Unit::from).collect::<Vec<_>>());
    // SAFETY: the caller's promise.
    let entries = unsafe {
        let is_last = |at: &usize| *block.add(*at) == end && (*at == 0 || *block.add(at - 1) == end);
        std::slice::from_raw_parts(block, (0..).find(is_last)?)
    };
    let start = units(&format!("{SESSION_VARIABLE}="));
    if entries.split(|unit| *unit == end).any(|entry| entry.starts_with(&start)) {
        return None;
    }
    Some([entries, &start, &units(connection::session_name()?), &[end, end]].concat())
}
