//! The gaps in the evidence for something that the model has seen. The rules decide how much each one weighs.

/// One gap in the evidence. A word without any doubts is known to be a pointer, from debug information, a mangled name
/// or the call's own arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The kernel has no types, but this parameter holds a live pointer or has held one before.
    UntypedParameter,
    /// The kernel has no types, and this parameter has never held a live pointer.
    NeverHeldPointer,
    /// The word has no type, but it is the address of a block in a pool.
    UntypedBlockAddress,
    /// The parameter is a 64-bit integer whose value equals a texture's or a surface's handle.
    IntegerParameter,
    /// The word is in an array, a union or a struct of unknown layout, which may be only partly filled.
    UnknownLayout,
    /// The kernel is NVIDIA's. Those are passed pointers that they never use.
    LibraryKernel,
    /// A node of the graph may have been changed where the trace could not follow.
    GraphChangedUnseen,
    /// The freed address has been allocated again.
    AddressReused,
    /// The dropped block was a temporary of the capture, and nothing from outside a capture has its bytes.
    CapturedTemporary,
    /// The freed address may be ordinary host memory by now, and the device can read that.
    MayBeHostMemoryNow,
    /// The freed address is also where another argument's allocation ends.
    EndOfAnotherArgument,
    /// The kernel's types do not say that the buffer holds structs or pointers.
    UntypedBuffer,
    /// The uploaded pointer is in what looks like a framework's pool, where kernels overwrite old tables all the time.
    InsidePool,
    /// A kernel has been in a position to replace the uploaded pointer.
    MayBeReplaced,
    /// The uploaded pointer is also the end of the allocation that the word before it points to.
    EndOfUploadedRange,
    /// A host callback, or a wait for something outside the trace, may order the two pieces of work.
    OrderUnknown,
    /// Nothing has used the stream-ordered memory, and the stream that it was allocated on is gone.
    NeverUsed,
    /// It is not known that one access writes bytes which the other uses.
    OverlapUnknown,
    /// Something may have reached the memory through a pointer that the trace did not see.
    UnseenAccess,
    /// The routine may ignore this operand, because a scalar is 0 or may well be.
    OperandMayBeUnused,
}

/// A set of doubts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doubts(u32);

impl Doubts {
    pub const NONE: Self = Self(0);

    pub const fn of(doubts: &[Doubt]) -> Self {
        match doubts {
            [] => Self::NONE,
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    pub const fn with(self, doubt: Doubt) -> Self {
        Self(self.0 | 1 << doubt as u32)
    }

    pub fn with_if(self, applies: bool, doubt: Doubt) -> Self {
        if applies { self.with(doubt) } else { self }
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}
