//! What can happen to device memory.

use cutrace_wire::pool::PoolChange;
use std::ops::Range;

/// Something that has happened to memory. Events come in the order of the host.
pub enum MemoryEvent {
    Allocated {
        range: Range<u64>,
        padding: u64,
        owner: Owner,
        contents: Contents,
    },
    Freed {
        address: u64,
        size: Option<u64>,
        stays_mapped: bool,
    },
    /// An allocation that the shim has kept from the program.
    Held(Range<u64>, Owner),
    /// Memory that is not followed, such as pinned memory or a module's variables.
    Foreign(Range<u64>),
    Pool {
        change: PoolChange,
        is_capturing: bool,
    },
    Written(Range<u64>),
    /// Something may write all of the allocation or block there, unless that belongs to the context `checked_in`.
    Given {
        address: u64,
        checked_in: Option<u64>,
    },
    /// Work whose arguments are unknown may have written all that is alive.
    AllWritten,
    ContextEnded(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub context: u64,
    /// The host writes such memory directly.
    pub is_managed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Unwritten,
    Written,
}
