//! Where the name of an output leads, and how the output gets there whole.

use crate::os::files::{copy_access, descriptor_named, has_hard_links, is_device};
use anyhow::Result;
use same_file::Handle;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use tempfile::{Builder, NamedTempFile};

pub const STDOUT_NAME: &str = "-";
/// Linux follows no more than this.
const MAX_SYMLINKS: usize = 40;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    Stderr,
    /// A pipe, a device or another open descriptor, which is only ever added to.
    Stream(PathBuf),
    /// An ordinary file, which may not exist yet. Its path has no symlinks.
    File(PathBuf),
}

pub fn cannot_write(path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot write {}", path.display())
}

/// Unlike `canonicalize`, this also follows a symlink to a file that does not exist, and stops at a descriptor.
pub fn follow_symlinks(name: &Path) -> PathBuf {
    let mut path = name.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Some((name, Ok(folder))) = path.file_name().map(|name| (name, path.with_file_name(".").canonicalize()))
        else {
            break;
        };
        path = folder.join(name);
        match path.read_link() {
            Ok(target) if descriptor_named(&path).is_none() => path = folder.join(target),
            _ => break,
        }
    }
    path
}

impl Destination {
    pub fn of(name: &Path) -> Self {
        if name.as_os_str() == STDOUT_NAME {
            return Self::Stdout;
        }
        let path = follow_symlinks(name);
        // Replacing the file that the shell has redirected a stream to would lose what else goes there.
        let is_file_of = |stream: fn() -> io::Result<Handle>| {
            path.is_file() && matches!((stream(), Handle::from_path(&path)), (Ok(open), Ok(named)) if open == named)
        };
        match descriptor_named(&path) {
            Some(1) => Self::Stdout,
            Some(2) => Self::Stderr,
            Some(_) => Self::Stream(path),
            None if is_file_of(Handle::stdout) => Self::Stdout,
            None if is_file_of(Handle::stderr) => Self::Stderr,
            None if is_device(name) => Self::Stream(name.into()),
            None => Self::File(path),
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// A file changes only once `content` has succeeded.
    pub fn write<T>(&self, content: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        match self {
            Self::Stdout => write_buffered(io::stdout(), content),
            Self::Stderr => write_buffered(io::stderr(), content),
            Self::Stream(path) => write_buffered(File::options().append(true).open(path)?, content),
            Self::File(path) => {
                let draft = create_draft(path)?;
                let value = write_buffered(draft.as_file(), content)?;
                publish(draft, path)?;
                Ok(value)
            }
        }
    }
}

pub fn write_buffered<T>(out: impl Write, content: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let value = content(&mut out)?;
    out.flush()?;
    Ok(value)
}

fn create_draft(path: &Path) -> io::Result<NamedTempFile> {
    let (mut builder, folder) = (Builder::new(), path.with_file_name("."));
    builder.prefix("cutrace-").suffix(".partial");
    if path.exists() {
        // The draft is private until it gets the old file's mode. That file may be writable though its folder is not.
        builder.tempfile_in(folder).or_else(|_| builder.tempfile())
    } else {
        builder.make_in(folder, |draft| File::options().read(true).write(true).create_new(true).open(draft))
    }
}

/// A rename is atomic, but it would cut hard links or change the owner, and it fails on a file that is a mount point.
/// Such a file is overwritten instead.
fn publish(mut draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let is_alike = |old| copy_access(&old, draft.as_file()).is_ok() && !has_hard_links(&old);
    if fs::metadata(path).ok().is_none_or(is_alike) {
        match draft.persist(path) {
            Ok(_) => return Ok(()),
            Err(refused) => draft = refused.file,
        }
    }
    draft.rewind()?;
    let mut file = File::create(path)?;
    io::copy(draft.as_file_mut(), &mut file).map(drop).inspect_err(|_| _ = file.set_len(0))
}
