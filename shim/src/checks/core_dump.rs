//! `--core`: has the driver write a lightweight dump and stop the program at a fault.

use super::actions::{Actions, Outcome};

const ENABLE: u32 = 1;
const FILE: u32 = 5;
const FLAGS: u32 = 7;
/// Leaves out memory of every kind. The one bit that is not set would skip the abort, and the program would then get
/// success for the kernel that faulted.
const LIGHTWEIGHT: u32 = 0b10_1111;

/// Must come before the first context is made.
pub fn enable(actions: &Actions, path: &[u8]) -> Outcome {
    let options = [(FILE, &[path, &[0]].concat()[..]), (FLAGS, &LIGHTWEIGHT.to_ne_bytes()), (ENABLE, &[1])];
    options
        .into_iter()
        .try_for_each(|(option, value)| actions.set_core_option(option, value.as_ptr() as usize, &mut value.len()))
}
