//! A lab for Windows programs: built with MinGW, and run under Wine.

use crate::lab::{Lab, Traced, finish, simulator, tests_path, tool};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub const DRIVER: &[&str] = &["nvcuda.dll"];
pub const IMPORTED_RUNTIME: &[&str] = &["cudart64_13.dll", "nvcuda.dll"];

static SIMULATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    // Otherwise the first test's program starts Wine's own, which keep that test's pipes open.
    let mut boot = Command::new("sh");
    boot.args(["-c", "wineserver -p30; wineboot"]).stdout(Stdio::null()).stderr(Stdio::null());
    assert!(in_prefix(&mut boot).status().unwrap().success());
    simulator("windows")
});

fn in_prefix(command: &mut Command) -> &mut Command {
    // Without its preloader, Wine exits with 1 when the system happens to put its heap where Windows' fixed pages belong.
    // SAFETY: it only makes a system call.
    unsafe {
        command.pre_exec(|| {
            libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
            Ok(())
        })
    };
    command
        .env("WINEPREFIX", tool("wine").canonicalize().expect("scripts/setup has run"))
        .env("WINEDEBUG", "-all")
        .env("WINEDLLOVERRIDES", "mscoree,mshtml=;winedbg.exe=d")
        .env("LC_ALL", "C.UTF-8")
}

/// Where `scripts/test` has built `cutrace.exe`.
fn cutrace_exe() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("x86_64-pc-windows-gnu/debug/cutrace.exe")
}

pub struct Wine(pub Lab);

impl Wine {
    /// Installs `cutrace.exe` alone, and the simulator.
    pub fn new() -> Self {
        let lab = Lab::new();
        fs::hard_link(cutrace_exe(), lab.path("bin/cutrace.exe")).expect("scripts/test has built it");
        for name in ["nvcuda.dll", "cudart64_13.dll", "cudart_delayed.a", "cudart_static.o"] {
            fs::hard_link(SIMULATOR.join(name), lab.path(name)).unwrap();
        }
        Self(lab)
    }

    pub fn with_app(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let wine = Self::new();
        wine.build(source, "app.exe", &[flags]);
        wine
    }

    /// Compiles a file of `tests/programs` into `output`.
    pub fn build(&self, source: impl AsRef<Path>, output: &str, flags: &[&[&str]]) -> &Self {
        let mut compiler = self.0.command("x86_64-w64-mingw32-gcc");
        compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-static", "-o", output]);
        finish(compiler.arg(tests_path("programs").join(source)).args(flags.concat())).assert_success();
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.0.command("wine");
        in_prefix(&mut command).env_remove("LD_LIBRARY_PATH").arg(program);
        command
    }

    /// `cutrace.exe run`, writing `out.cutrace`, `out.trace.json` and `report.json`.
    pub fn run(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("bin/cutrace.exe");
        command.args(["run", "-o", "out", "--json", "report.json"]).args(arguments);
        command
    }

    pub fn trace(&self, arguments: &[&str]) -> Traced {
        self.0.traced(finish(&mut self.run(arguments)))
    }
}
