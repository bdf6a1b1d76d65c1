//! The ways to waste time, with the words for each.

use crate::frameworks::Fix;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Waste {
    NeedlessWait,
    PageableCopy,
    AllocationChurn,
    LaunchBound,
    IdleDevice,
}

pub struct Rule {
    pub id: &'static str,
    pub summary: &'static str,
    pub explanation: &'static str,
    pub help: &'static str,
    /// A framework may have its own words for the help.
    pub(super) fix: Fix,
    /// It follows "0.4 s are lost".
    pub(super) because: &'static str,
    /// It labels the line, before the count and the loss.
    pub(super) deed: &'static str,
}

impl Waste {
    pub const ALL: [Self; 5] =
        [Self::NeedlessWait, Self::PageableCopy, Self::AllocationChurn, Self::LaunchBound, Self::IdleDevice];

    pub fn rule(self) -> &'static Rule {
        match self {
            Self::NeedlessWait => &Rule {
                id: "needless-wait",
                summary: "A line waits for the GPU again and again, so that the host and the GPU take turns",
                explanation: "While the host waits, it queues nothing, and afterwards the GPU is idle until the host has caught up. \
                    The wait may be hidden in `.item()`, in a tensor in an `if`, or in a result whose size the host has to learn, \
                    such as that of `nonzero`. A wait that leaves the GPU busy nearly all the time draws no advice.",
                help: "keep the value on the device, or wait for it less often",
                fix: Fix::KeepOnDevice,
                because: "while the host and the GPU take turns",
                deed: "waits for the GPU",
            },
            Self::PageableCopy => &Rule {
                id: "pageable-copy",
                summary: "A line blocks in copies from or to memory that is not pinned",
                explanation: "The driver moves such a copy piece by piece through a pinned buffer of its own. That is slower than \
                    a direct copy, and blocks the host even if the call is asynchronous. Copies of up to 64 KiB do not count.",
                help: "allocate the host's buffer once with `cudaMallocHost`, or pin it with `cudaHostRegister`",
                fix: Fix::Pin,
                because: "in copies of pageable memory",
                deed: "blocks in a copy",
            },
            Self::AllocationChurn => &Rule {
                id: "allocation-churn",
                summary: "A line allocates and frees through the driver again and again, or makes a pool do so",
                explanation: "The driver maps and unmaps pages for each such call, and a free also waits for the GPU. The advice is \
                    at the line that allocates. For a pool's segments it is at the line that makes the pool give them back.",
                help: "keep the buffer from one round to the next, or use a pool such as that of `cudaMallocAsync` with a release threshold",
                fix: Fix::KeepCache,
                because: "while the driver allocates and frees memory",
                deed: "has the driver free memory",
            },
            Self::LaunchBound => &Rule {
                id: "launch-bound",
                summary: "A line launches kernels that are shorter than their launches",
                explanation: "The GPU finishes each kernel before the host has queued the next, so a faster kernel would gain \
                    nothing. This rule needs `--gpu`. Tracing makes each launch slower, so the gain without it is smaller.",
                help: "capture the launches in a CUDA graph, or fuse the kernels",
                fix: Fix::LaunchLess,
                because: "between kernels that are shorter than their launches",
                deed: "launches a short kernel",
            },
            Self::IdleDevice => &Rule {
                id: "idle-device",
                summary: "A line is the first call after long gaps in which the GPU has nothing to do",
                explanation: "For a millisecond or more at a time, the program makes no CUDA call and has no work queued, as behind \
                    a slow data loader. The time goes to the host's code between the two lines that the advice shows.",
                help: "do the host's work between these two calls in another thread while the GPU runs, or make it faster",
                fix: Fix::WorkAhead,
                because: "in gaps in which the GPU has nothing to do",
                deed: "the first call after the gap",
            },
        }
    }
}
