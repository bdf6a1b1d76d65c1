//! A scratch folder in which to build and trace test programs.

use serde_json::Value;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use tempfile::TempDir;

pub const STATIC_RUNTIME: &[&str] = &["-lcudart_static", "-l:libcuda.so.1"];
pub const SHARED_RUNTIME: &[&str] = &["-l:libcudart.so.13", "-l:libcuda.so.1"];
pub const DRIVER: &[&str] = &["-l:libcuda.so.1"];
const ARM_COMPILER: &str = "aarch64-linux-gnu-gcc";
/// Several distributions for Arm build everything so.
const SIGNS_RETURN_ADDRESSES: &str = "-mbranch-protection=standard";
const EMULATORS_OWN_LINE: &str = "qemu: uncaught target signal 11 (Segmentation fault) - core dumped\n";

pub static SIMULATOR: LazyLock<PathBuf> = LazyLock::new(|| simulator("all"));
static ARM_SIMULATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    make_simulator("arm-sim", &[&format!("CC={ARM_COMPILER} {SIGNS_RETURN_ADDRESSES}"), "AR=aarch64-linux-gnu-ar"])
});

/// Makes a target of the simulator, and returns its folder.
pub fn simulator(target: &str) -> PathBuf {
    make_simulator("sim", &[target])
}

fn make_simulator(folder: &str, arguments: &[&str]) -> PathBuf {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    // Some runners give each test a process of its own.
    let lock = File::create(out.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    finish(Command::new("make").arg("-C").arg(tests_path("sim")).arg(format!("OUT={}", out.display())).args(arguments))
        .assert_success();
    out
}

pub fn tests_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join(relative)
}

/// Where `scripts/setup` has installed something.
pub fn tool(relative: &str) -> PathBuf {
    tests_path("../target/tools").join(relative)
}

/// The x86-64 build of `cutrace`, if `scripts/test-arm` is running these tests under its emulator.
pub fn emulators_host_build() -> Option<PathBuf> {
    std::env::var_os("CUTRACE_X86_64").map(PathBuf::from)
}

/// The folder of a Python for the tests' own processor, such as `python3.13`.
pub fn python_home(name: &str) -> PathBuf {
    tool(if emulators_host_build().is_some() { "arm" } else { "." }).join(name)
}

/// Where `scripts/setup` has installed something in a Python package.
pub fn package(relative: &str) -> PathBuf {
    let python = fs::read_dir(tool("lib")).expect("scripts/setup has run").next().unwrap().unwrap();
    python.path().join("site-packages").join(relative)
}

/// The compiler's flag that finds NVTX's headers.
pub fn nvtx_headers() -> String {
    format!("-isystem{}", package("nvidia/cu13/include").display())
}

/// The files in a folder of `tests/` that have this extension, sorted.
pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(tests_path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

#[derive(Debug)]
pub struct Finished {
    /// The exit status, as a shell reports it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let code = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        Self {
            code,
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap().replace(EMULATORS_OWN_LINE, ""),
        }
    }
}

impl Finished {
    /// The last line of stderr.
    pub fn last_line(&self) -> &str {
        self.stderr.lines().last().unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self
    }
}

pub fn finish(command: &mut Command) -> Finished {
    command.output().unwrap().into()
}

/// Says that this machine cannot run a test, or a part of it.
#[expect(clippy::explicit_write, reason = "the test runner hides what `eprintln!` writes")]
pub fn skip(why: &str) {
    writeln!(std::io::stderr(), "SKIPPED: {}: {why}", std::thread::current().name().unwrap_or_default()).unwrap();
}

pub struct Traced {
    pub run: Finished,
    pub report: Value,
}

/// The rule of each error and warning.
pub fn rules_in(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
    findings.map(|finding| finding["rule"].as_str().unwrap()).collect()
}

/// The line of `main` that a finding or a related call is at.
pub fn main_line(place: &Value) -> u64 {
    let mut frames = place["stack"].as_array().unwrap().iter();
    frames.find(|frame| frame["function"] == "main").unwrap()["line"].as_u64().unwrap()
}

impl Traced {
    #[track_caller]
    pub fn assert_clean(self) -> Self {
        assert_eq!((self.run.code, rules_in(&self.report)), (0, vec![]), "{}", self.run.stderr);
        assert_eq!(self.report["notices"], serde_json::json!([]));
        self
    }
}

pub struct Lab {
    folder: TempDir,
    /// Its programs are for aarch64, and `cutrace` is not.
    is_cross: bool,
}

impl Lab {
    /// Installs the `cutrace` binary alone, as `cargo install` does.
    pub fn new() -> Self {
        let lab = Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), is_cross: false };
        fs::create_dir(lab.path("bin")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_cutrace"), lab.path("bin/cutrace")).unwrap();
        lab
    }

    /// One whose programs and simulator are built for aarch64.
    pub fn for_arm() -> Self {
        Self { is_cross: true, ..Self::new() }
    }

    fn simulator(&self) -> &'static Path {
        if self.is_cross { &ARM_SIMULATOR } else { &SIMULATOR }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("CUTRACE_SANITIZER_LIBRARY", self.simulator().join("libsanitizer-public.so"))
            .env("LD_LIBRARY_PATH", self.simulator());
        for variable in [
            "CUTRACE_OPTIONS",
            "CUTRACE_SESSION",
            "CUTRACE_SESSION_COMMAND",
            "NO_COLOR",
            "RANK",
            "CUTRACE_LOG",
            "LD_PRELOAD",
            "CLICOLOR_FORCE",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn cutrace(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.path("bin/cutrace"));
        command.args(arguments);
        command
    }

    /// Compiles a file of `tests/programs` into `output`.
    pub fn build(&self, source: impl AsRef<Path>, output: &str, flags: &[&[&str]]) -> &Self {
        let mut compiler = self.command(if self.is_cross { ARM_COMPILER } else { "cc" });
        compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-fPIC", "-o", output]);
        compiler.arg(tests_path("programs").join(source)).arg("-L").arg(self.simulator()).arg("-Wl,--as-needed");
        compiler.arg(format!("-Wl,-rpath-link,{}", self.simulator().display()));
        compiler.args((self.is_cross || cfg!(target_arch = "aarch64")).then_some(SIGNS_RETURN_ADDRESSES));
        finish(compiler.args(flags.concat()).arg("-ldl")).assert_success();
        self
    }

    /// A new lab with `source` built as `./app`.
    pub fn with_app(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let lab = Self::new();
        lab.build(source, "app", &[flags]);
        lab
    }

    /// `cutrace run`, writing `out.cutrace`, `out.trace.json` and `report.json`.
    pub fn run(&self, arguments: &[&str]) -> Command {
        self.cutrace(&[&["run", "-o", "out", "--json", "report.json"], arguments].concat())
    }

    pub fn trace(&self, arguments: &[&str]) -> Traced {
        self.traced(finish(&mut self.run(arguments)))
    }

    pub fn traced(&self, run: Finished) -> Traced {
        assert!(self.path("report.json").exists(), "{run:?}");
        Traced { run, report: self.json("report.json") }
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn library(&self) -> String {
        finish(&mut self.cutrace(&["lib-path"])).assert_success().stdout.trim_end().into()
    }

    /// The calls in `out.cutrace`, each with its indentation and without its time, thread, duration and place.
    pub fn dump(&self) -> Vec<String> {
        let text = finish(&mut self.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
        let call = |line: &str| {
            line.splitn(3, ' ').nth(2).unwrap().split(" us").next().unwrap().rsplit_once(", ").unwrap().0.into()
        };
        text.lines().map(call).collect()
    }

    /// How many calls in `out.cutrace` start with this text. A nested call starts with two spaces.
    pub fn count(&self, start: &str) -> usize {
        self.dump().iter().filter(|call| call.starts_with(start)).count()
    }

    pub fn outputs(&self) -> Vec<String> {
        let names =
            fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".cutrace") || name.ends_with(".json")).collect();
        names.sort();
        names
    }
}
