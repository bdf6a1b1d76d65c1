//! PyTorch's caching allocator, whose blocks are recorded only on Linux.

#[cfg(target_os = "linux")]
mod autograd;
#[cfg(target_os = "linux")]
mod imports;
#[cfg(target_os = "linux")]
pub mod linux;
mod settings;
#[cfg(target_os = "linux")]
mod tensors;

use super::source::PoolSource;
use cutrace_wire::libraries::{Framework, LibraryRole, Names};
use cutrace_wire::pool::{Pool, UnseenReason};

pub struct Source;

impl PoolSource for Source {
    fn pool(&self) -> Pool {
        Pool::PyTorch
    }

    fn libraries(&self) -> Vec<Names> {
        LibraryRole::UsesPool.libraries(Framework::PyTorch)
    }

    #[cfg(target_os = "linux")]
    fn attach(&self, caller: usize) {
        crate::os::modules::with_all(|all| {
            let module = all.iter().find(|module| module.holds(caller))?;
            linux::attach(module);
            let is_pytorch = module.is_called(linux::LIBRARY) || module.is_called(imports::CUDA_LIBRARY);
            (is_pytorch && super::output::are_pools_wanted()).then(|| {
                tensors::attach(all);
                autograd::attach(all);
            })
        });
    }

    #[cfg(target_os = "linux")]
    fn why_unseen(&self) -> Option<UnseenReason> {
        linux::why_unseen()
    }

    #[cfg(windows)]
    fn why_unseen(&self) -> Option<UnseenReason> {
        let is_async = |name| std::env::var(name).is_ok_and(|options| options.contains("cudaMallocAsync"));
        let has_no_pool =
            settings::is_switched_off() || is_async("PYTORCH_CUDA_ALLOC_CONF") || is_async("PYTORCH_ALLOC_CONF");
        (!has_no_pool).then_some(UnseenReason::Unsupported)
    }
}
