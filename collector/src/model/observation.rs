//! What the model sees happen in a call, beyond the state of its arguments. Rules decide what to make of it.

use super::activity::{Touch, Work};
use super::operands::Shortfall;
use super::{Death, Object, Site};
use std::rc::Rc;

/// How sure the model is, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Certain,
    /// A type was inferred.
    Likely,
    Possible,
    /// Only worth a mention if the device faults. Such an observation is held back until then.
    OnFault,
}

#[derive(Clone, Debug)]
pub struct Observation {
    /// The call that it is about, which may be an earlier one.
    pub site: Site,
    pub certainty: Certainty,
    /// It was held back, and the device has now faulted.
    pub after_fault: bool,
    pub fact: Fact,
}

/// How a pointer reached the device.
#[derive(Clone, Debug)]
pub enum Origin {
    /// With the index of one of the work's accesses.
    Work(Rc<Work>, usize),
    /// With the call that put it in a descriptor.
    Operand(String, Option<Site>),
}

/// One step along pointers that were uploaded.
#[derive(Clone, Debug)]
pub struct Link {
    pub holder: Rc<Object>,
    pub offset: u64,
    pub uploaded: Site,
}

/// A way from a kernel's argument to freed memory.
#[derive(Clone, Debug)]
pub struct Path {
    pub links: Vec<Link>,
    pub target: Rc<Object>,
    pub death: Death,
}

#[derive(Clone, Debug)]
pub enum Fact {
    Dead {
        origin: Origin,
        object: Rc<Object>,
        death: Death,
    },
    /// Ordinary host memory, which may be a variable's stand-in.
    Host {
        origin: Origin,
        address: u64,
    },
    /// There is at least one path.
    Dangling {
        origin: Origin,
        paths: Vec<Path>,
    },
    Unwritten {
        object: Rc<Object>,
    },
    Short(Shortfall),
    Race {
        object: Rc<Object>,
        earlier: Touch,
        later: Touch,
    },
    UsedBeforeAllocation {
        object: Rc<Object>,
    },
    /// Stream-ordered memory, or a texture or surface.
    ReleasedWhileInUse {
        object: Rc<Object>,
        user: Touch,
    },
    EmptyWait {
        record: Site,
        object: Rc<Object>,
        earlier: Touch,
        later: Touch,
    },
    /// The call failed while this capture was in progress.
    InCapture {
        begin: Site,
    },
    /// The call failed to time this event, which was last recorded there.
    Untimed {
        event: Rc<Object>,
        recorded: Option<Site>,
        finished: bool,
    },
}
