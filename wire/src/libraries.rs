//! The one table by which NVIDIA's libraries and those of frameworks are recognized from their paths.

use Framework::{CuPy, PyTorch, Rmm, TensorFlow, Triton, Xla};
use LibraryRole::*;
use Names::{File, Library, Package, Path};

/// The frameworks that have native libraries. This is not the list of pools: Triton has none, and NVTX's is no framework's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    PyTorch,
    Triton,
    CuPy,
    Xla,
    TensorFlow,
    Rmm,
}

/// What a library is or does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LibraryRole {
    /// One of NVIDIA's libraries, other than the runtime.
    Nvidia,
    Runtime,
    /// Linux's driver library.
    Driver,
    Cublas,
    Nccl,
    /// Its kernels wait for other GPUs.
    Communication,
    /// It launches kernels of its own, and never the user's.
    OwnKernels,
    /// It launches the kernels that its callers have written.
    Launcher,
    /// It only passes its callers' calls on to CUDA.
    Binding,
    /// The calls that it makes are its framework's own.
    OwnCalls,
    /// An allocation or a launch that comes through it shows that its framework's pool is in use.
    UsesPool,
    /// It takes memory from CUDA only for its framework's pool.
    Allocator,
    /// It may be installed apart from Python, so its folder does not show that it is a framework's.
    Standalone,
    /// Its frames are never the user's, so a finding leads with its caller even in a program without Python.
    NeverUsers,
}

/// A way to know some libraries by their paths.
#[derive(Clone, Copy)]
pub enum Names {
    /// Starts of names, in lower case and without Linux's `lib`: `nccl` fits `libnccl.so.2` and `NCCL64.dll`.
    Library(&'static [&'static str]),
    /// Starts of file names.
    File(&'static [&'static str]),
    /// Parts of paths.
    Path(&'static [&'static str]),
    /// The extension modules of this Python package.
    Package(&'static str),
}

const TABLE: &[(Option<Framework>, Names, &[LibraryRole])] = &[
    (None, Library(&["cudart"]), &[Runtime, Binding]),
    (None, Library(&["cuda."]), &[Nvidia, Driver]),
    (None, Library(&["cublas"]), &[Nvidia, OwnKernels, Cublas]),
    (None, Library(&["cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor"]), &[Nvidia, OwnKernels]),
    (None, Library(&["cudss", "npp", "nvinfer"]), &[Nvidia, OwnKernels]),
    (None, Library(&["nccl"]), &[Nvidia, Communication, Nccl]),
    (None, Library(&["nvshmem"]), &[Nvidia, Communication]),
    (None, Library(&["cufile", "cupti", "nvjpeg", "nvrtc", "nvidia-", "nvcuvid", "nvoptix", "nvblas"]), &[Nvidia]),
    (None, Library(&["nvcuda.", "nvcuda64."]), &[Nvidia]),
    // Python's `ctypes` calls through this one.
    (None, File(&["libffi"]), &[Launcher]),
    (Some(PyTorch), Library(&["c10_cuda"]), &[Standalone, OwnCalls, UsesPool, Allocator]),
    (Some(PyTorch), Library(&["torch_cuda"]), &[Standalone, OwnCalls, UsesPool, OwnKernels]),
    (Some(PyTorch), Library(&["torch_python"]), &[Standalone, OwnCalls]),
    (Some(PyTorch), Library(&["c10.", "torch.", "torch_cpu.", "torch_nvshmem."]), &[Standalone]),
    (Some(Triton), File(&["__triton_launcher", "cuda_utils."]), &[Launcher]),
    (Some(CuPy), Package("cupy"), &[OwnCalls]),
    (Some(CuPy), Package("cupy_backends"), &[Binding]),
    (Some(CuPy), Path(&["/cupy/cuda/memory."]), &[UsesPool]),
    (Some(CuPy), Path(&["/cupy/cuda/cub.", "/cupy/cuda/thrust.", "/cupy/random/"]), &[OwnKernels]),
    (Some(Xla), File(&["xla_cuda_plugin"]), &[OwnCalls, UsesPool, OwnKernels]),
    (Some(Xla), Path(&["/jax_cuda12_plugin/", "/jax_cuda13_plugin/"]), &[OwnCalls, OwnKernels]),
    (Some(Xla), Package("jaxlib"), &[OwnCalls]),
    (Some(Xla), Path(&["/pjrt_c_api_gpu_plugin.", "/jaxlib/xla_extension."]), &[UsesPool]),
    (Some(TensorFlow), Library(&["tensorflow"]), &[Standalone, NeverUsers, OwnCalls]),
    (Some(TensorFlow), File(&["libtensorflow_framework.", "libtensorflow_cc."]), &[UsesPool]),
    (Some(TensorFlow), File(&["_pywrap_tensorflow_internal."]), &[UsesPool]),
    (Some(Rmm), Library(&["rmm."]), &[Standalone, NeverUsers, OwnCalls, UsesPool]),
    (Some(Rmm), Path(&["/rmm/pylibrmm/memory_resource", "/rmm/_lib/memory_resource."]), &[OwnCalls, UsesPool]),
];

impl Names {
    pub fn fit(self, path: &str) -> bool {
        let file = path.rsplit('/').next().unwrap_or_default();
        match self {
            Library(starts) => {
                let file = file.to_ascii_lowercase();
                let name = file.strip_prefix("lib").or(file.ends_with(".dll").then_some(&file));
                name.is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
            }
            File(starts) => starts.iter().any(|start| file.starts_with(start)),
            Path(parts) => parts.iter().any(|part| path.contains(part)),
            // An extension module is named like `core.cpython-312-x86_64-linux-gnu.so`, or `core.cp312-win_amd64.pyd`.
            Package(name) => file.contains(".cp") && path.rsplit(['/', '\\']).skip(1).take(4).any(|it| it == name),
        }
    }
}

impl LibraryRole {
    fn rows(self) -> impl Iterator<Item = (Option<Framework>, Names)> {
        TABLE.iter().filter(move |(.., roles)| roles.contains(&self)).map(|&(framework, names, _)| (framework, names))
    }

    /// Whether the library at `path` has this role.
    pub fn fits(self, path: &str) -> bool {
        self.rows().any(|(_, names)| names.fit(path))
    }

    /// The framework in which the library at `path` has this role.
    pub fn framework_of(self, path: &str) -> Option<Framework> {
        self.rows().find(|(_, names)| names.fit(path))?.0
    }

    /// The libraries that have this role in `framework`.
    pub fn libraries(self, framework: Framework) -> Vec<Names> {
        self.rows().filter(|(owner, _)| *owner == Some(framework)).map(|(_, names)| names).collect()
    }
}

/// Whether a kernel is a library's own, given the path of the library that launched it. CuPy and XLA launch their own kernels
/// the way they launch the user's, so only the names tell.
pub fn is_library_kernel(launcher: &str, kernel: &[u8]) -> bool {
    match OwnKernels.framework_of(launcher) {
        Some(Xla) => is_xla_kernel(&String::from_utf8_lossy(kernel)),
        _ => OwnKernels.fits(launcher) || kernel.starts_with(b"cupy_"),
    }
}

/// XLA names a kernel after its instruction, which is nearly always a fusion. Pallas names one after the user's function.
fn is_xla_kernel(name: &str) -> bool {
    const STARTS: [&str; 6] = ["wrapped_", "triton_softmax", "triton_gemm", "redzone_", "__xla", "_Z"];
    // A name has a number behind these, as in `sort_6_1`. The first stands for a name that is only a number.
    const INSTRUCTIONS: [&str; 8] = [
        "",
        "copy",
        "pad_to_static",
        "rng_get_and_update_state",
        "select_and_scatter",
        "slice_to_dynamic",
        "sort",
        "topk",
    ];
    name.split('_').any(|word| word == "fusion")
        || STARTS.iter().any(|start| name.starts_with(start))
        || INSTRUCTIONS.contains(&name.trim_end_matches(|c: char| c == '_' || c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pallas_kernel_is_the_users_and_those_of_xla_and_of_jax_s_solvers_are_not() {
        let (plugin, solvers) = ("/v/jax_plugins/xla_cuda13/xla_cuda_plugin.so", "/v/jax_cuda13_plugin/_linalg.so");
        for own in ["loop_add_fusion_2", "gemm_fusion_dot_general_1", "wrapped_real", "sort_6_1"] {
            assert!(is_library_kernel(plugin, own.as_bytes()), "{own}");
        }
        assert!(is_library_kernel(solvers, b"_ZN3jax4cuda12_GLOBAL__N_127LuPivotsToPermutationKernelEPKiPilii"));
        for users in ["scale", "diffusion_step", "sort_rows"] {
            assert!(!is_library_kernel(plugin, users.as_bytes()), "{users}");
        }
    }
}
