//! What an argument means.

use crate::scalar::ScalarType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    // Shown, and not interpreted.
    Int,
    Long,
    Uint,
    Size,
    Hex,
    /// The address of a C string, which is recorded too.
    Text,
    /// The address of a [`List`](crate::api::List).
    Array,

    Flags,
    Device,
    /// Nonzero if the device can read ordinary host memory.
    Pageable,
    /// A library's description of a vector, a matrix or an operation.
    Descriptor,
    /// A `cublasHandle_t` or a `cusparseHandle_t`.
    LibraryHandle,
    /// A pointer to a factor or a result, which is on the host or on the device as the pointer mode says.
    Scalar(ScalarType),
    /// Follows each `Scalar`. See [`ScalarFacts`](crate::scalar::ScalarFacts).
    ScalarFacts,
    /// An operand that a library's routine writes. One that it only reads is a `Pointer`.
    Output,
    /// The hash of a secret.
    Digest,
    /// An `ncclDataType_t`.
    NcclType,
    /// An `ncclRedOp_t`.
    Reduction,

    Use(Kind),
    Destroy(Kind),
    /// A handle that the caller now owns.
    New(Kind),
    /// A handle that is alive, and that something else owns.
    Get(Kind),

    Alloc(Memory),
    /// Given to the deallocator of that kind of memory.
    Free(Memory),
    /// Where an allocator is to store its result.
    ResultSlot,
    /// Memory that the call needs alive, and neither copies nor sets.
    Pointer,
    /// A `__device__` variable, named by the address of its symbol on the host, as `cudaMemcpyToSymbol` takes it.
    Symbol,

    // The shape of an allocation, a copy or a memset.
    Src(Space),
    Dst(Space),
    Bytes,
    /// In elements where there is an `ElementSize` or a `Format`, otherwise in bytes.
    Width,
    Height,
    Depth,
    ElementSize,
    Format,
    Channels,
    Pitch(Side),
    /// Rows from one slice to the next.
    Rows(Side),
    X(Side),
    Y(Side),
    Z(Side),
    /// A `cudaMemcpyKind`.
    Direction,
    /// A `CUmemcpySrcAccessOrder`: when a copy may read its source.
    SourceOrder,

    /// A `CUfunction` or a `CUkernel` to launch.
    Kernel,
    Params,
    Extra,
    Grid(u8),
    Block(u8),
    Cluster(u8),
    SharedBytes,

    Node,
    NodeType,
    Dependency,
    /// Nonzero when the parent graph takes over a child graph instead of copying it.
    Moved,
    /// Nonzero when kernels may change the parameters of a kernel node, or disable it.
    DeviceUpdatable,
}

/// A kind of handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Context,
    GreenContext,
    Stream,
    Event,
    Module,
    Library,
    Function,
    Graph,
    GraphExec,
    Array,
    MipmappedArray,
    Texture,
    Surface,
    Pool,
    /// Memory from `cuMemCreate`, which has no address until it is mapped.
    Physical,
    ExternalMemory,
    ExternalSemaphore,
}

/// A kind of address range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Memory {
    Device,
    Pinned,
    Managed,
    Registered,
    StreamOrdered,
    Reserved,
    Mapped,
    Ipc,
    /// From another process's pool or another API, and freed like device memory.
    Imported,
    /// Belongs to a graph's allocation node.
    Graph,
    /// A `__device__` variable.
    Global,
    /// An address for memory that has another owner: a graphics resource, or host memory seen from the device.
    Alias,
}

/// Where a call takes an address to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Host,
    Device,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Src,
    Dst,
}

impl Role {
    /// Whether the C type has 32 bits. The other half of its register is garbage.
    pub const fn is_narrow(self) -> bool {
        matches!(
            self,
            Self::Int
                | Self::Uint
                | Self::Flags
                | Self::Device
                | Self::NcclType
                | Self::Reduction
                | Self::ElementSize
                | Self::Format
                | Self::Channels
                | Self::Direction
                | Self::SourceOrder
                | Self::Grid(_)
                | Self::Block(_)
                | Self::Cluster(_)
                | Self::SharedBytes
                | Self::NodeType
                | Self::Moved
                | Self::DeviceUpdatable
        )
    }
}
