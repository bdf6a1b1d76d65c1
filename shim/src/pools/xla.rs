//! XLA's pool, which JAX uses. Its blocks are not recorded.

use super::source::{PoolSource, is_set_to};
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::{Pool, UnseenReason};

pub struct Source;

impl PoolSource for Source {
    fn pool(&self) -> Pool {
        Pool::Xla
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::Xla)
    }

    fn why_unseen(&self) -> Option<UnseenReason> {
        // `platform` is no way out: some versions still have a pool then, and the others round each array up to 2 MiB.
        (!is_set_to("XLA_PYTHON_CLIENT_ALLOCATOR", &["cuda_async"])).then_some(UnseenReason::Unsupported)
    }
}
