//! XLA's best-fit allocator, `tsl::BFCAllocator`. JAX and TensorFlow each carry a copy, whose blocks are recorded only on Linux.

#[cfg(target_os = "linux")]
pub mod host_functions;
#[cfg(target_os = "linux")]
mod slots;
#[cfg(target_os = "linux")]
mod wrappers;

use super::source::{PoolSource, is_set_to};
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::{Pool, UnseenReason};

/// The copy in JAX's plugin for CUDA.
pub struct Xla;

impl PoolSource for Xla {
    fn pool(&self) -> Pool {
        Pool::Xla
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::Xla)
    }

    /// The plugin has just been loaded when its one entry point is looked up.
    #[cfg(target_os = "linux")]
    fn attach_at_lookup(&self, name: &std::ffi::CStr, find: &dyn Fn() -> usize) -> Option<usize> {
        if name == c"GetPjrtApi" {
            slots::attach_to_plugin(find());
        }
        None
    }

    fn why_unseen(&self) -> Option<UnseenReason> {
        // The value `platform` does not count as switching the pool off, since some versions still have one then.
        why_not_patched(Pool::Xla).filter(|_| !is_set_to("XLA_PYTHON_CLIENT_ALLOCATOR", &["cuda_async"]))
    }
}

/// The copy in `libtensorflow_framework`.
pub struct TensorFlow;

impl PoolSource for TensorFlow {
    fn pool(&self) -> Pool {
        Pool::TensorFlow
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::TensorFlow)
    }

    #[cfg(target_os = "linux")]
    fn attach(&self, _: usize) {
        slots::attach_to_tensorflow();
    }

    /// TensorFlow loads the driver itself, and starts it before it makes a pool. Without a driver, nothing is patched.
    #[cfg(target_os = "linux")]
    fn attach_at_lookup(&self, name: &std::ffi::CStr, _: &dyn Fn() -> usize) -> Option<usize> {
        if name == c"cuInit" {
            slots::attach_to_tensorflow();
        }
        None
    }

    fn why_unseen(&self) -> Option<UnseenReason> {
        let has_pool = !is_set_to("TF_GPU_ALLOCATOR", &["cuda_malloc", "cuda_malloc_async"]);
        why_not_patched(Pool::TensorFlow).filter(|_| has_pool)
    }
}

#[cfg(target_os = "linux")]
fn why_not_patched(pool: Pool) -> Option<UnseenReason> {
    (!slots::is_patched(pool)).then_some(UnseenReason::UnrecognizedVersion)
}

#[cfg(windows)]
fn why_not_patched(_: Pool) -> Option<UnseenReason> {
    Some(UnseenReason::Unsupported)
}
