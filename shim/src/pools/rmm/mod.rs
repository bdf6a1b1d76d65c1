//! The pools of RMM, which cuDF and the rest of RAPIDS use. Their blocks are recorded only on Linux.

#[cfg(target_os = "linux")]
mod slots;
#[cfg(target_os = "linux")]
mod wrappers;

use super::source::PoolSource;
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::Pool;

pub struct Source;

impl PoolSource for Source {
    fn pool(&self) -> Pool {
        Pool::Rmm
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::Rmm)
    }

    #[cfg(target_os = "linux")]
    fn attach(&self, _: usize) {
        slots::attach_to_new_modules();
    }

    /// A library that uses RMM is loaded at any time, and some function is looked up before it is used.
    #[cfg(target_os = "linux")]
    fn attach_at_lookup(&self, _: &std::ffi::CStr, _: &dyn Fn() -> usize) -> Option<usize> {
        slots::attach_to_new_modules();
        None
    }

    #[cfg(target_os = "linux")]
    fn why_unseen(&self) -> Option<cutrace_wire::pool::UnseenReason> {
        (!slots::is_recognized()).then_some(cutrace_wire::pool::UnseenReason::UnrecognizedVersion)
    }
}
