//! What the shim asks of the code for each pool.

use cutrace_wire::libraries::Names;
use cutrace_wire::pool::{Pool, UnseenReason};
use std::ffi::CStr;

/// A way into one pool. Where there is none, as on some systems, the defaults report the pool as unseen.
#[cfg_attr(windows, allow(dead_code))]
pub trait PoolSource {
    fn pool(&self) -> Pool;

    /// The libraries that show the pool to be in use when they are in the stack of an allocation or a launch.
    fn libraries(&self) -> Vec<Names>;

    /// Runs when the library that holds the address `caller` first calls a CUDA function.
    fn attach(&self, _caller: usize) {}

    /// Runs when the program looks `name` up in a library, as it does for the entry point of one that it has just loaded.
    /// `find` makes that lookup. The result, if there is one, is what the program gets instead.
    fn attach_at_lookup(&self, _name: &CStr, _find: &dyn Fn() -> usize) -> Option<usize> {
        None
    }

    /// Why the pool's blocks are not recorded, or `None` if they are or the program has switched the pool off.
    fn why_unseen(&self) -> Option<UnseenReason> {
        Some(UnseenReason::Unsupported)
    }
}

/// Whether the environment variable has one of these values, in any case.
pub fn is_set_to(variable: &str, values: &[&str]) -> bool {
    std::env::var(variable).is_ok_and(|value| values.contains(&value.to_lowercase().as_str()))
}
