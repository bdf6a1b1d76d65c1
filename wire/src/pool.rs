//! What a memory pool does with its blocks, in the same terms for every framework.

use crate::tensor::TensorType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::FromRepr)]
pub enum Pool {
    PyTorch,
    CuPy,
    /// Any allocator that describes itself through NVTX's memory extension. NVTX calls its blocks regions.
    Nvtx,
    /// The pool that JAX uses.
    Xla,
    TensorFlow,
    /// The pools of RAPIDS.
    Rmm,
}

impl Pool {
    pub fn name(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorch",
            Self::CuPy => "CuPy",
            Self::Nvtx => "NVTX",
            Self::Xla => "XLA",
            Self::TensorFlow => "TensorFlow",
            Self::Rmm => "RMM",
        }
    }

    /// What its users call a block.
    pub fn block_noun(self) -> &'static str {
        match self {
            Self::PyTorch | Self::TensorFlow => "tensor",
            Self::CuPy | Self::Xla => "array",
            Self::Nvtx => "pool block",
            Self::Rmm => "buffer",
        }
    }
}

/// The handle that `nvtxMemHeapRegister` returned. They count from 1 in each process, and are not used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HeapId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub pool: Pool,
    pub address: u64,
    /// What the program asked for. Where that is not known, it is `pool_size`.
    pub size: u64,
    /// What the pool counts as in use, after rounding up.
    pub pool_size: u64,
    /// The device's number, which NVTX does not give.
    pub device: Option<u32>,
    /// The handle of the stream that the pool keeps the block for. 0 is the default stream.
    pub stream: Option<u64>,
    /// The block's NVTX heap. It is `None` for the process-wide heap, and in the other pools.
    pub heap: Option<HeapId>,
    /// PyTorch was sending some stream's or thread's requests on this device to a private pool, of a graph or a
    /// `MemPool`. It is also set for a block that was restored from a checkpoint of such a pool, and for
    /// one of a pool that is only partly seen. Either way, its bytes may be in use after its free.
    pub may_be_private: bool,
}

/// A request that a pool could not meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub pool: Pool,
    pub size: u64,
    /// XLA's allocator gives `None` only for its pool of pinned memory.
    pub device: Option<u32>,
    /// The bytes in the pool's live blocks on that device, and the bytes that it holds from CUDA.
    pub allocated: Option<u64>,
    pub reserved: Option<u64>,
}

/// NVTX's changes are what the program claimed. They may overlap, or refer to something that was never registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PoolChange {
    Allocated(Block),
    /// `heap` is known only for an NVTX region that was referred to by its handle.
    Freed {
        pool: Pool,
        address: u64,
        heap: Option<HeapId>,
    },
    Refused(Refusal),
    /// The framework has made the live block at this address into a tensor.
    Typed {
        pool: Pool,
        address: u64,
        tensor: TensorType,
    },
    /// Only NVTX makes this change and those below.
    Resized {
        address: u64,
        size: u64,
    },
    HeapRegistered {
        heap: HeapId,
        address: u64,
        size: u64,
    },
    /// All the heap's blocks are gone.
    HeapReset {
        heap: HeapId,
    },
    /// The heap and all its blocks are gone.
    HeapUnregistered {
        heap: HeapId,
    },
}

/// Why the blocks of a pool that the program uses are not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UnseenReason {
    UnrecognizedVersion,
    /// The framework was given another allocator.
    CustomAllocator,
    /// cutrace has no way into this pool, at least on this system.
    Unsupported,
    /// An NVTX call had a bad pointer, size or type. The other calls are recorded.
    BadDescription,
    /// Some blocks are recorded, but the pool may hand out others.
    PartlySeen,
}
