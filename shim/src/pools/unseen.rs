//! Notices the pools whose blocks cannot be recorded.
//!
//! A framework that is only loaded does not count. It must be in the stack of an allocation or a launch.

#[cfg(target_os = "linux")]
use super::linux::{cupy, pytorch};
use super::output::{is_recording, report_unseen};
#[cfg(windows)]
use super::windows::{cupy, pytorch};
use crate::capture::thread_state::ThreadState;
use crate::os::modules;
use crate::record::shield::shielded;
use cutrace_wire::pool::{Pool, UnseenReason};

/// Parts of the paths of each framework's libraries.
const LIBRARIES: [(&str, Pool); 9] = [
    ("c10_cuda.", Pool::PyTorch),
    ("torch_cuda.", Pool::PyTorch),
    ("/cupy/cuda/memory.", Pool::CuPy),
    ("/xla_cuda_plugin.", Pool::Xla),
    ("/pjrt_c_api_gpu_plugin.", Pool::Xla),
    ("/jaxlib/xla_extension.", Pool::Xla),
    ("/libtensorflow_framework.", Pool::TensorFlow),
    ("/libtensorflow_cc.", Pool::TensorFlow),
    ("/_pywrap_tensorflow_internal.", Pool::TensorFlow),
];

/// Looks at the stack of the allocation or launch that has just succeeded, if that stack is new.
#[inline(always)]
pub fn after_device_use(thread: &ThreadState) {
    if let Some(Some(addresses)) = thread.with_warm_recorder(|recorder| recorder.take_new_stack()) {
        look_at(addresses);
    }
}

#[cold]
fn look_at(addresses: Vec<u64>) {
    shielded(|| {
        let mut module_addresses = 0..0;
        for address in addresses.into_iter().filter(|_| is_recording()) {
            if module_addresses.contains(&address) {
                continue;
            }
            let Some(module) = modules::describe(address as usize) else { continue };
            let path = String::from_utf8_lossy(&module.path);
            if let Some(&(_, pool)) = LIBRARIES.iter().find(|(part, _)| path.contains(part))
                && let Some(reason) = why_unseen(pool)
            {
                report_unseen(pool, reason);
            }
            module_addresses = module.addresses;
        }
    });
}

fn why_unseen(pool: Pool) -> Option<UnseenReason> {
    let unless_set_to = |variable, without_pool: &[&str]| match std::env::var(variable) {
        Ok(value) if without_pool.contains(&value.to_lowercase().as_str()) => None,
        _ => Some(UnseenReason::Unsupported),
    };
    match pool {
        Pool::PyTorch => pytorch::why_unseen(),
        Pool::CuPy => cupy::why_unseen(),
        // `platform` is no way out: some versions still have a pool then, and the others round each array up to 2 MiB.
        Pool::Xla => unless_set_to("XLA_PYTHON_CLIENT_ALLOCATOR", &["cuda_async"]),
        Pool::TensorFlow => unless_set_to("TF_GPU_ALLOCATOR", &["cuda_malloc", "cuda_malloc_async"]),
        Pool::Nvtx => None,
    }
}
