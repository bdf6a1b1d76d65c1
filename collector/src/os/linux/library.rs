//! Finds the preloadable library, or unpacks the copy that this program carries.

use anyhow::{Context, Result, bail, ensure};
use rustix::process::geteuid;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

const NAME: &str = "libcutrace.so";
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// `LD_PRELOAD` splits at spaces and colons, and has no way to quote them.
fn can_preload(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

pub fn locate() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find the cutrace program's own path")?;
    let installed = [program.with_file_name(NAME), program.with_file_name("../lib").join(NAME)];
    if let Some(path) = installed.iter().filter_map(|path| path.canonicalize().ok()).find(|path| can_preload(path)) {
        return Ok(path);
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|cache| cache.join("cutrace"));
    let temporary = env::temp_dir().join(format!("cutrace-{}", geteuid().as_raw()));
    let mut reasons = Vec::new();
    for root in cache.into_iter().chain([temporary]) {
        match unpack(&root, &program) {
            Ok(path) => return Ok(path),
            // Another folder would not help.
            Err(error)
                if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::FileTooLarge) =>
            {
                return Err(error.context(format!("cannot unpack {NAME}")));
            }
            Err(error) => reasons.push(format!("{}: {error:#}", root.display())),
        }
    }
    bail!("cannot unpack {NAME} ({}); set XDG_CACHE_HOME to a folder of your own", reasons.join("; "))
}

/// Makes `folder`, and returns its real path if no other user can change what is in it.
fn private_folder(folder: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (own, user) = (fs::symlink_metadata(folder)?, geteuid().as_raw());
    ensure!(
        own.is_dir() && own.uid() == user && own.mode() & (libc::S_IWGRP | libc::S_IWOTH) == 0,
        "it is not yours alone"
    );
    let folder = folder.canonicalize()?;
    for above in folder.ancestors().skip(1) {
        let metadata = fs::metadata(above)?;
        // In a sticky folder such as /tmp, only an entry's owner can replace it.
        let open = metadata.mode() & libc::S_IWOTH != 0 && metadata.mode() & libc::S_ISVTX == 0;
        ensure!(!open, "other users can write to {}", above.display());
    }
    Ok(folder)
}

fn unpack(root: &Path, program: &Path) -> Result<PathBuf> {
    let key = BuildHasherDefault::<DefaultHasher>::default().hash_one((EMBEDDED, program));
    let folder = private_folder(&private_folder(root)?.join(format!("{key:016x}")))?;
    let path = folder.join(NAME);
    ensure!(can_preload(&path), "LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign");
    let no_exec = rustix::fs::statvfs(&folder)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC);
    ensure!(!no_exec, "its file system does not allow programs");
    if !fs::read(&path).is_ok_and(|found| found == EMBEDDED) {
        // Renamed into place, since another cutrace may be loading it.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(EMBEDDED)?;
        file.persist(&path).map_err(io::Error::from)?;
    }
    // The library looks for its collector beside itself.
    match symlink(program, folder.join("cutrace")) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(path),
    }
}
