//! What is remembered about the NaNs and infinities in one tensor.

use crate::event::{StackId, Time};
use crate::model::observations::{BadValue, Harm, OriginKind, ValueOrigin};
use crate::model::site::CallSite;
use std::cell::Cell;
use std::rc::Rc;

/// Where a tensor's NaNs, or its infinities, have come from.
#[derive(Clone, Default)]
pub enum Source {
    /// It has none.
    #[default]
    Clean,
    /// The program has asked for them or expects them, or nothing is known of them. Nobody is blamed.
    Data,
    Made(Trail),
}

/// What all the trails from one origin share.
struct SharedOrigin {
    origin: ValueOrigin,
    has_done_harm: Cell<bool>,
}

/// The way from an origin to one tensor.
#[derive(Clone)]
pub struct Trail {
    shared: Rc<SharedOrigin>,
    pub became_nan: Option<CallSite>,
    /// The bad values are old bytes that have only been moved, and may never be used.
    pub is_idle: bool,
    /// The step that wrote the bad values in one call of a compiled function, and the step that first read them in a
    /// later call.
    pub outlived_call: Option<[CallSite; 2]>,
}

#[derive(Clone, Default)]
pub struct Taint {
    pub nans: Source,
    pub infinities: Source,
    /// Its integers or booleans were computed from a bad value, as by a test for NaN.
    pub tested: Option<Trail>,
    /// Its latest writer may have read it too, as an operation in place does.
    pub is_updated: bool,
    /// The backward pass has written it. Gradients are added up in place, and may overflow on purpose.
    pub is_gradient: bool,
    /// It is a library's workspace, whose contents matter only within the call that was made at this time.
    pub scratch_of: Option<Time>,
    /// The first few stacks to read it, each with the stack that had last written it by then.
    pub readers: Vec<(Option<StackId>, Option<StackId>)>,
}

impl Source {
    pub fn trail(&self) -> Option<&Trail> {
        if let Self::Made(trail) = self { Some(trail) } else { None }
    }

    /// Its trail, unless that is idle.
    pub fn active_trail(&self) -> Option<&Trail> {
        self.trail().filter(|trail| !trail.is_idle)
    }

    pub fn is_clean(&self) -> bool {
        matches!(self, Self::Clean)
    }
}

impl Trail {
    pub fn new(origin: ValueOrigin, is_idle: bool) -> Self {
        let shared = Rc::new(SharedOrigin { origin, has_done_harm: Cell::new(false) });
        Self { shared, became_nan: None, is_idle, outlived_call: None }
    }

    pub fn origin(&self) -> &ValueOrigin {
        &self.shared.origin
    }

    pub fn harm(&self, harm: Harm, site: CallSite) -> BadValue {
        BadValue { origin: self.origin().clone(), became_nan: self.became_nan, harm, site }
    }

    /// Whether its origin has done no harm so far.
    pub fn is_harmless(&self) -> bool {
        !self.shared.has_done_harm.get()
    }

    pub fn may_be_placeholders(&self) -> bool {
        matches!(self.origin().kind, OriginKind::Placeholders | OriginKind::NanOrPlaceholders)
    }

    /// `None` if the same origin has done harm before, or if the harm may be in padding that nothing uses. Padding is full of
    /// placeholders, and only a download's digest leaves it out.
    pub fn first_harm(&self, harm: Harm, site: CallSite) -> Option<BadValue> {
        let may_be_padding = self.may_be_placeholders() && !matches!(harm, Harm::NanDownloaded);
        (!may_be_padding && !self.shared.has_done_harm.replace(true)).then(|| self.harm(harm, site))
    }
}

impl Taint {
    /// The bad value that a test of this tensor would be about.
    pub fn testable(&self) -> Option<&Trail> {
        self.nans.active_trail().or(self.infinities.active_trail()).or(self.tested.as_ref())
    }
}
