//! The table of CUDA calls, generated from `calls/`.

pub use crate::nccl::Communication;
pub use crate::role::{Kind, Memory, Role, Side, Space};
pub use crate::scalar::ScalarType;

/// Every hooked function, sorted by symbol.
pub static APIS: &[Api] = include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// A position in [`APIS`]. It changes between builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ApiId(pub u16);

#[derive(Debug)]
pub struct Api {
    pub id: ApiId,
    /// The exported symbol, such as `cuMemcpyHtoD_v2_ptds`.
    pub symbol: &'static str,
    /// The name users write, such as `cuMemcpyHtoD`.
    pub name: &'static str,
    /// The same for all calls with the same `name`.
    pub family: ApiId,
    pub layer: Layer,
    pub effect: Effect,
    /// The call changes nothing, so it is recorded only when it fails or encloses another call.
    pub query: bool,
    /// A failure is an answer, not a mistake.
    pub probe: bool,
    /// Stream 0 means the per-thread default stream, not the legacy one.
    pub per_thread: bool,
    /// How many words of its arguments are passed on the stack.
    pub stack_words: usize,
    /// The first `inputs` fields are known before the call, the rest after it has succeeded.
    pub inputs: usize,
    pub fields: &'static [Field],
    pub lists: &'static [List],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Driver,
    Runtime,
    /// cuBLAS and cuBLASLt.
    Blas,
    Sparse,
    Nccl,
    /// CUPTI. Its calls are not recorded.
    Profiler,
}

impl Layer {
    pub fn is_library(self) -> bool {
        matches!(self, Self::Blas | Self::Sparse | Self::Nccl)
    }
}

/// What a call does, beyond the creations, uses and destructions that its roles already say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Init,
    /// Returns the address of another driver function.
    Lookup,
    ClearError,
    PeekError,
    RetainPrimary,
    ReleasePrimary,
    ResetPrimary,
    AttachContext,
    Copy,
    Memset,
    Launch,
    /// Lets the host, or another program, learn that a stream has come this far.
    HostFunction,
    RecordEvent,
    WaitEvent,
    /// Makes a stream wait for something that the trace cannot see happen.
    ExternalWait,
    /// Success means that the work so far has finished; the same goes for the next two.
    SyncContext,
    SyncStream,
    SyncEvent,
    ElapsedTime,
    BeginCapture,
    EditCapture,
    EndCapture,
    AddNode,
    SetNode,
    EnableNode,
    /// Gives a graph or an executable graph the contents of another graph.
    CopyGraph,
    LaunchGraph,
    AddEdges,
    RemoveEdges,
    /// Made by start-up and exit code for each `__device__` variable and each file. Not recorded as calls.
    RegisterVariable,
    UnregisterFile,
    /// Makes, changes or destroys a library's descriptor.
    Describe,
    Amend,
    Discard,
    /// Says whether the scalars given with a library's handle are on the host or on the device.
    SetPointerMode,
    /// Ends a library's handle. Not recorded as a call, so the calls that it makes stay the library's own.
    DestroyHandle,
    Operation(Routine),
    /// Makes the caller a rank of a new NCCL communicator.
    JoinCommunicator,
    /// Makes a communicator of some of another one's ranks.
    SplitCommunicator,
    /// Says that the caller has no more work for a communicator.
    LeaveCommunicator,
    /// Asks whether a communicator is ready, is still at work or has failed. A failure is recorded as the call's own status.
    PollCommunicator,
    /// NCCL holds back the operations in a group, and queues them all at its end.
    BeginGroup,
    EndGroup,
    Communicate(Communication),
    /// Claims CUPTI, which serves one profiler at a time.
    TakeProfiler,
    /// These two mark the part of a run that `--capture-range profiler` picks.
    StartProfiler,
    StopProfiler,
}

/// Library operations whose operands have the same shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    Vectors,
    /// It does nothing unless its increment is positive.
    OneVector,
    Gemv,
    Gbmv,
    Square,
    Banded,
    Packed,
    Ger,
    Gemm,
    RankUpdate,
    Sided,
    Triangular,
    Geam,
    Dgmm,
    PointerArrays,
    LtMatmul,
    SpMV,
    SpMM,
    Csrmv,
}

/// One recorded word: an argument, a member of a struct argument, or a result.
#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub role: Role,
    pub source: Source,
    /// For a member of a union: the earlier field that is its tag, and the value that selects it.
    pub only_if: Option<(usize, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// In an argument word: registers first, then the stack.
    Argument {
        word: u8,
        shift: u8,
    },
    /// In the memory that an argument word points to.
    Behind {
        word: u8,
        offset: u16,
    },
    Constant(u32),
    /// The hash of NCCL's unique id, which starts in an argument word or is behind one.
    Digest {
        word: u8,
        is_behind: bool,
    },
    /// The [`ScalarFacts`](crate::scalar::ScalarFacts) of the pointer in an argument word.
    Scalar {
        word: u8,
        reads_value: bool,
    },
    /// The size that the driver gives for the allocation in the first output.
    Range,
    /// Whether the driver says that the primary context of the device in the first input is still active.
    PrimaryActive,
    /// Whether the driver says that the call's device can read ordinary host memory.
    ReadsPageable,
}

/// An array argument.
#[derive(Debug)]
pub struct List {
    /// The fields that hold its address and its length.
    pub pointer: usize,
    pub count: usize,
    pub stride: usize,
    /// The fields of one element. They are read as if the element's address were argument word 0.
    pub element: &'static [Field],
}

impl ApiId {
    pub fn get(self) -> Option<&'static Api> {
        APIS.get(usize::from(self.0))
    }
}

impl Api {
    pub fn find(symbol: &[u8]) -> Option<&'static Self> {
        APIS.binary_search_by(|api| api.symbol.as_bytes().cmp(symbol)).ok().map(|at| &APIS[at])
    }

    pub fn has(&self, role: Role) -> bool {
        self.fields.iter().any(|field| field.role == role)
    }
}

impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Field {
    /// Whether this field means anything, given the values of the fields before it.
    pub fn applies(&self, values: &[u64]) -> bool {
        self.only_if.is_none_or(|(tag, value)| values.get(tag) == Some(&value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(not(windows))]
    fn source(symbol: &str, field: &str) -> Source {
        Api::find(symbol.as_bytes()).unwrap().fields.iter().find(|found| found.name == field).unwrap().source
    }

    #[test]
    fn every_call_is_found() {
        for api in APIS {
            assert_eq!(Api::find(api.symbol.as_bytes()), Some(api));
        }
    }

    #[test]
    fn variants_share_the_name_that_users_write() {
        let plain = Api::find(b"cudaLaunchKernel").unwrap();
        let variant = Api::find(b"__cudaLaunchKernel_ptsz").unwrap();
        assert_eq!((variant.name, variant.family, variant.per_thread), (plain.name, plain.family, true));
    }

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn small_structs_travel_in_registers_and_large_ones_behind_a_pointer() {
        assert!(matches!(source("cudaLaunchKernel", "blockZ"), Source::Argument { word: 4, shift: 0 }));
        assert!(matches!(source("cudaLaunchKernel", "stream"), Source::Argument { word: 7, shift: 0 }));
        assert!(matches!(source("cudaMemset3DAsync", "dst"), Source::Behind { word: 0, offset: 0 }));
        assert!(matches!(source("cudaMemset3DAsync", "stream"), Source::Argument { word: 3, shift: 0 }));
        let stack_words = |symbol: &[u8]| Api::find(symbol).unwrap().stack_words;
        assert_eq!([stack_words(b"cudaLaunchKernel"), stack_words(b"cuLaunchKernel")], [0, 3]);
    }

    #[test]
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    fn small_structs_travel_in_registers_and_large_ones_on_the_stack() {
        assert!(matches!(source("cudaLaunchKernel", "gridY"), Source::Argument { word: 1, shift: 32 }));
        assert!(matches!(source("cudaLaunchKernel", "blockZ"), Source::Argument { word: 4, shift: 0 }));
        assert!(matches!(source("cudaLaunchKernel", "stream"), Source::Argument { word: 7, shift: 0 }));
        assert!(matches!(source("cudaMemset3DAsync", "dst"), Source::Argument { word: 6, shift: 0 }));
        assert!(matches!(source("cudaMemset3DAsync", "stream"), Source::Argument { word: 1, shift: 0 }));
        assert_eq!(Api::find(b"cudaMemset3DAsync").unwrap().stack_words, 7);
    }
}
