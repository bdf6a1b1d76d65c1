//! Work that the capturing thread queued outside its capture, though the graph needs it on every launch.
//!
//! Programs also fill buffers and warm kernels up on other streams during a capture, on purpose. So it is not enough that
//! the graph reads the result. The work's input must also be out of date: either the graph itself writes that input, or
//! the program writes it again and then launches the graph.

use crate::event::KernelId;
use crate::model::objects::ObjectId;
use crate::model::observations::{Fact, Observations, StaleInput};
use crate::model::order::{Position, StreamOrder};
use crate::model::site::CallSite;
use crate::model::work::{Access, AccessRole, Doubts, Work};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;
use std::rc::Rc;

/// The most escapes that are kept for one capture, and that are watched afterwards.
const MAX_ESCAPES: usize = 1024;

/// A pointer, with the allocation that it is in.
type Place = (ObjectId, u64);

/// The accesses that are certainly pointers into an allocation.
fn certain(work: &Work) -> impl Iterator<Item = (Place, &Access)> {
    let certain = work.accesses.iter().filter(|access| access.doubts == Doubts::NONE);
    certain.filter_map(|access| Some(((access.object?, access.address), access)))
}

/// Uncaptured work whose result no captured work has read yet.
struct Candidate {
    work: Rc<Work>,
    position: Position,
    outputs: Vec<Place>,
    /// A captured call that writes memory which this work is given.
    producer: Option<CallSite>,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Fresh,
    Stale(StaleInput),
    /// It has been observed, or the program computes the result again by itself.
    Settled,
}

/// Uncaptured work whose result captured work reads.
#[derive(Debug)]
pub struct Escape {
    work: Rc<Work>,
    output: Place,
    begin: CallSite,
    consumer: CallSite,
    state: Cell<State>,
}

impl Escape {
    pub fn observe_if_stale(&self, out: &mut Observations) {
        if let State::Stale(input) = self.state.get() {
            self.state.set(State::Settled);
            let fact = Fact::EscapedCapture { begin: self.begin, consumer: self.consumer, input };
            out.add(self.work.site, Doubts::NONE, fact);
        }
    }

    fn follow_write(&self, write: &Access, site: CallSite) {
        let is_transfer = matches!(write.role, AccessRole::Transfer(..));
        let reaches = |(object, address): Place| {
            write.object == Some(object)
                && match write.role {
                    AccessRole::Transfer(_, region) => (region.start..region.end).contains(&address),
                    _ => write.address == address,
                }
        };
        // Two kernels that take the same pointer without `const` may both only read it.
        let is_input = |(place, access): (Place, &Access)| reaches(place) && (is_transfer || !access.writes());
        if reaches(self.output) {
            self.state.set(State::Settled);
        } else if matches!(self.state.get(), State::Fresh)
            && write.doubts == Doubts::NONE
            && certain(&self.work).any(is_input)
        {
            self.state.set(State::Stale(StaleInput::Rewritten(site)));
        }
    }
}

/// Compares the work inside and outside one capture.
#[derive(Default)]
pub struct EscapeFinder {
    /// The latest captured call that may write each place.
    writers: FxHashMap<Place, CallSite>,
    /// What each captured kernel may write. Copies and memsets have no kernel.
    results: FxHashSet<(Option<KernelId>, Place)>,
    candidates: Vec<Candidate>,
    escapes: Vec<Rc<Escape>>,
}

impl EscapeFinder {
    /// Returns false if there was no room for the work.
    pub fn follow_uncaptured(&mut self, work: &Rc<Work>, position: Position) -> bool {
        let outputs: Vec<_> = certain(work).filter(|(_, access)| access.writes()).map(|(place, _)| place).collect();
        // A copy or a memset does not read its target.
        let mut inputs = certain(work).filter(|(_, access)| work.kernel.is_some() || !access.writes());
        let producer = inputs.find_map(|(place, _)| self.writers.get(&place).copied());
        let has_room = outputs.is_empty() || self.candidates.len() + self.escapes.len() < MAX_ESCAPES;
        if has_room && !outputs.is_empty() {
            self.candidates.push(Candidate { work: work.clone(), position, outputs, producer });
        }
        has_room
    }

    pub fn follow_captured(&mut self, work: &Work, begin: CallSite, order: &StreamOrder) {
        // A program that has waited for the work meant it to run at once.
        self.candidates.retain(|candidate| !order.is_finished(candidate.position));
        for (output, _) in certain(work).filter(|(_, access)| !access.writes()) {
            for candidate in self.candidates.extract_if(.., |candidate| candidate.outputs.contains(&output)) {
                let state = candidate.producer.map_or(State::Fresh, |site| State::Stale(StaleInput::Captured(site)));
                let escape = Escape { work: candidate.work, output, begin, consumer: work.site, state: state.into() };
                self.escapes.push(Rc::new(escape));
            }
        }
        for (place, _) in certain(work).filter(|(_, access)| access.writes()) {
            self.writers.insert(place, work.site);
            self.results.insert((work.kernel, place));
            self.candidates.iter_mut().for_each(|candidate| candidate.outputs.retain(|output| *output != place));
        }
    }

    /// Work that the graph repeats, with the same kernel and the same result, was a warm-up.
    pub fn finish(mut self) -> Vec<Rc<Escape>> {
        self.escapes.retain(|escape| !self.results.contains(&(escape.work.kernel, escape.output)));
        self.escapes
    }
}

/// The escapes of finished captures, whose inputs may yet be written.
#[derive(Default)]
pub struct WatchedEscapes(Vec<Rc<Escape>>);

impl WatchedEscapes {
    /// Returns false if older ones had to make room.
    pub fn add(&mut self, escapes: Vec<Rc<Escape>>) -> bool {
        self.0.extend(escapes);
        self.0.drain(..self.0.len().saturating_sub(MAX_ESCAPES)).count() == 0
    }

    /// The call at `site` has queued `work` to run.
    pub fn follow(&mut self, work: &Work, site: CallSite) {
        self.0.retain(|escape| {
            work.accesses.iter().filter(|access| access.writes()).for_each(|write| escape.follow_write(write, site));
            !matches!(escape.state.get(), State::Settled)
        });
    }
}
