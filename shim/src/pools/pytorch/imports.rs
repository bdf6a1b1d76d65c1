//! Puts wrappers between PyTorch's libraries and the functions that they call through their tables of imports.
//!
//! Exports of the same names would also catch a PyTorch without CUDA, and a second copy of PyTorch in the process.

use crate::os::modules::Module;
use crate::pools::real::Real;
use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub const CPU_LIBRARY: &CStr = c"libtorch_cpu.so";
pub const CUDA_LIBRARY: &CStr = c"libtorch_cuda.so";

pub struct Wrapper {
    /// A mangled name, which holds the types of the parameters.
    pub name: &'static str,
    pub real: &'static Real,
    pub function: *const (),
}

pub fn library<'a>(all: &'a [Module<'a>], name: &CStr) -> Option<&'a Module<'a>> {
    all.iter().find(|module| module.is_called(name))
}

/// Whether `module` is not the one that `seen` was last given. The caller holds the loader's lock.
pub fn is_new(module: &Module<'_>, seen: &AtomicUsize) -> bool {
    seen.swap(module.bias, Relaxed) != module.bias
}

/// Sends the calls that `caller` makes to the wrappers. A function that it does not call is passed over, and so is one
/// that two modules define, since the loader might have chosen either.
///
/// # Safety
/// Each wrapper must have the signature of the function that it names.
pub unsafe fn wrap(all: &[Module<'_>], caller: &Module<'_>, wrappers: &[Wrapper]) {
    let names: Vec<_> = wrappers.iter().map(|wrapper| wrapper.name).collect();
    for reference in caller.references(&names).filter(|reference| reference.is_import) {
        let mut definitions = all.iter().filter_map(|module| module.export(reference.name));
        // SAFETY: the slot is a word of the module's data.
        let target = unsafe { (reference.slot as *const usize).read() };
        // A slot that leads nowhere has not been relocated: another thread is still loading the module.
        if let Some(wrapper) = wrappers.iter().find(|wrapper| wrapper.name == reference.name)
            && let (Some(real), None) = (definitions.next(), definitions.next())
            && (target == real || caller.holds(target))
        {
            wrapper.real.set(real);
            // SAFETY: the caller's promise.
            unsafe { caller.replace_slot(reference.slot, wrapper.function as usize) };
        }
    }
}
