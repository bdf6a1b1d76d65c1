//! The driver has no pipe for core dumps on Windows, so `--on-hang dump` is refused before these are needed.

use std::io;
use std::path::Path;

pub fn signal(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn remove(_: &Path) {}
