//! TensorFlow's pool. Its blocks are not recorded.

use super::source::{PoolSource, is_set_to};
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::{Pool, UnseenReason};

pub struct Source;

impl PoolSource for Source {
    fn pool(&self) -> Pool {
        Pool::TensorFlow
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::TensorFlow)
    }

    fn why_unseen(&self) -> Option<UnseenReason> {
        (!is_set_to("TF_GPU_ALLOCATOR", &["cuda_malloc", "cuda_malloc_async"])).then_some(UnseenReason::Unsupported)
    }
}
