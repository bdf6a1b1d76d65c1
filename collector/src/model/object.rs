//! Something that CUDA created. CUDA reuses handles and addresses at once, so each creation makes a new object.

use super::activity::{State, Usage};
use crate::event::{StackId, ThreadId, Time};
use crate::text;
use cutrace_wire::api::{Api, Kind, Memory};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// An outermost call: the one that the program made.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub api: &'static Api,
    pub stack: Option<StackId>,
    pub thread: ThreadId,
    pub time: Time,
}

/// A position in the order of all events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Step(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    Handle(Kind),
    Memory(Memory),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Freed or destroyed by name.
    Released,
    /// Its module or library was unloaded.
    Unloaded,
    /// Its context was reset, destroyed or released for the last time.
    Reset,
}

#[derive(Clone, Copy, Debug)]
pub struct Death {
    pub site: Site,
    pub cause: Cause,
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tally {
    Device(u32),
    Pinned,
    Managed,
}

impl std::fmt::Display for Tally {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Device(device) => write!(out, "device {device}"),
            Self::Pinned => out.write_str("pinned"),
            Self::Managed => out.write_str("managed"),
        }
    }
}

pub struct Object {
    /// When it was created, which is also its identity: its generation.
    pub born: Step,
    pub class: Class,
    /// The handle, or the first address.
    pub address: u64,
    /// In bytes, or 0 where that is unknown or meaningless.
    pub size: u64,
    /// The context that was current when it was created.
    pub context: u64,
    pub device: Option<u32>,
    /// From one row to the next, for pitched memory.
    pub pitch: u64,
    pub flags: u64,
    pub birth: Site,
    /// The program's call asked for it, as opposed to making it along the way.
    pub requested: bool,
    /// It dies with `context`.
    pub(super) context_owned: bool,
    /// The physical memory of a mapping.
    pub(super) backing: Option<Rc<Object>>,
    pub(super) death: Cell<Option<Death>>,
    pub(super) references: Cell<u32>,
    pub(super) mappings: Cell<u32>,
    /// What dies with it.
    pub(super) children: RefCell<Vec<Rc<Object>>>,
    /// The program tried to release it, or used it too late. Either way it was not forgotten.
    pub(super) remembered: Cell<bool>,
    pub(super) state: RefCell<State>,
    pub(super) usage: RefCell<Usage>,
}

impl Class {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Handle(kind) => match kind {
                Kind::Context => "context",
                Kind::GreenContext => "green context",
                Kind::Stream => "stream",
                Kind::Event => "event",
                Kind::Module => "module",
                Kind::Library => "code library",
                Kind::Function => "kernel",
                Kind::Graph => "graph",
                Kind::GraphExec => "executable graph",
                Kind::Array => "array",
                Kind::MipmappedArray => "mipmapped array",
                Kind::Texture => "texture object",
                Kind::Surface => "surface object",
                Kind::Pool => "memory pool",
                Kind::Physical => "physical allocation",
                Kind::ExternalMemory => "external memory object",
                Kind::ExternalSemaphore => "external semaphore",
            },
            Self::Memory(memory) => match memory {
                Memory::Device => "device memory",
                Memory::Pinned => "pinned host memory",
                Memory::Managed => "managed memory",
                Memory::Registered => "registered host memory",
                Memory::StreamOrdered => "stream-ordered memory",
                Memory::Reserved => "reserved addresses",
                Memory::Mapped => "mapped memory",
                Memory::Ipc => "IPC memory",
                Memory::Imported => "imported memory",
                Memory::Graph => "graph memory",
                Memory::Global => "module memory",
                Memory::Alias => "borrowed memory",
            },
        }
    }

    pub fn is_host_memory(self) -> bool {
        matches!(self, Self::Memory(Memory::Pinned | Memory::Registered))
    }

    /// Whether its creator is expected to release it.
    pub fn needs_release(self) -> bool {
        !matches!(self, Self::Handle(Kind::Function) | Self::Memory(Memory::Graph | Memory::Global | Memory::Alias))
    }

    /// Follows the lists in the documentation of `cuCtxDestroy` and `cudaDeviceReset`. A function or a variable goes by
    /// where it came from instead: a module belongs to a context, and a library does not.
    pub(super) fn belongs_to_context(self) -> bool {
        use {Kind::*, Memory::*};
        match self {
            Self::Handle(kind) => matches!(
                kind,
                Stream
                    | Event
                    | Module
                    | Array
                    | MipmappedArray
                    | Texture
                    | Surface
                    | ExternalMemory
                    | ExternalSemaphore
            ),
            Self::Memory(memory) => matches!(memory, Device | Pinned | Managed | Registered | Ipc),
        }
    }
}

impl Object {
    pub fn death(&self) -> Option<Death> {
        self.death.get()
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size.max(1))
    }

    /// Whether going past its end is a mistake. The sizes of other kinds are guesses, or have ordinary memory after them.
    pub fn has_exact_size(&self) -> bool {
        use Memory::*;
        matches!(self.class, Class::Memory(Device | Pinned | Managed | StreamOrdered | Mapped))
    }

    /// The memory that its bytes count towards.
    pub fn tally(&self) -> Option<Tally> {
        match self.class {
            Class::Memory(Memory::Device | Memory::StreamOrdered)
            | Class::Handle(Kind::Physical | Kind::Array | Kind::MipmappedArray) => {
                Some(Tally::Device(self.device.unwrap_or(0)))
            }
            Class::Memory(Memory::Pinned | Memory::Registered) => Some(Tally::Pinned),
            Class::Memory(Memory::Managed) => Some(Tally::Managed),
            _ => None,
        }
    }

    /// A finding explains why it will not be released, so it is no leak besides.
    pub fn excuse(&self) {
        self.remembered.set(true);
    }

    pub fn is_remembered(&self) -> bool {
        self.remembered.get()
    }

    /// Physical memory that a mapping keeps alive, whatever has become of its handle.
    pub fn is_mapped(&self) -> bool {
        self.mappings.get() > 0
    }

    /// `an event`, or `4,096 bytes of device memory`.
    pub fn describe(&self) -> String {
        let noun = self.class.noun();
        match self.class {
            Class::Memory(_) => format!("{} of {noun}", text::bytes(self.size)),
            Class::Handle(_) if noun.starts_with(['a', 'e']) => format!("an {noun}"),
            Class::Handle(_) => format!("a {noun}"),
        }
    }
}

/// Without what it refers to, which may refer back.
impl std::fmt::Debug for Object {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:#x}", self.describe(), self.address)
    }
}

/// The same object, not an equal one.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Object {}
