//! CuPy's pools, in the Cython module `cupy.cuda.memory`.
//!
//! Every array gets its memory by a Python call of a pool's `malloc`, and gives it back when a `PooledMemory` is
//! destroyed. Both are wrapped as soon as the module has run, so this covers every pool on every thread.

use super::arrays;
use super::import::{CythonModule, EntryPoints};
use super::python_api::{Attribute, DEALLOC_SLOT, MethodDefinition, Object, Python};
use crate::checks::spacing::{self, Attempt, Quarantine};
use crate::os::memory_reader::MemoryReader;
use crate::os::modules;
use crate::pools::output::{is_recording, record, report_unseen};
use crate::pools::typing;
use cutrace_wire::pool::{Block, Pool, PoolChange, Refusal, UnseenReason};
use std::ffi::{CStr, c_int};
use std::mem::{offset_of, transmute};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub struct MemoryModule;

impl CythonModule for MemoryModule {
    const FOLDER: &str = "cupy/cuda";
    const NAME: &str = "memory";

    fn entry_points() -> &'static EntryPoints {
        static ENTRY_POINTS: EntryPoints = EntryPoints::new();
        &ENTRY_POINTS
    }

    unsafe fn patch(python: Python, module: Object) {
        if CUPY.get().is_none() {
            // SAFETY: the caller's promise.
            unsafe { patch(python, module) };
        }
    }
}

/// The offset of the `PyMethodDef` in one of Cython's function objects, and in one of CPython's method descriptors.
const METHOD_DEFINITION: [u64; 2] = [16, 40];

// How a method takes its arguments: `METH_O`, and `METH_VARARGS` or `METH_FASTCALL` with `METH_KEYWORDS`.
const ONE_OBJECT: c_int = 0x8;
const TUPLE_AND_KEYWORDS: c_int = 0x3;
const ARRAY_AND_KEYWORDS: c_int = 0x82;

/// Whatever its flags, a method takes at most three words after `self`.
type MethodFunction = unsafe extern "C-unwind" fn(Object, usize, usize, usize) -> Option<Object>;

struct Method {
    real: MethodFunction,
    flags: c_int,
}

/// What the wrappers need from CuPy's module. These objects are never released.
struct CuPy {
    python: Python,
    /// The `malloc` of `MemoryPool` and of `SingleDeviceMemoryPool`. The first calls the second in C, past the wrapper.
    mallocs: [Method; 2],
    free: Method,
    dealloc: unsafe extern "C-unwind" fn(Object),
    memory_pointer: Object,
    pooled_memory: Object,
    /// The classes of memory that come straight from CUDA.
    unpooled_memory: Vec<Object>,
    out_of_memory: Object,
    /// `MemoryPointer.mem`, and three attributes of that.
    memory: Attribute,
    address: Attribute,
    size: Attribute,
    device: Attribute,
    current_stream: Option<unsafe extern "C-unwind" fn() -> isize>,
}

// SAFETY: it never changes, and its objects are used only with the GIL.
unsafe impl Send for CuPy {}
// SAFETY: as above.
unsafe impl Sync for CuPy {}

static CUPY: OnceLock<CuPy> = OnceLock::new();
/// The blocks that are held back from the pools, as references to `MemoryPointer`s.
static HELD: Quarantine<usize> = Quarantine::new();
static REAL_ALLOC: AtomicUsize = AtomicUsize::new(0);

pub fn why_unseen() -> Option<UnseenReason> {
    if CUPY.get().is_some() { None } else { Some(UnseenReason::UnrecognizedVersion) }
}

/// The definition of a method that is written in the module's own C code.
unsafe fn find_method(python: &Python, class: Object, name: &CStr) -> Option<*mut MethodDefinition> {
    // SAFETY: the GIL is held.
    let method = unsafe { python.attribute(class, name) }?.as_ptr() as u64;
    let library = modules::with_module_at(MemoryModule::entry_points().init(), |module| module.addresses())?;
    let mut memory = MemoryReader::new();
    METHOD_DEFINITION.into_iter().find_map(|offset| {
        let definition = memory.word(method + offset).filter(|at| library.contains(&(*at as usize)))?;
        let slot = definition + offset_of!(MethodDefinition, function) as u64;
        let (found_name, function) = (memory.word(definition)?, memory.word(slot)?);
        let is_it = memory.c_string(found_name, 64) == name.to_bytes() && library.contains(&(function as usize));
        (is_it && crate::os::is_writable(slot)).then_some(definition as *mut MethodDefinition)
    })
}

/// Installs the wrappers. It touches nothing unless everything that it needs is as expected.
///
/// # Safety
/// The GIL must be held, and `module` must be `cupy.cuda.memory`.
unsafe fn patch(python: Python, module: Object) -> Option<&'static CuPy> {
    // SAFETY: the caller's promise. Each wrapper takes what the function that it replaces takes.
    unsafe {
        let class = |name| python.attribute(module, name);
        let (base, pooled_memory) = (class(c"BaseMemory")?, class(c"PooledMemory")?);
        let malloc_of = |name| find_method(&python, class(name)?, c"malloc");
        let mallocs = [malloc_of(c"MemoryPool")?, malloc_of(c"SingleDeviceMemoryPool")?];
        let free = find_method(&python, pooled_memory, c"free")?;
        let method = |definition: *mut MethodDefinition| Method {
            real: transmute::<usize, MethodFunction>((*definition).function),
            flags: (*definition).flags,
        };
        let is_understood = |flags| [ONE_OBJECT, TUPLE_AND_KEYWORDS, ARRAY_AND_KEYWORDS].contains(&flags);
        let dealloc_slot = python.place_of_slot(pooled_memory, DEALLOC_SLOT)?;
        if !mallocs.iter().all(|malloc| is_understood((**malloc).flags)) {
            return None;
        }
        let unpooled = [c"Memory", c"ManagedMemory", c"MemoryAsync", c"SystemMemory"];
        let current_stream = python.quietly(|| {
            let streams = (python.import)(c"cupy_backends.cuda.stream".as_ptr())?;
            python.cython_function(streams, c"get_current_stream_ptr", "intptr_t (void)")
        });
        let alloc = python.quietly(|| {
            python.cython_function(module, c"alloc", "MemoryPointer *(PyObject *, int __pyx_skip_dispatch)")
        });
        let found = CuPy {
            mallocs: mallocs.map(method),
            free: method(free),
            dealloc: transmute::<usize, unsafe extern "C-unwind" fn(Object)>(*dealloc_slot),
            memory_pointer: class(c"MemoryPointer")?,
            pooled_memory,
            unpooled_memory: unpooled.into_iter().filter_map(|name| python.quietly(|| class(name))).collect(),
            out_of_memory: class(c"OutOfMemoryError")?,
            memory: python.find_attribute(class(c"MemoryPointer")?, c"mem")?,
            address: python.find_attribute(base, c"ptr")?,
            size: python.find_attribute(base, c"size")?,
            device: python.find_attribute(base, c"device_id")?,
            current_stream: current_stream
                .map(|(_, at)| transmute::<usize, unsafe extern "C-unwind" fn() -> isize>(at)),
            python,
        };
        let cupy = CUPY.get_or_init(|| found);
        (*mallocs[0]).function = malloc::<0> as *const () as usize;
        (*mallocs[1]).function = malloc::<1> as *const () as usize;
        (*free).function = self::free as *const () as usize;
        *dealloc_slot = dealloc as *const () as usize;
        if let Some((capsule, real)) = alloc {
            REAL_ALLOC.store(real, Relaxed);
            (cupy.python.set_capsule_pointer)(capsule, self::alloc as *const () as usize);
        }
        Some(cupy)
    }
}

fn cupy() -> &'static CuPy {
    CUPY.get().expect("it is set before any wrapper is installed")
}

unsafe extern "C-unwind" fn malloc<const POOL: usize>(pool: Object, a: usize, b: usize, c: usize) -> Option<Object> {
    let (cupy, method) = (cupy(), &cupy().mallocs[POOL]);
    // SAFETY: these are Python's own arguments to that method, and it holds the GIL.
    unsafe {
        let result = match cupy.size_to_space(method, [a, b, c]) {
            Some(size) => cupy.malloc_spaced(method, pool, size),
            None => (method.real)(pool, a, b, c),
        };
        if is_recording() && (result.is_some() || (cupy.python.error_matches)(cupy.out_of_memory) != 0) {
            let change = cupy.python.quietly(|| {
                let size = cupy.requested_size(method.flags, a, b);
                match result {
                    Some(pointer) => cupy.block(pointer, size).map(PoolChange::Allocated),
                    None => Some(PoolChange::Refused(cupy.refusal(pool, size?))),
                }
            });
            if let Some(PoolChange::Allocated(block)) = change {
                typing::note_block(block.address, block.size);
            }
            change.into_iter().for_each(record);
        }
        result
    }
}

unsafe extern "C-unwind" fn free(memory: Object, a: usize, b: usize, c: usize) -> Option<Object> {
    // SAFETY: as in `malloc`.
    unsafe {
        cupy().before_free(memory);
        (cupy().free.real)(memory, a, b, c)
    }
}

unsafe extern "C-unwind" fn dealloc(memory: Object) {
    // SAFETY: as in `malloc`.
    unsafe {
        cupy().before_free(memory);
        (cupy().dealloc)(memory);
    }
}

/// Arrays reach the current allocator through this function. What it returns shows whether that is a custom one.
unsafe extern "C-unwind" fn alloc(size: Object, skip_dispatch: c_int) -> Option<Object> {
    type Function = unsafe extern "C-unwind" fn(Object, c_int) -> Option<Object>;
    let cupy = cupy();
    // SAFETY: as in `malloc`. The function returns a `MemoryPointer` or `None`.
    unsafe {
        let array = arrays::take_waiting();
        let (pointer, block) =
            typing::watch(|| transmute::<usize, Function>(REAL_ALLOC.load(Relaxed))(size, skip_dispatch));
        let pointer = pointer?;
        if let Some((block, (element, extent))) = block.zip(array) {
            block.record_type(Pool::CuPy, element, extent);
        }
        if let Some((_, class)) = cupy.memory_of(pointer)
            && class != cupy.pooled_memory
            && !cupy.unpooled_memory.contains(&class)
        {
            report_unseen(Pool::CuPy, UnseenReason::CustomAllocator);
        }
        Some(pointer)
    }
}

// Each of these methods needs the GIL, and live objects of the classes that their names say.
impl CuPy {
    /// The size in a call of `malloc`, if the block is to be spaced. Arrays pass it as the one positional argument.
    unsafe fn size_to_space(&self, method: &Method, [a, b, c]: [usize; 3]) -> Option<u64> {
        let is_plain = method.flags == ONE_OBJECT || (method.flags, b, c) == (ARRAY_AND_KEYWORDS, 1, 0);
        // SAFETY: see above.
        let read = || unsafe { self.python.quietly(|| self.requested_size(method.flags, a, b)) };
        (spacing::applies_to(1) && is_plain).then(read)?.filter(|size| spacing::applies_to(*size))
    }

    unsafe fn malloc_spaced(&self, method: &Method, pool: Object, size: u64) -> Option<Object> {
        let python = &self.python;
        // SAFETY: see above. Each held reference is released once.
        unsafe {
            let release = |pointer: usize| (python.release)(Object::new_unchecked(pointer as *mut u8));
            let allocate = |padded, may_hold| {
                let Some(padded) = (python.from_size)(padded) else { return Attempt::Done(None) };
                let argument =
                    if method.flags == ONE_OBJECT { padded.addr().get() } else { (&raw const padded) as usize };
                let (result, _) = spacing::ask_pool(may_hold, || (method.real)(pool, argument, 1, 0));
                (python.release)(padded);
                match result.zip(result.and_then(|pointer| python.quietly(|| self.block(pointer, None)))) {
                    Some((pointer, it)) if may_hold && HELD.wants(it.address..it.address + it.pool_size) => {
                        Attempt::Hold(pointer.as_ptr() as usize, it.pool_size)
                    }
                    _ => Attempt::Done(result),
                }
            };
            HELD.allocate(size, allocate, release)
        }
    }

    /// The one argument of a call of `malloc` that has accepted it.
    unsafe fn requested_size(&self, flags: c_int, arguments: usize, keywords: usize) -> Option<u64> {
        let (python, arguments) = (&self.python, Object::new(arguments as *mut u8)?);
        // SAFETY: see above. In an array, the values of keywords follow the other arguments.
        unsafe {
            python.number(match (flags, Object::new(keywords as *mut u8)) {
                (ONE_OBJECT, _) => arguments,
                (ARRAY_AND_KEYWORDS, _) => arguments.cast::<Object>().read(),
                (_, keywords) => keywords
                    .and_then(|keywords| (python.dictionary_item)(keywords, c"size".as_ptr()))
                    .or_else(|| (python.tuple_item)(arguments, 0))?,
            })
        }
    }

    /// `pointer.mem`, which `pointer` keeps alive, and its class. An allocator may also return `None`.
    unsafe fn memory_of(&self, pointer: Object) -> Option<(Object, Object)> {
        // SAFETY: see above.
        unsafe {
            if self.python.class_of(pointer) != self.memory_pointer {
                return None;
            }
            let memory = self.python.read(pointer, self.memory)?;
            (self.python.release)(memory);
            Some((memory, self.python.class_of(memory)))
        }
    }

    /// The block behind a `MemoryPointer`. There is none for a request of 0 bytes, which takes nothing from the pool.
    unsafe fn block(&self, pointer: Object, size: Option<u64>) -> Option<Block> {
        // SAFETY: see above.
        unsafe {
            let (memory, _) = self.memory_of(pointer).filter(|(_, class)| *class == self.pooled_memory)?;
            let pool_size = self.python.read_number(memory, self.size)?;
            Some(Block {
                pool: Pool::CuPy,
                address: self.python.read_number(memory, self.address)?,
                size: size.unwrap_or(pool_size),
                pool_size,
                device: self.python.read_number(memory, self.device).map(|device| device as u32),
                stream: self.current_stream.and_then(|current_stream| current_stream().try_into().ok()),
                heap: None,
                may_be_private: false,
            })
        }
    }

    unsafe fn refusal(&self, pool: Object, size: u64) -> Refusal {
        let python = &self.python;
        // SAFETY: see above.
        unsafe {
            let device = (python.import)(c"cupy.cuda.device".as_ptr()).and_then(|devices| {
                let device = python.ask(devices, c"get_device_id");
                (python.release)(devices);
                device
            });
            let (allocated, reserved) = (python.ask(pool, c"used_bytes"), python.ask(pool, c"total_bytes"));
            Refusal { pool: Pool::CuPy, size, device: device.map(|device| device as u32), allocated, reserved }
        }
    }

    /// Memory that has been freed already has the address 0.
    unsafe fn before_free(&self, memory: Object) {
        // SAFETY: see above.
        if let Some(address @ 1..) = unsafe { self.python.quietly(|| self.python.read_number(memory, self.address)) }
            && HELD.note_free(address)
        {
            record(PoolChange::Freed { pool: Pool::CuPy, address, heap: None });
        }
    }
}
