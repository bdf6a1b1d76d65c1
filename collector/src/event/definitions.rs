//! What is described once, and then referred to by its id.

use super::ids::{ModuleId, ProcessId};
use cutrace_wire::capture_range::CaptureRange;
use cutrace_wire::checks::CheckId;
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::signature::Pointee;

const UNSUPPORTED: &str = "unsupported:";
const DEEP: &str = "deep";
const CAPTURE_RANGE: &str = "capture-range:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub cutrace_version: String,
    pub start_unix_ns: u64,
    /// The options that change findings, such as `leak-check`.
    pub options: Vec<String>,
}

impl Session {
    pub fn has(&self, check: CheckId) -> bool {
        self.options.iter().any(|option| option == check.name())
    }

    pub fn deep_option() -> String {
        DEEP.into()
    }

    pub fn is_deep(&self) -> bool {
        self.options.iter().any(|option| option == DEEP)
    }

    pub fn capture_range_option(range: &CaptureRange) -> String {
        format!("{CAPTURE_RANGE}{range}")
    }

    /// The value of `--capture-range`.
    pub fn capture_range(&self) -> Option<&str> {
        self.options.iter().find_map(|option| option.strip_prefix(CAPTURE_RANGE))
    }

    /// The option that records a check which was asked for, and which the system does not have.
    pub fn unsupported_option(check: CheckId) -> String {
        format!("{UNSUPPORTED}{}", check.name())
    }

    /// The names of the checks that were asked for, and that the system does not have.
    pub fn unsupported_checks(&self) -> impl Iterator<Item = &str> {
        self.options.iter().filter_map(|option| option.strip_prefix(UNSUPPORTED))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub executable: String,
    /// The traced process that this one is a fork of.
    pub forked_from: Option<ProcessId>,
    /// The driver had been initialized before that fork.
    pub inherited_driver: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub path: String,
}

impl Module {
    pub fn name(&self) -> &str {
        crate::text::file_name(&self.path)
    }

    pub fn is(&self, role: LibraryRole) -> bool {
        role.fits(&self.path)
    }
}

/// The path of the module that Python's frames are in. Their offsets are just numbers.
pub const PYTHON_MODULE: &str = "<python>";

/// A return address, as the module's own file gives it. Generated code has no module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub module: Option<ModuleId>,
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Mangled, and empty if the driver cannot tell.
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}

/// A word of a kernel's parameter that may refer to something. A parameter's other bytes are plain values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// From the start of the parameter.
    pub offset: u32,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Pointer {
        to: Pointee,
        writable: bool,
    },
    /// A texture or surface object.
    Texture,
    /// The word is in an array or a union, which may be only partly filled.
    Unknown,
}

/// The host-side symbol of a `__device__` or `__constant__` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub file: u64,
    pub address: u64,
    pub size: u64,
    /// Mangled.
    pub name: String,
}
