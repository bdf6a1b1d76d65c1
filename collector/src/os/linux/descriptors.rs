//! The collector's limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::os::fd::{AsRawFd, OwnedFd};

/// This many descriptors are kept free for handshakes, modules' symbols and the output files.
const RESERVED: u64 = 128;

/// Raises the soft limit to the hard one. A child that is started afterwards would inherit that.
pub fn raise_limit() {
    let hard = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
}

/// Whether enough descriptors are left if this new one is kept. Its number shows how many are in use, since the system
/// always gives out the lowest that is free.
pub fn can_spare(descriptor: &OwnedFd) -> bool {
    getrlimit(Resource::Nofile).current.is_none_or(|limit| descriptor.as_raw_fd() as u64 + RESERVED < limit)
}
