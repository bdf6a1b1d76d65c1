//! Tells who wrote a kernel, from its name and the stack that launched it.
//!
//! It reads only modules and Python's frames. Native symbols come late in a live run, so the answer must not depend on them.

use super::catalog::Catalog;
use super::ids::{KernelId, StackId};
use super::module_names::{is_generated_python, is_in_python_installation};
use cutrace_wire::pool::Pool;

/// The packages that launch kernels which their callers have written.
const LAUNCHERS: [&str; 8] =
    ["triton/", "numba/", "numba_cuda/", "cuda/", "cupyx/jit/", "pycuda/", "warp/", "torch/_inductor/"];
/// The native code through which Python launches such kernels, where that lies outside Python's own folders.
const NATIVE_LAUNCHERS: [&str; 3] = ["__triton_launcher", "cuda_utils.", "libffi"];

/// In the order in which their kernels tend to have bugs, likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    User,
    /// An installed package with kernels of its own, or a compiler such as Inductor.
    Package,
    /// A framework such as PyTorch, or one of NVIDIA's libraries.
    Library,
}

impl Catalog {
    pub fn kernel_author(&self, kernel: Option<KernelId>, stack: Option<StackId>) -> Author {
        let name = kernel.and_then(|id| self.kernel(id)).map_or("", |kernel| &kernel.name);
        if self.is_from_nvidia(stack) || self.is_frameworks_kernel(name, stack) {
            return Author::Library;
        }
        let is_users_binary = self.caller(stack).is_some_and(|caller| {
            !is_in_python_installation(&caller.path) && !NATIVE_LAUNCHERS.iter().any(|it| caller.name().starts_with(it))
        });
        let is_launcher = |file: &str| path_in_packages(file).is_some_and(|it| starts_with_any(it, &LAUNCHERS));
        match self.python_frames(stack).map(|(_, file)| file).find(|file| !is_launcher(file)) {
            _ if is_users_binary => Author::User,
            Some(file) if is_generated_python(file) && name.starts_with("triton_") => Author::Package,
            Some(file) if !is_in_python_installation(file) => Author::User,
            _ => Author::Package,
        }
    }

    fn is_frameworks_kernel(&self, name: &str, stack: Option<StackId>) -> bool {
        match self.framework(stack) {
            // The rest of PyTorch launches only what Triton has compiled.
            Some(Pool::PyTorch) => self.caller(stack).is_some_and(|caller| caller.is_named(&["torch_cuda"])),
            Some(Pool::CuPy) => {
                let innermost = self.python_frames(stack).next().and_then(|(_, file)| path_in_packages(file));
                starts_with_any(name, &["cupy", "_ZN3cub", "_ZN6thrust"])
                    || innermost.is_some_and(|path| path.starts_with("cupy/"))
            }
            Some(_) => true,
            None => name.starts_with("_ZN2at6native"),
        }
    }
}

/// What follows `site-packages/` or `dist-packages/`.
fn path_in_packages(file: &str) -> Option<&str> {
    file.rsplit_once("-packages/").map(|(_, path)| path)
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}
