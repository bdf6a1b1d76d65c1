//! Tells who wrote a kernel, from its name and the stack that launched it.
//!
//! It reads only modules and Python's frames. Native symbols come late in a live run, so the answer must not depend on them.

use super::catalog::Catalog;
use super::ids::{KernelId, StackId};
use crate::frameworks::{self, Launch, is_generated_kernel, is_generated_python, is_launcher, python};
use cutrace_wire::libraries::LibraryRole;

/// Who wrote a kernel. Those whose kernels are likeliest to have bugs come first.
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
        let is_users_binary =
            self.caller(stack).is_some_and(|it| !python::is_installed(&it.path) && !it.is(LibraryRole::Launcher));
        match self.python_frames(stack).map(|(_, file)| file).find(|file| !is_launcher(file)) {
            _ if is_users_binary => Author::User,
            Some(file) if is_generated_python(file) && is_generated_kernel(name) => Author::Package,
            Some(file) if !python::is_installed(file) => Author::User,
            _ => Author::Package,
        }
    }

    fn is_frameworks_kernel(&self, kernel: &str, stack: Option<StackId>) -> bool {
        let Some(framework) = self.framework(stack) else { return frameworks::is_own_kernel(kernel) };
        let caller = self.caller(stack).map_or("", |caller| &caller.path);
        let python_file = self.python_frames(stack).next().map_or("", |(_, file)| python::path_in_packages(file));
        (framework.is_own_launch)(&Launch { kernel, caller, python_file })
    }
}
