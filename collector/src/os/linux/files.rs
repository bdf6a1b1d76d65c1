//! What it takes to put one file in the place of another, and the names of open descriptors.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// Gives `to` the mode, the owner and the group of `from`. The mode is set even if the others cannot be.
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    let owned = fchown(to, Some(from.uid()), Some(from.gid()));
    to.set_permissions(from.permissions()).and(owned)
}

pub fn has_hard_links(file: &Metadata) -> bool {
    file.nlink() > 1
}

/// The descriptor of this process that a path such as `/dev/fd/3` stands for. Its folder must be canonical.
pub fn descriptor_named(path: &Path) -> Option<u32> {
    path.strip_prefix(Path::new("/proc/self/fd").canonicalize().ok()?).ok()?.to_str()?.parse().ok()
}

/// Whether `name` leads to anything but an ordinary file.
pub fn is_device(name: &Path) -> bool {
    name.exists() && !name.is_file()
}
