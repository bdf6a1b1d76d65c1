//! Starts the program with the library in it.

use super::job::Job;
use super::listener::Listener;
use super::watch;
use crate::event::{Ending, Signal};
use cutrace_wire::os::inject::{ensure_64_bit, load_first, system_function};
use cutrace_wire::os::{check, own};
use std::ffi::OsString;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, io, ptr};
use windows_sys::Win32::Foundation::{ERROR_BAD_EXE_FORMAT, ERROR_EXE_MACHINE_TYPE_MISMATCH};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CreateProcessW, CreateRemoteThread, GetStartupInfoW, INFINITE, PROCESS_INFORMATION, ResumeThread,
    STARTUPINFOW, TerminateProcess, WaitForSingleObject,
};
use windows_sys::s;

const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Program {
    pub job: Job,
    pub executable: String,
    process: OwnedHandle,
    pid: u32,
}

/// The console sends Ctrl-C to the program too. We stay for the report.
extern "system" fn note_interrupt(_event: u32) -> i32 {
    INTERRUPTED.store(true, Relaxed);
    1
}

/// Our own command line after so many words, exactly as it was typed: each program splits its line in its own way.
fn command_line_after(words: usize) -> Vec<u16> {
    // SAFETY: the line ends in 0, and nothing past that is read.
    let line: Vec<u16> = unsafe { (0..).map(|at| *GetCommandLineW().add(at)).take_while(|unit| *unit != 0).collect() };
    let (mut begun, mut in_word, mut is_quoted, mut is_escaped) = (0, false, false, false);
    let rest = line.into_iter().skip_while(|unit| {
        let character = char::from_u32((*unit).into());
        let was_in_word = std::mem::replace(&mut in_word, is_quoted || !matches!(character, Some(' ' | '\t')));
        begun += usize::from(in_word && !was_in_word);
        is_quoted ^= character == Some('"') && !is_escaped;
        is_escaped = character == Some('\\') && !is_escaped;
        begun <= words
    });
    rest.chain([0]).collect()
}

impl Program {
    pub fn start(
        command: &[OsString],
        library: &Path,
        variables: &[(&str, &str)],
        listener: &Listener,
    ) -> io::Result<Self> {
        let mut line = command_line_after(env::args_os().len() - command.len());
        let (mut startup, mut made) = (STARTUPINFOW::default(), PROCESS_INFORMATION::default());
        // SAFETY: Windows locks its environment. All pointers are valid or null, and both handles are new.
        let (process, thread) = unsafe {
            for (name, value) in variables.iter() {
                env::set_var(name, value);
            }
            if env::var_os(NVTX_VARIABLE).is_none() {
                env::set_var(NVTX_VARIABLE, library);
            }
            SetConsoleCtrlHandler(Some(note_interrupt), 1);
            GetStartupInfoW(&mut startup);
            let (name, access, none) = (ptr::null(), ptr::null(), ptr::null());
            check(CreateProcessW(
                name,
                line.as_mut_ptr(),
                access,
                access,
                1,
                CREATE_SUSPENDED,
                none,
                name,
                &startup,
                &mut made,
            ))
            .map_err(name_format)?;
            (own(made.hProcess)?, own(made.hThread)?)
        };
        let (pid, executable) = (made.dwProcessId, command[0].to_string_lossy().replace('\\', "/"));
        let program = Self { job: Job::of(pid), executable, process, pid };
        let injected = program.inject(library, listener);
        // SAFETY: both handles are open.
        unsafe {
            match injected {
                Ok(()) => _ = ResumeThread(thread.as_raw_handle()),
                Err(_) if TerminateProcess(program.process.as_raw_handle(), 1) == 0 => {}
                Err(_) => _ = WaitForSingleObject(program.process.as_raw_handle(), INFINITE),
            }
        }
        injected.map(|()| program)
    }

    /// A thread of its own loads the library, so that we know the outcome before the program runs.
    fn inject(&self, library: &Path, listener: &Listener) -> io::Result<()> {
        ensure_64_bit(self.process.as_handle())?;
        let failed =
            |why: &dyn std::fmt::Display| io::Error::other(format!("cannot inject {}: {why}", library.display()));
        // SAFETY: the thread only calls a function without effects, and its handle is new.
        let thread = unsafe {
            let (process, idle) = (self.process.as_raw_handle(), system_function(s!("GetCurrentProcessId")));
            own(CreateRemoteThread(process, ptr::null(), 0, idle, ptr::null(), CREATE_SUSPENDED, ptr::null_mut()))
        };
        let thread = thread.map_err(|error| failed(&error))?;
        load_first(self.process.as_handle(), thread.as_handle(), library).map_err(|error| failed(&error))?;
        // SAFETY: the handle is open.
        unsafe {
            ResumeThread(thread.as_raw_handle());
            WaitForSingleObject(thread.as_raw_handle(), INFINITE);
        }
        // That thread was the first to run, so it has also loaded the program's own DLLs.
        match Signal::from_exception(watch::thread_result(&thread)) {
            _ if listener.has_library_started() => Ok(()),
            Some(exception) => Err(io::Error::other(format!("it ended with {exception} while its DLLs were loaded"))),
            None => Err(failed(&"it did not load, or is from another build")),
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// On Windows, a process that cannot reach us says so itself.
    pub fn take_stray(&self) -> Option<(u32, String)> {
        None
    }

    /// Returns whether Ctrl-C has been pressed.
    pub fn take_interrupt(&mut self) -> bool {
        INTERRUPTED.swap(false, Relaxed)
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        watch::ending(&self.process)
    }
}

pub fn exit(code: u32) -> ! {
    std::process::exit(code.cast_signed())
}

/// Rewords the errors about a program's format. Windows' own messages for them have a `%1` in them, and do not say that
/// the program must be 64-bit.
fn name_format(error: io::Error) -> io::Error {
    match error.raw_os_error().map(i32::cast_unsigned) {
        Some(ERROR_BAD_EXE_FORMAT | ERROR_EXE_MACHINE_TYPE_MISMATCH) => {
            io::Error::other("it is not a 64-bit Windows program")
        }
        _ => error,
    }
}
