//! Exports the functions that start a program, so that it is traced whatever its environment, or the collector learns
//! that it is not. All but `system` and `popen` may run after `vfork`, so they take no lock and allocate nothing.

use crate::arch::exports::define_variadic_export;
use crate::os::connection;
use crate::os::environment::Environment;
use crate::os::executable::{self, Executable};
use crate::os::inheritance::{self, Inheritance};
use crate::os::loader::{hidden_function, hidden_functions};
use crate::record::shield::shielded;
use cutrace_wire::os::Escape;
use libc::{FILE, c_char, c_int, c_void, pid_t};
use rustix::fs::CWD;
use std::ffi::{CStr, CString};
use std::os::fd::BorrowedFd;

type Text = *const c_char;
type Arguments = *const Text;
type Settings = *const c_void;

const SHELL: &CStr = c"/bin/sh";

hidden_functions! {
    fn execve(path: Text, arguments: Arguments, child: Environment<'_>) -> c_int;
    fn execvpe(name: Text, arguments: Arguments, child: Environment<'_>) -> c_int;
    fn fexecve(file: c_int, arguments: Arguments, child: Environment<'_>) -> c_int;
    fn posix_spawn(pid: *mut pid_t, path: Text, files: Settings, attributes: Settings, arguments: Arguments, child: Environment<'_>) -> c_int;
    fn posix_spawnp(pid: *mut pid_t, name: Text, files: Settings, attributes: Settings, arguments: Arguments, child: Environment<'_>) -> c_int;
    fn system(command: Text) -> c_int;
    fn popen(command: Text, mode: Text) -> *mut FILE;
}

pub fn prepare() {
    next::find_all();
    executable::at_load();
}

/// A program, as a call names it.
#[derive(Clone, Copy)]
enum Program<'a> {
    At(BorrowedFd<'a>, &'a CStr),
    OnPath(&'a CStr, Environment<'a>),
}

impl Program<'_> {
    fn examine(self) -> Executable {
        match self {
            Self::At(folder, path) => Executable::at(folder, path),
            Self::OnPath(name, own) => Executable::on_path(name, own),
        }
    }

    fn announce(self, escape: Escape) {
        let (Self::At(_, name) | Self::OnPath(name, _)) = self;
        shielded(|| connection::announce(escape, name));
    }
}

/// What has to be added to `child`, if anything. The collector is told of a program that may use CUDA untraced.
fn additions(program: Program<'_>, child: Environment<'_>) -> Option<&'static Inheritance> {
    // With that variable, which `ldd` sets, the loader only lists the libraries.
    let own = inheritance::get().filter(|_| child.get(b"LD_TRACE_LOADED_OBJECTS").is_none())?;
    let (file, can_preload) = shielded(|| (program.examine(), executable::can_preload(&own.library)))?;
    let is_lost = own.is_lost_in(child);
    let escape = match file {
        Executable::Missing | Executable::Ordinary if can_preload => return (!own.is_whole_in(child)).then_some(own),
        Executable::GoLauncher if can_preload => {
            // It is traced itself, but it would hand on its environment without the hidden variables.
            if is_lost {
                program.announce(Escape::Static);
            }
            return (!own.is_whole_in(child)).then_some(own);
        }
        Executable::Ordinary | Executable::GoLauncher => Escape::Unloadable,
        Executable::Foreign if is_lost => Escape::Unloadable,
        Executable::Static { may_load_cuda, may_start_programs } if may_load_cuda || may_start_programs && is_lost => {
            Escape::Static
        }
        Executable::Privileged => Escape::Privileged,
        _ => return None,
    };
    program.announce(escape);
    None
}

fn start(program: Program<'_>, child: Environment<'_>, run: impl Fn(Environment<'_>) -> c_int) -> c_int {
    let Some(own) = additions(program, child) else { return run(child) };
    own.with_changes(child, &run).unwrap_or_else(|| {
        program.announce(Escape::Unloadable);
        run(child)
    })
}

/// A null path is left for the system to refuse.
unsafe fn text<'a>(text: Text) -> Option<&'a CStr> {
    // SAFETY: the program has passed it as a C string.
    unsafe { text.as_ref().map(|first| CStr::from_ptr(first)) }
}

unsafe fn at<'a>(folder: c_int, path: Text) -> Program<'a> {
    // SAFETY: the program has passed both. A descriptor that is not open only makes the system's calls fail.
    unsafe {
        Program::At(if folder < 0 { CWD } else { BorrowedFd::borrow_raw(folder) }, text(path).unwrap_or_default())
    }
}

unsafe fn on_path<'a>(name: Text) -> Program<'a> {
    // SAFETY: the C library is about to read the same name and environment.
    unsafe { Program::OnPath(text(name).unwrap_or_default(), Environment::current()) }
}

/// Defines exports whose bodies pass the program's own arguments on.
macro_rules! exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the arguments are the program's own to a function of this name.
            unsafe { $body }
        }
    )*};
}

exports! {
    fn execve(path: Text, arguments: Arguments, child: Environment<'_>) -> c_int {
        execute(path, arguments, child)
    }
    fn execv(path: Text, arguments: Arguments) -> c_int {
        execute_in_own_environment(path, arguments)
    }
    fn execvpe(name: Text, arguments: Arguments, child: Environment<'_>) -> c_int {
        start(on_path(name), child, |child| next::execvpe(name, arguments, child))
    }
    fn execvp(name: Text, arguments: Arguments) -> c_int {
        search_and_execute(name, arguments)
    }
    fn fexecve(file: c_int, arguments: Arguments, child: Environment<'_>) -> c_int {
        start(at(file, c"".as_ptr()), child, |child| next::fexecve(file, arguments, child))
    }
    // Before glibc 2.34 there is no such function to call.
    fn execveat(folder: c_int, path: Text, arguments: Arguments, child: Environment<'_>, flags: c_int) -> c_int {
        start(at(folder, path), child, |child| {
            libc::syscall(libc::SYS_execveat, folder, path, arguments, child.array(), flags) as c_int
        })
    }
    fn posix_spawn(
        pid: *mut pid_t, path: Text, files: Settings, attributes: Settings, arguments: Arguments, child: Environment<'_>
    ) -> c_int {
        start(at(libc::AT_FDCWD, path), child, |child| {
            next::posix_spawn(pid, path, files, attributes, arguments, child)
        })
    }
    fn posix_spawnp(
        pid: *mut pid_t, name: Text, files: Settings, attributes: Settings, arguments: Arguments, child: Environment<'_>
    ) -> c_int {
        start(on_path(name), child, |child| next::posix_spawnp(pid, name, files, attributes, arguments, child))
    }
    fn system(command: Text) -> c_int {
        next::system(with_additions(command).as_deref().map_or(command, CStr::as_ptr))
    }
    fn popen(command: Text, mode: Text) -> *mut FILE {
        next::popen(with_additions(command).as_deref().map_or(command, CStr::as_ptr), mode)
    }
}

define_variadic_export!(execl, execute_in_own_environment);
define_variadic_export!(execlp, search_and_execute);
define_variadic_export!(execle, execute_in_last_argument);

unsafe fn execute(path: Text, arguments: Arguments, child: Environment<'_>) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { start(at(libc::AT_FDCWD, path), child, |child| next::execve(path, arguments, child)) }
}

unsafe extern "C" fn execute_in_own_environment(path: Text, arguments: Arguments) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { execute(path, arguments, Environment::current()) }
}

unsafe extern "C" fn execute_in_last_argument(path: Text, arguments: Arguments) -> c_int {
    // SAFETY: the environment follows the null that ends the arguments.
    unsafe {
        let count = (0..).take_while(|at| !(*arguments.add(*at)).is_null()).count();
        execute(path, arguments, Environment::new((*arguments.add(count + 1)).cast()))
    }
}

unsafe extern "C" fn search_and_execute(name: Text, arguments: Arguments) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { start(on_path(name), Environment::current(), |child| next::execvpe(name, arguments, child)) }
}

/// The C library starts its shell without going through an export. So that shell sets the variables, and becomes another.
unsafe fn with_additions(command: Text) -> Option<CString> {
    // SAFETY: the C library is about to read the same command and environment.
    let (command, child) = unsafe { (text(command)?, Environment::current()) };
    let own = additions(Program::At(CWD, SHELL), child)?;
    let quoted = |word: &[u8]| {
        [b" '", &word.split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..])[..], b"'"].concat()
    };
    let mut changes = Vec::new();
    own.write_changes(child, |piece| changes.extend(piece));
    let entries: Vec<_> = changes.split(|byte| *byte == 0).filter(|it| !it.is_empty()).flat_map(quoted).collect();
    let command = quoted(command.to_bytes());
    CString::new([b"export", &entries[..], b"; exec ", SHELL.to_bytes(), b" -c --", &command, b" sh"].concat()).ok()
}
