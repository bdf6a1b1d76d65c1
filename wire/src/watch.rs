//! What `--verify` could do about the host's use of a copy's target.

use serde::{Deserialize, Serialize};

/// What became of the pinned target of an asynchronous copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Watch {
    /// Its whole pages are protected until the copy has run.
    Watched,
    /// It covers no whole page.
    TooSmall,
    /// The host may rightly use what lies between its rows.
    HasGaps,
    /// A host function that is queued ahead of the copy may rightly use it.
    BehindHostFunction,
    /// It was reported as `Watched`, and then lost its protection because a host function was queued.
    CutShort,
    /// As many copies as can be watched are pending already.
    TooMany,
    /// The system would not protect its pages, or the device uses the host's page tables and would fault on them too.
    Refused,
}
