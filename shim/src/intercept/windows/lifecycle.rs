//! The start and the end of the process, and the start of its children.

use super::detours;
use crate::checks;
use crate::os::{connection, environment, exit, modules, thread};
use crate::record::settings;
use crate::record::shield::shielded;
use cutrace_wire::os::inject::{ensure_64_bit, load_first};
use std::io::Write;
use std::mem::transmute;
use std::os::windows::io::BorrowedHandle;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW, GetModuleHandleW,
    GetProcAddress,
};
use windows_sys::Win32::System::SystemServices::{DLL_PROCESS_ATTACH, DLL_THREAD_DETACH};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT, GetCurrentThread, PROCESS_INFORMATION, QueueUserAPC, ResumeThread,
};
use windows_sys::core::{PCSTR, PCWSTR};
use windows_sys::{s, w};

static CREATE_PROCESS: AtomicUsize = AtomicUsize::new(0);
static EXIT_PROCESS: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "system" fn DllMain(_module: usize, reason: u32, _reserved: usize) -> i32 {
    match reason {
        // The thread is loading us from its queue of calls, so `start` comes next, outside the loader's lock.
        // SAFETY: the handle stands for this thread.
        DLL_PROCESS_ATTACH => _ = unsafe { QueueUserAPC(Some(start), GetCurrentThread(), 0) },
        DLL_THREAD_DETACH => thread::finish(),
        _ => {}
    }
    1
}

extern "system" fn start(_: usize) {
    shielded(|| {
        if !connection::report_start() {
            return;
        }
        settings::at_load();
        // SAFETY: the address is in this library, and each hook has the signature of the function that it replaces.
        unsafe {
            let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
            GetModuleHandleExW(flags, (&raw const CREATE_PROCESS).cast(), &mut ptr::null_mut());
            if !replace(
                w!("kernelbase.dll"),
                s!("CreateProcessInternalW"),
                create_process as *const (),
                &CREATE_PROCESS,
            ) {
                complain("cannot follow child processes");
            }
            replace(w!("ntdll.dll"), s!("RtlExitUserProcess"), exit_process as *const (), &EXIT_PROCESS);
        }
        detours::start();
    });
}

fn complain(what: &str) {
    let _ = writeln!(std::io::stderr(), "cutrace: process {} {what}", std::process::id());
}

/// # Safety
/// The names must end in 0, and `hook` must have the function's signature.
unsafe fn replace(library: PCWSTR, name: PCSTR, hook: *const (), original: &AtomicUsize) -> bool {
    // SAFETY: the caller's promise. The program has not run yet.
    unsafe {
        let Some(function) = GetProcAddress(GetModuleHandleW(library), name) else { return false };
        let Some((detour, address)) = detours::prepare(function as usize, hook as usize) else { return false };
        original.store(address, Release);
        detour.enable().is_ok()
    }
}

/// Every documented way to start a process ends in the function that this replaces.
unsafe extern "system" fn create_process(
    token: usize,
    program: usize,
    command: usize,
    process_access: usize,
    thread_access: usize,
    inherits: usize,
    flags: u32,
    mut variables: usize,
    folder: usize,
    startup: usize,
    child: *mut PROCESS_INFORMATION,
    new_token: usize,
) -> i32 {
    type W = usize;
    type Original = unsafe extern "system" fn(W, W, W, W, W, W, u32, W, W, W, *mut PROCESS_INFORMATION, W) -> i32;
    // SAFETY: these are the program's own arguments, and after a success `child` holds two open handles.
    unsafe {
        let (mut wide, mut narrow) = (None, None);
        shielded(|| match variables {
            0 => environment::restore_session(),
            _ if flags & CREATE_UNICODE_ENVIRONMENT != 0 => wide = environment::with_session(variables as *const u16),
            _ => narrow = environment::with_session(variables as *const u8),
        });
        let changed = wide.as_ref().map(|it| it.as_ptr() as usize).or(narrow.as_ref().map(|it| it.as_ptr() as usize));
        variables = changed.unwrap_or(variables);
        let result = transmute::<usize, Original>(CREATE_PROCESS.load(Acquire))(
            token,
            program,
            command,
            process_access,
            thread_access,
            inherits,
            flags | CREATE_SUSPENDED,
            variables,
            folder,
            startup,
            child,
            new_token,
        );
        if result != 0 {
            let [process, thread] =
                [(*child).hProcess, (*child).hThread].map(|handle| BorrowedHandle::borrow_raw(handle));
            shielded(|| {
                // CUDA has no 32-bit programs any more.
                if ensure_64_bit(process).is_ok()
                    && let Some(library) = modules::own_path()
                    && let Err(error) = load_first(process, thread, &library)
                {
                    complain(&format!("cannot follow its child {}: {error}", (*child).dwProcessId));
                }
            });
            if flags & CREATE_SUSPENDED == 0 {
                ResumeThread((*child).hThread);
            }
        }
        result
    }
}

unsafe extern "system" fn exit_process(code: u32) -> ! {
    exit::run_handlers();
    shielded(checks::before_exit);
    // SAFETY: that is its signature.
    unsafe { transmute::<usize, unsafe extern "system" fn(u32) -> !>(EXIT_PROCESS.load(Acquire))(code) }
}
