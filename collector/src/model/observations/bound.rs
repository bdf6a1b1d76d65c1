//! The bounds on what the model keeps, past which a mistake may go unseen.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    ArrayElements,
    UnfinishedStreams,
    UnfinishedUses,
    GraphBranches,
    CaptureEscapes,
    UploadedPointers,
    Scans,
    CheckedLaunches,
}

impl Bound {
    /// What went unchecked.
    pub fn consequence(self) -> &'static str {
        match self {
            Self::ArrayElements => {
                "a call had too long an array, such as a batch of copies, and its last elements went unchecked"
            }
            Self::UnfinishedStreams => "too many streams had unfinished work, so races with the idlest went unchecked",
            Self::UnfinishedUses => {
                "an allocation had too many unfinished uses, so races with the oldest went unchecked"
            }
            Self::GraphBranches => "a graph was too large for all its branches to be checked for races",
            Self::CaptureEscapes => "too much work ran beside a stream capture for all of it to be checked for escapes",
            Self::UploadedPointers => {
                "a kernel was given too many uploaded pointers for all of them to be checked against freed memory"
            }
            Self::Scans => "--values got digests of scans that were too old to be known, so they went unchecked",
            Self::CheckedLaunches => {
                "--kernels or --races saw a mistake in a launch that was too old to be known, so it went unreported"
            }
        }
    }
}
