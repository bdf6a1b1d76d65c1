//! NVIDIA's toolkit, libraries and Python packages.

use super::facts::Facts;

pub const FACTS: Facts = Facts { launchers: &["cuda/", "warp/"], ..Facts::NONE };

/// Whether the file is one of the toolkit's or RMM's headers, which are inlined into the user's code.
pub fn is_header(path: &str) -> bool {
    let starts = ["device_", "sm_", "crt/", "cccl/", "thrust/", "cub/", "cuda", "rmm/", "rapids/"];
    path.split("/include/").skip(1).any(|rest| starts.iter().any(|start| rest.starts_with(start)))
}

/// Whether a function that has no source file belongs to a runtime that was linked statically.
pub fn is_runtime_function(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    name.starts_with("libcudart") || name.strip_prefix("cuda").is_some_and(|rest| !rest.starts_with('_'))
}

/// Whether nvcc generated the function to launch a kernel. Its caller, named like the kernel, is generated too.
pub fn is_launch_stub(function: &str) -> bool {
    function.contains("__device_stub_")
}

pub fn is_nccl_kernel(name: &str) -> bool {
    name.contains("ncclDevKernel") || name.contains("ncclKernel")
}
