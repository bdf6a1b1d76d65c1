//! Gets hold of one of CuPy's Cython modules as soon as its import has run it.

use super::python_api::{Object, Python};
use crate::os::memory_reader::MemoryReader;
use crate::os::modules;
use crate::pools::output::are_pools_wanted;
use crate::record::shield::shielded;
use std::ffi::{CStr, c_int};
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

// Byte offsets in a `PyModuleDef`. What is found at each is checked before anything is written.
const MODULE_NAME: u64 = 40;
const MODULE_SLOTS: u64 = 72;
/// A `PyModuleDef_Slot` has its id in one word, and its function in the next.
const SLOT_BYTES: u64 = 16;
const SLOT_FUNCTION: u64 = 8;
/// `Py_mod_exec`.
const EXEC_SLOT: u32 = 2;

pub trait CythonModule {
    /// How the path of its library's folder ends.
    const FOLDER: &str;
    const NAME: &str;

    fn entry_points() -> &'static EntryPoints;

    /// It may leave an exception set.
    ///
    /// # Safety
    /// The GIL must be held, and `module` must be this module.
    unsafe fn patch(python: Python, module: Object);
}

/// The module's own two functions that Python calls to import it.
pub struct EntryPoints {
    init: AtomicUsize,
    exec: AtomicUsize,
}

impl EntryPoints {
    pub const fn new() -> Self {
        Self { init: AtomicUsize::new(0), exec: AtomicUsize::new(0) }
    }

    pub fn init(&self) -> usize {
        self.init.load(Relaxed)
    }
}

/// What Python is to call in place of the function `name` that `find` finds, if that is the entry point of `M`.
pub fn wrap_init<M: CythonModule>(name: &CStr, find: &dyn Fn() -> usize) -> Option<usize> {
    let real = (name.to_bytes().strip_prefix(b"PyInit_")? == M::NAME.as_bytes()).then(find)?;
    let path = modules::with_module_at(real, |module| module.path())?;
    let is_first = || M::entry_points().init.compare_exchange(0, real, Relaxed, Relaxed).is_ok();
    (path.parent()?.ends_with(M::FOLDER) && are_pools_wanted() && is_first()).then_some(init::<M> as *const () as usize)
}

/// The real function only returns the module's definition. The classes exist once its `exec` slot has run.
unsafe extern "C-unwind" fn init<M: CythonModule>() -> u64 {
    // SAFETY: Python calls this in place of that function.
    let definition = unsafe { transmute::<usize, unsafe extern "C-unwind" fn() -> u64>(M::entry_points().init())() };
    if let Some(Some(slot)) = shielded(|| exec_slot(definition, M::NAME)) {
        // SAFETY: the slot holds a function of `exec`'s type, and Python has not read it yet.
        unsafe { M::entry_points().exec.store(slot.replace(exec::<M> as *const () as usize), Relaxed) };
    }
    definition
}

fn exec_slot(definition: u64, module: &str) -> Option<*mut usize> {
    let mut memory = MemoryReader::new();
    let name = memory.word(definition.wrapping_add(MODULE_NAME))?;
    if !memory.c_string(name, 64).ends_with(module.as_bytes()) {
        return None;
    }
    let mut slot = memory.word(definition + MODULE_SLOTS)?;
    loop {
        match memory.half(slot)? {
            0 => return None,
            EXEC_SLOT => {
                let function = slot + SLOT_FUNCTION;
                return crate::os::is_writable(function).then_some(function as *mut usize);
            }
            _ => slot += SLOT_BYTES,
        }
    }
}

unsafe extern "C-unwind" fn exec<M: CythonModule>(module: Object) -> c_int {
    type Function = unsafe extern "C-unwind" fn(Object) -> c_int;
    // SAFETY: Python calls this in place of that function, with the GIL.
    unsafe {
        let status = transmute::<usize, Function>(M::entry_points().exec.load(Relaxed))(module);
        if status == 0
            && let Some(Some(python)) = shielded(Python::find)
        {
            let clear_error = python.clear_error;
            M::patch(python, module);
            clear_error();
        }
        status
    }
}
