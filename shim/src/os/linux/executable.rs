//! Tells from a program's file whether `LD_PRELOAD` can reach it. Only [`at_load`] allocates, so the rest works after `vfork`.

use super::environment::Environment;
use super::{modules, scratch};
use crate::arch::machine_code;
use memchr::memmem;
use memmap2::Mmap;
use object::NativeEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags, Stat, StatVfsMountFlags};
use rustix::process::{getegid, geteuid, getgid, getuid};
use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

/// The kernel's limits for scripts: how long the first line may be, and how many may each name the next.
const FIRST_LINE: usize = 256;
const NESTED_SCRIPTS: u32 = 5;
const GO_SECTION: &[u8] = b".go.buildinfo";
/// The driver runs this setuid program to make its device files.
const DRIVERS_HELPER: &[u8] = b"/nvidia-modprobe";

#[derive(Clone, Copy, PartialEq)]
pub enum Executable {
    /// There is no such program, at least not from this directory.
    Missing,
    /// This process's loader starts it, or nothing says otherwise.
    Ordinary,
    /// The same, but it is written in Go, and can start programs without going through the C library.
    GoLauncher,
    /// Its loader is another, such as musl's or the 32-bit one.
    Foreign,
    Static {
        may_load_cuda: bool,
        may_start_programs: bool,
    },
    /// It gains privileges, so the loader drops `LD_PRELOAD`.
    Privileged,
    /// It is [`DRIVERS_HELPER`], which gains privileges and does not use CUDA.
    DriversHelper,
}

static OWN_LOADER: OnceLock<Option<CString>> = OnceLock::new();

pub fn at_load() {
    let is_loader = |module: &&modules::Module<'_>| module.exported_variable(modules::LOADER_STATE).is_some();
    OWN_LOADER.get_or_init(|| modules::with_all(|all| Some(all.iter().find(is_loader)?.name.to_owned())));
}

fn is_own_loader(file: &Stat) -> bool {
    let own = OWN_LOADER.get().and_then(|path| fs::stat(path.as_deref()?).ok());
    own.is_some_and(|own| (own.st_dev, own.st_ino) == (file.st_dev, file.st_ino))
}

fn gains_privileges(file: BorrowedFd<'_>, stat: &Stat) -> bool {
    let mode = Mode::from_raw_mode(stat.st_mode);
    let user = if mode.contains(Mode::SUID) { stat.st_uid } else { geteuid().as_raw() };
    let group = if mode.contains(Mode::SGID | Mode::XGRP) { stat.st_gid } else { getegid().as_raw() };
    let has_capabilities =
        || !getuid().is_root() && fs::fgetxattr(file, c"security.capability", &mut [0u8; 32]).is_ok();
    let is_prevented = || {
        rustix::thread::no_new_privs() == Ok(true)
            || fs::fstatvfs(file).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOSUID))
    };
    (getuid(), getgid()) != (geteuid(), getegid())
        || ((user, group) != (getuid().as_raw(), getgid().as_raw()) || has_capabilities()) && !is_prevented()
}

impl Executable {
    /// An empty `path` means `folder` itself, as for `execveat`.
    pub fn at(folder: BorrowedFd<'_>, path: &CStr) -> Self {
        Self::behind_scripts(folder, path, 0)
    }

    /// The program that `execvp` would run.
    pub fn on_path(name: &CStr, own: Environment<'_>) -> Self {
        if name.to_bytes().contains(&b'/') {
            return Self::at(CWD, name);
        }
        let folders = own.get(b"PATH").unwrap_or(c"/bin:/usr/bin").to_bytes().split(|byte| *byte == b':');
        let mut found = folders.filter_map(|folder| {
            let pieces = [if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes_with_nul()];
            scratch::with_bytes(pieces.iter().map(|piece| piece.len()).sum(), |path| {
                let mut free = &mut *path;
                pieces.iter().for_each(|piece| _ = free.write(piece));
                CStr::from_bytes_with_nul(path).map_or(Self::Missing, |path| Self::at(CWD, path))
            })
        });
        found.find(|program| *program != Self::Missing).unwrap_or(Self::Missing)
    }

    fn behind_scripts(folder: BorrowedFd<'_>, path: &CStr, scripts: u32) -> Self {
        let may_run = path.is_empty() || fs::accessat(folder, path, Access::EXEC_OK, AtFlags::empty()).is_ok();
        let stat = fs::statat(folder, path, AtFlags::EMPTY_PATH).ok().filter(|_| may_run && scripts < NESTED_SCRIPTS);
        let Some(stat) = stat.filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) else {
            return Self::Missing;
        };
        if path.to_bytes().ends_with(DRIVERS_HELPER) {
            return Self::DriversHelper;
        }
        let opened = fs::openat(folder, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let file = opened.as_ref().map_or(folder, AsFd::as_fd);
        let mut line = [0; FIRST_LINE];
        let length = rustix::io::pread(file, &mut line[..FIRST_LINE - 1], 0).unwrap_or(0);
        if let [b'#', b'!', rest @ ..] = &mut line {
            let start = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            rest[start..].iter_mut().filter(|byte| b" \t\n".contains(byte)).for_each(|byte| *byte = 0);
            let interpreter = CStr::from_bytes_until_nul(&rest[start..]).ok().filter(|path| !path.is_empty());
            return interpreter.map_or(Self::Ordinary, |path| Self::behind_scripts(CWD, path, scripts + 1));
        }
        if gains_privileges(file, &stat) {
            return Self::Privileged;
        }
        if !line[..length].starts_with(&object::elf::ELFMAG) || is_own_loader(&stat) {
            return Self::Ordinary;
        }
        // SAFETY: it is only read. A program that changes while it is being started would not run either.
        unsafe { Mmap::map(&file) }.map_or(Self::Ordinary, |data| Self::of_elf(&data).unwrap_or(Self::Foreign))
    }

    fn of_elf(data: &[u8]) -> Option<Self> {
        let elf = FileHeader64::<NativeEndian>::parse(data).ok()?;
        let has = |text: &[u8]| memmem::find(data, text).is_some();
        // Go passes the number of a system call as an argument, and keeps its functions' names even when stripped.
        let has_go_exec = || has(b"syscall.forkExec") || has(b"syscall.Exec");
        let headers = elf.program_headers(NativeEndian, data).ok()?;
        let Some(loader) = headers.iter().find(|header| header.p_type(NativeEndian) == object::elf::PT_INTERP) else {
            let may_start_programs = machine_code::EXEC_CALLS.iter().any(|code| has(code)) || has_go_exec();
            return Some(Self::Static { may_load_cuda: has(b"libcuda.so"), may_start_programs });
        };
        let is_go = || {
            elf.sections(NativeEndian, data).is_ok_and(|all| all.section_by_name(NativeEndian, GO_SECTION).is_some())
        };
        Some(match fs::stat(CStr::from_bytes_until_nul(loader.data(NativeEndian, data).ok()?).ok()?) {
            Err(_) => Self::Missing,
            Ok(loader) if !is_own_loader(&loader) => Self::Foreign,
            Ok(_) if is_go() && has_go_exec() => Self::GoLauncher,
            Ok(_) => Self::Ordinary,
        })
    }
}

/// Whether the loader of a child could open the library. That may end with a change of user or of the root directory.
pub fn can_preload(library: &CStr) -> bool {
    !library.to_bytes().iter().any(|byte| b" :$".contains(byte)) && fs::access(library, Access::READ_OK).is_ok()
}
