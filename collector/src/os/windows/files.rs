//! What it takes to put one file in the place of another, and the names of open descriptors.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

/// Only the read-only flag is copied. A new file inherits its access list from its folder.
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    to.set_permissions(from.permissions())
}

/// Stable Rust does not give the number of links here.
pub fn has_hard_links(_: &Metadata) -> bool {
    false
}

/// Handles have no paths here.
pub fn descriptor_named(_: &Path) -> Option<u32> {
    None
}

/// A name such as `NUL` stands for a device in every folder, and has no metadata.
pub fn is_device(name: &Path) -> bool {
    let is_reserved = std::path::absolute(name).is_ok_and(|path| path.to_string_lossy().starts_with(r"\\.\"));
    is_reserved || name.exists() && !name.is_file()
}
