//! Starts a collector for a program that was run with plain `LD_PRELOAD`.
//!
//! The program must not notice it. So it is the child of a go-between that raises no `SIGCHLD` and that `wait` does not
//! see, it has a session of its own, and it keeps none of the program's descriptors but stderr.

use super::environment::{Environment, name_in};
use super::thread::with_signals_blocked;
use super::{inheritance, modules};
use crate::os::collector::untraced_message;
use cutrace_wire::os::COLLECT_COMMAND;
use cutrace_wire::search_paths::folders_in;
use libc::{c_char, c_int, c_long, syscall};
use rustix::fs::{Access, access};
use rustix::process::{Resource, child_subreaper, getpid, getrlimit};
use std::ffi::{CString, OsString};
use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::{io, ptr};

/// The collector takes over `listener`, with the connections that wait on it.
pub fn collector(listener: UnixListener) -> io::Result<()> {
    let program = find_program()
        .ok_or_else(|| io::Error::other("the `cutrace` program is neither beside libcutrace.so nor on PATH"))?;
    let cannot_run = untraced_message(format_args!("the system cannot run {}", program.display()));
    let null = OpenOptions::new().write(true).open("/dev/null")?;
    let owner = getpid().as_raw_pid().to_string();
    let arguments = CStrings::new([program.into(), COLLECT_COMMAND.into(), owner.into()])?;
    let environment = CStrings::new(environment())?;
    let spawn = SpawnArguments {
        listener: listener.as_raw_fd(),
        null: null.as_raw_fd(),
        descriptor_limit: getrlimit(Resource::Nofile).current.unwrap_or(1 << 20) as c_int,
        arguments: arguments.pointers.as_ptr(),
        environment: environment.pointers.as_ptr(),
        cannot_run,
        adopts_orphans: getpid().is_init() || child_subreaper().is_ok_and(|reaper| reaper.is_some()),
    };
    spawn.start()
}

/// The program's environment without the library, and with those of cutrace's variables that were hidden or cleared.
fn environment() -> impl Iterator<Item = OsString> {
    // SAFETY: as for any reader of the environment.
    let current = unsafe { Environment::current() };
    let own = inheritance::get().into_iter().flat_map(|own| &own.entries).map(CString::as_c_str);
    let entries = current.entries().chain(own.filter(move |entry| current.get(name_in(entry)).is_none()));
    entries.filter(|entry| name_in(entry) != b"LD_PRELOAD").map(|entry| OsString::from_vec(entry.to_bytes().into()))
}

fn find_program() -> Option<PathBuf> {
    let library = modules::with_module_at(modules::own_address(), |module| module.path());
    let beside =
        library.as_ref().and_then(|library| library.parent()).map(|folder| [folder.into(), folder.join("../bin")]);
    let mut candidates = beside.into_iter().flatten().chain(folders_in("PATH")).map(|folder| folder.join("cutrace"));
    candidates.find(|program| program.is_file() && access(program, Access::EXEC_OK).is_ok())
}

/// An array for `execve`.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new(strings: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let owned = strings.into_iter().map(|text| CString::new(text.into_vec())).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect(), _owned: owned })
    }
}

/// All that the go-between needs. It is a copy of a threaded program, so it may make system calls and nothing else.
struct SpawnArguments {
    listener: c_int,
    null: c_int,
    descriptor_limit: c_int,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    cannot_run: String,
    /// An orphaned collector would come back as this program's child, so the go-between has to stay.
    adopts_orphans: bool,
}

impl SpawnArguments {
    fn start(&self) -> io::Result<()> {
        // SAFETY: without flags, `clone` is a fork that runs no fork handlers and sends no signal, and with every signal
        // blocked none of the program's code runs in the copy.
        with_signals_blocked(|| unsafe {
            let go_between = clone_without_signal();
            if go_between == 0 {
                self.go_between();
            }
            let result = if go_between < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
            if go_between > 0 && !self.adopts_orphans {
                libc::waitpid(go_between as c_int, ptr::null_mut(), libc::__WALL);
            }
            result
        })
    }

    unsafe fn go_between(&self) -> ! {
        // SAFETY: system calls on this process's own descriptors, with arrays that `CStrings` has terminated.
        unsafe {
            libc::setsid();
            // The two may have any numbers, 0 and 1 included, so they are moved out of the way first.
            let moved = [self.listener, self.null].map(|descriptor| libc::fcntl(descriptor, libc::F_DUPFD, 3));
            libc::dup2(moved[0], 0);
            libc::dup2(moved[1], 1);
            if syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
                for descriptor in 3..self.descriptor_limit {
                    libc::close(descriptor);
                }
            }
            let collector = clone_without_signal();
            if collector == 0 {
                syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &0u64, 0, 8);
                syscall(libc::SYS_execve, *self.arguments, self.arguments, self.environment);
                // The program's handlers are still in place, and the write may raise `SIGPIPE`.
                syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &u64::MAX, 0, 8);
                syscall(libc::SYS_write, 2, self.cannot_run.as_ptr(), self.cannot_run.len());
            } else if self.adopts_orphans {
                for descriptor in 0..3 {
                    libc::close(descriptor);
                }
                syscall(libc::SYS_wait4, collector, 0, libc::__WALL, 0);
            }
            loop {
                syscall(libc::SYS_exit_group, 0);
            }
        }
    }
}

unsafe fn clone_without_signal() -> c_long {
    // SAFETY: the caller keeps to system calls in the copy.
    unsafe { syscall(libc::SYS_clone, 0, 0, 0, 0, 0) }
}
