//! The part of NVIDIA's Sanitizer API that the shim uses.

use crate::checks::device::kernel::Image;
use crate::cuda::functions::{CallError, CallResult, exported, functions, result_of};
use crate::os;
use cutrace_wire::sanitizer;
use cutrace_wire::status::Status;
use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Another context's patching has gone on for too long. A later attempt may succeed.
pub const BUSY: CallError = CallError { function: "sanitizerPatchModule", status: Status::NOT_READY };

// Each of these is a domain, and a callback in it.
pub const MODULE_LOADED: (u32, u32) = (3, 9);
pub const MODULE_UNLOADING: (u32, u32) = (3, 10);
pub const DEVICE_MEMORY_ALLOCATED: (u32, u32) = (3, 11);
pub const HOST_MEMORY_ALLOCATED: (u32, u32) = (3, 13);
pub const LAUNCH_BEGINS: (u32, u32) = (5, 1);
pub const NODE_BEGINS: (u32, u32) = (10, 4);

/// The kinds of instruction that can be patched.
#[derive(Clone, Copy, PartialEq)]
pub enum Instruction {
    Exit = 2,
    GlobalAccess = 3,
    SharedAccess = 4,
    BarrierArrival = 6,
    SyncWarp = 7,
    MemoryBarrier = 13,
    AsyncCopy = 14,
    CommitCopies = 15,
    WaitForCopies = 16,
    RemoteSharedAccess = 17,
    MatrixAccess = 19,
    WarpGroupProduct = 23,
    AsyncStore = 26,
    AsyncReduction = 27,
    BarrierRelease = 29,
    BulkLoad = 30,
    TensorCoreArrival = 31,
    CopiesArrival = 34,
    BulkStore = 35,
    BulkCopyInShared = 36,
    BulkReduction = 37,
    BulkReductionInShared = 38,
    TileLoad = 43,
}

/// A kind of instruction, and the name of the device function to be called before each.
pub type Patch = (Instruction, &'static CStr);

pub type Callback = unsafe extern "C" fn(data: usize, domain: u32, id: u32, details: usize);

/// The start of a `Sanitizer_ResourceModuleData`.
#[repr(C)]
pub struct ModuleData {
    context: u64,
    pub module: u64,
    pub size: usize,
    pub cubin: *const u8,
}

/// The start of a `Sanitizer_ResourceMemoryData`.
#[repr(C)]
pub struct MemoryData {
    pub address: u64,
    pub size: u64,
}

/// The start of a `Sanitizer_LaunchData`.
#[repr(C)]
pub struct LaunchData {
    pub context: u64,
    public_stream: u64,
    stream: u64,
    pub module: u64,
    pub function: u64,
    name: usize,
    /// The grid, and the block.
    pub shape: [u32; 6],
    cluster: [u32; 3],
    grid_id: u64,
    launch: u64,
}

impl LaunchData {
    pub fn is_in_cluster(&self) -> bool {
        self.cluster.iter().any(|blocks| *blocks > 1)
    }
}

/// The start of a `Sanitizer_GraphNodeLaunchData`. Only a kernel node has a launch.
#[repr(C)]
pub struct NodeData {
    executable: u64,
    launch_id: u32,
    node: u64,
    pub node_type: u32,
    pub launch: LaunchData,
}

pub const KERNEL_NODE: u32 = 0;
pub const CONDITIONAL_NODE: u32 = 13;

functions! {
    Sanitizer:
    subscribe = sanitizerSubscribe(subscriber: &mut u64, callback: Callback, data: usize);
    enable_callback = sanitizerEnableCallback(enable: u32, subscriber: u64, domain: u32, id: u32);
    add_patches = [unsafe] sanitizerAddPatches(image: usize, context: u64);
    choose_patch = [unsafe] sanitizerPatchInstructions(kind: u32, module: u64, function: *const c_char);
    patch_module = sanitizerPatchModule(module: u64);
    unpatch_module = sanitizerUnpatchModule(module: u64);
    set_launch_data = sanitizerSetLaunchCallbackData(launch: u64, function: u64, stream: u64, data: u64);
    get_code = [unsafe] sanitizerGetFunctionPcAndSize(module: u64, name: *const c_char, start: &mut u64, size: &mut u64);
}

/// The API's patching must be serialized over all contexts. But it may wait for a kernel that waits for this thread's
/// launch, so the wait for a turn gives up.
fn in_turn(work: impl FnOnce() -> CallResult) -> CallResult {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    struct Turn;
    impl Drop for Turn {
        fn drop(&mut self) {
            IS_TAKEN.store(false, Release);
        }
    }
    let start = Instant::now();
    while IS_TAKEN.swap(true, Acquire) {
        if start.elapsed() > LONGEST_WAIT {
            return Err(BUSY);
        }
        os::thread::pause();
    }
    os::interruptions::while_holding(Turn, work)
}

impl Sanitizer {
    pub fn open(driver_version: u32) -> CallResult<Self> {
        let own_file = os::modules::with_module_at(os::modules::own_address(), |module| module.path());
        let path = sanitizer::find(own_file.as_deref()).map(|found| sanitizer::for_driver(found, driver_version));
        // SAFETY: the library is made to be loaded into a running program.
        let library = path.and_then(|path| unsafe { libloading::Library::new(&path) }.ok());
        os::loader::clear_error();
        let missing = CallError { function: sanitizer::LIBRARY, status: Status::SYMBOL_NOT_FOUND };
        let library = Box::leak(Box::new(library.ok_or(missing)?));
        // SAFETY: the library has these functions, and is never unloaded.
        Ok(unsafe { Self::of(&|symbol| exported(library, symbol)) })
    }

    /// Whether the library has a C++ class whose name contains this. Nothing else tells its releases apart: it has no
    /// function for its version, and accepts a patch for a kind of instruction that it does not know.
    pub fn has_class(&self, name: &str) -> bool {
        let has = |bytes: &[u8]| memchr::memmem::find(bytes, name.as_bytes()).is_some();
        let inside = self.subscribe.map_or(0, |function| function as usize);
        os::modules::with_module_at(inside, |module| module.read_only_segments().any(has)) == Some(true)
    }

    pub fn is_at_least_13_5(&self) -> bool {
        static ANSWER: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        *ANSWER.get_or_init(|| self.has_class("FenceAsyncSharedGenerator"))
    }

    pub fn listen(&self, callback: Callback, data: usize) -> CallResult {
        let subscriber = result_of(|subscriber| self.subscribe(subscriber, callback, data))?;
        [MODULE_LOADED, MODULE_UNLOADING, DEVICE_MEMORY_ALLOCATED, HOST_MEMORY_ALLOCATED, LAUNCH_BEGINS, NODE_BEGINS]
            .into_iter()
            .try_for_each(|(domain, id)| self.enable_callback(1, subscriber, domain, id))
    }

    pub fn patch(&self, module: u64, patches: Vec<(Instruction, CString)>) -> CallResult {
        in_turn(|| {
            for (kind, function) in patches {
                // SAFETY: the name ends with a 0.
                unsafe { self.choose_patch(kind as u32, module, function.as_ptr()) }?;
            }
            self.patch_module(module)
        })
    }

    pub fn unpatch(&self, module: u64) -> CallResult {
        in_turn(|| self.unpatch_module(module))
    }

    pub fn load_patches(&self, image: &'static Image<[u8]>, context: u64) -> CallResult {
        // SAFETY: the image is whole.
        in_turn(|| unsafe { self.add_patches(image.address(), context) })
    }

    /// Gives the patch `data` in this launch. With 0 the patch checks nothing.
    pub fn arm(&self, launch: &LaunchData, data: u64) -> CallResult {
        self.set_launch_data(launch.launch, launch.function, launch.stream, data)
    }
}
