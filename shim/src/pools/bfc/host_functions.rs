//! Tells when each of XLA's host functions begins.
//!
//! XLA queues one after all its work, and that is how the program learns that the work is done: `block_until_ready` calls
//! no CUDA function. Without this, any work of XLA's might have been awaited, and no race with it would be certain.

use crate::capture::thread_state::send;
use crate::os::modules;
use crate::pools::output::{are_pools_wanted, is_recording};
use cutrace_wire::api::Api;
use cutrace_wire::libraries::{Framework, LibraryRole};
use cutrace_wire::message::Message;
use std::sync::OnceLock;

type HostFunction = unsafe extern "C-unwind" fn(u64);
type Launch = unsafe extern "C-unwind" fn(u64, usize, u64) -> u32;

/// The hook of `cuLaunchHostFunc`.
static HOOK: OnceLock<usize> = OnceLock::new();
/// XLA queues one and the same function each time, and its argument says what to do.
static FUNCTION: OnceLock<usize> = OnceLock::new();

/// What the code at `caller` gets when it looks `api` up, in place of that function's `hook`.
pub fn watch_host_functions(api: &Api, caller: usize, hook: usize) -> usize {
    let is_xla = |module: &modules::Module<'_>| {
        LibraryRole::UsesPool.framework_of(&module.path().to_string_lossy()) == Some(Framework::Xla)
    };
    let is_watched = api.symbol == "cuLaunchHostFunc"
        && are_pools_wanted()
        && modules::with_module_at(caller, is_xla) == Some(true)
        && *HOOK.get_or_init(|| hook) == hook;
    if is_watched { launch as Launch as usize } else { hook }
}

unsafe extern "C-unwind" fn launch(stream: u64, function: usize, data: u64) -> u32 {
    let watcher = begin as HostFunction as usize;
    let adopt = || {
        send(Message::HostFunctionWatched(watcher as u64));
        function
    };
    let is_watched = function != 0 && is_recording() && *FUNCTION.get_or_init(adopt) == function;
    // SAFETY: these are the caller's own arguments, or in the function's place one that calls it.
    unsafe {
        std::mem::transmute::<usize, Launch>(*HOOK.wait())(stream, if is_watched { watcher } else { function }, data)
    }
}

unsafe extern "C-unwind" fn begin(data: u64) {
    send(Message::HostFunctionBegins(data));
    // SAFETY: XLA has queued this function with this argument.
    unsafe { std::mem::transmute::<usize, HostFunction>(*FUNCTION.wait())(data) }
}
