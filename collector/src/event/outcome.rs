//! How a process ended, and what went wrong in it or in tracing it.

use super::definitions::Symbol;
use super::signal::Signal;

/// What the driver's core dump says of a fault. It may hold any part of this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoreDump {
    pub path: String,
    /// Why nothing could be read from it.
    pub problem: Option<String>,
    pub exception: Option<String>,
    /// Mangled.
    pub kernel: Option<String>,
    pub block: Option<[u32; 3]>,
    /// The first and the last thread of the warp that were running the instruction.
    pub threads: Option<[[u32; 3]; 2]>,
    /// The instruction's source, innermost inlined function first.
    pub source: Vec<Symbol>,
}

/// Something that the trace is blind to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    ThreadsBeforeStart,
    PatchFailed,
    OutOfThunks,
    /// The shared memory held something that the shim cannot have written.
    Overwritten,
    /// The process has a library from another build, or belongs to another user.
    Refused,
    /// A DLL of the program used CUDA while it was being loaded, which is before injection.
    CudaBeforeStart,
    /// The collector had no descriptor or memory left for the process.
    OutOfResources,
    /// A child that the process forked has used CUDA, and could not reach the collector.
    ChildNotTraced,
    /// The process had lost `run`'s options from its environment, and the collector did not answer in time.
    SettingsUnknown,
    /// The process runs a Python whose frames cannot be read.
    PythonUnsupported,
    /// The process could not reach the collector, and started one of its own.
    OutOfReach,
    /// The process stands for a program that was started, and is static or in Go. CUDA may be used in or behind it.
    StartedStatic,
    /// Like `StartedStatic`, for a program that gains privileges.
    StartedPrivileged,
    /// Like `StartedStatic`, for a program that cannot load the library.
    StartedUnloadable,
    /// The process forked a child that may have called a static runtime without hooks.
    ForkedWithStrippedRuntime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u32),
    Killed(Signal),
    /// It called `exec`.
    Replaced,
    /// It is gone without having exited, and the system does not say why.
    Vanished,
    /// The trace ends before the process did.
    Untraced,
}
