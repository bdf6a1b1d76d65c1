//! Says why something failed.

use crate::report::say;
use crate::{live, os, text};
use std::io;

/// The system's own words for a file-size limit, "File too large", do not say that a setting is the cause.
pub fn say_failure(error: &anyhow::Error) {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    match os::file_size_limit().filter(|_| causes.any(|cause| cause.kind() == io::ErrorKind::FileTooLarge)) {
        Some(limit) => say(&format!("{error:#}; the file-size limit (ulimit -f) is {}", text::bytes(limit))),
        None => say(&format!("{error:#}")),
    }
}

/// The system counts shared memory as a file too.
pub fn warn_if_file_size_limit_stops_tracing() {
    let needed = live::LARGEST_SHARED_MEMORY;
    if let Some(limit) = os::file_size_limit().filter(|limit| *limit < needed) {
        let (limit, needed) = (text::bytes(limit), text::bytes(needed));
        say(&format!("the file-size limit (ulimit -f) is {limit}, and tracing needs {needed} of shared memory"));
    }
}
