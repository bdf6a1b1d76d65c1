//! The named pipe through which the driver is asked for a core dump. A file of any other kind is left alone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

/// Fails at once if nobody is reading it.
pub fn signal(path: &Path) -> io::Result<()> {
    let mut pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
    if pipe.metadata()?.file_type().is_fifo() { pipe.write_all(&[0]) } else { Err(io::Error::other("that is no pipe")) }
}

pub fn remove(path: &Path) {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
        let _ = fs::remove_file(path);
    }
}
