//! CuPy's pools, whose blocks are recorded only on Linux.

#[cfg(target_os = "linux")]
mod arrays;
#[cfg(target_os = "linux")]
mod import;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod python_api;

use super::source::PoolSource;
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::Pool;

pub struct Source;

impl PoolSource for Source {
    fn pool(&self) -> Pool {
        Pool::CuPy
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::CuPy)
    }

    #[cfg(target_os = "linux")]
    fn attach_at_lookup(&self, name: &std::ffi::CStr, find: &dyn Fn() -> usize) -> Option<usize> {
        import::wrap_init::<linux::MemoryModule>(name, find)
            .or_else(|| import::wrap_init::<arrays::CoreModule>(name, find))
    }

    #[cfg(target_os = "linux")]
    fn why_unseen(&self) -> Option<cutrace_wire::pool::UnseenReason> {
        linux::why_unseen()
    }
}
