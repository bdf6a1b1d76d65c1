//! A call that the program made, with all the calls inside it.

use super::call::{Call, Outcome, Use};
use crate::event::{Detail, Ending, ProcessId, Time};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::{Api, Effect, Layer, Memory, Role};
use cutrace_wire::status::Status;
use std::ops::{Deref, DerefMut};

/// An outermost call and all that it called. It counts as one call, with one stack and at most one finding.
pub struct CallTree {
    pub process: ProcessId,
    pub site: CallSite,
    /// In the order of their entries, so the outermost is first.
    pub calls: Calls,
}

/// A list that keeps the calls that it drops, so that a warm model allocates nothing for a call.
#[derive(Default)]
pub struct Calls {
    all: Vec<Call>,
    used: usize,
}

impl Calls {
    pub fn begin(&mut self, api: &'static Api, seq: Seq, time: Time) -> &mut Call {
        match self.all.get_mut(self.used) {
            Some(call) => call.restart(api, seq, time),
            None => self.all.push(Call::new(api, seq, time)),
        }
        self.used += 1;
        &mut self.all[self.used - 1]
    }

    pub fn truncate(&mut self, kept: usize) {
        let kept = kept.min(self.used);
        self[kept..].iter_mut().for_each(Call::clear);
        self.used = kept;
    }
}

impl Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.all[..self.used]
    }
}

impl DerefMut for Calls {
    fn deref_mut(&mut self) -> &mut [Call] {
        &mut self.all[..self.used]
    }
}

impl CallTree {
    /// A successful call of which only the site is still known.
    pub fn without_arguments(process: ProcessId, site: CallSite) -> Self {
        let mut calls = Calls::default();
        calls.begin(site.api, Seq::default(), site.time).outcome = Outcome::Returned(Status::SUCCESS);
        Self { process, site, calls }
    }

    /// The error with which a call in it reported a fault on the device.
    pub fn fault(&self) -> Option<(Layer, Status)> {
        self.calls.iter().find_map(|call| Some((call.api.layer, call.status().filter(|status| status.is_sticky())?)))
    }

    pub fn root(&self) -> &Call {
        &self.calls[0]
    }

    pub fn status(&self) -> Option<Status> {
        self.root().status()
    }

    /// Whether the calls only queued kernels, waited, or allocated or freed device memory, on live objects and with
    /// success. Most trees are like this, and most rules need not see them.
    pub fn is_routine(&self) -> bool {
        use Effect::*;
        self.calls.iter().all(|call| {
            let is_usual = match call.api.effect {
                Launch | LaunchGraph | RecordEvent | WaitEvent | SyncEvent | SyncStream | SyncContext
                | Operation(_) => true,
                None if call.api.has(Role::Free(Memory::Device)) => {
                    let freed = |it: &Call| it.value(Role::Free(Memory::Device));
                    self.calls.iter().any(|it| !it.releasing.is_empty() && freed(it) == freed(call))
                }
                None => call.api.has(Role::Alloc(Memory::Device)),
                _ => false,
            };
            is_usual && call.succeeded() && call.uses.iter().all(|found| found.release.is_none())
        })
    }

    pub fn crashed(&self) -> bool {
        match self.root().outcome {
            Outcome::Interrupted(Ending::Killed(signal)) => signal.is_crash(),
            outcome => outcome == Outcome::Interrupted(Ending::Vanished),
        }
    }

    /// Whether CUDA refused the call or crashed in it. Reporting an earlier fault, or unfinished work, is neither.
    pub fn went_wrong(&self) -> bool {
        self.crashed()
            || self.status().is_some_and(|status| !status.is_ok() && status != Status::NOT_READY && !status.is_sticky())
    }

    pub fn uses(&self) -> impl Iterator<Item = (&Call, &Use)> {
        self.calls.iter().flat_map(|call| call.uses.iter().map(move |found| (call, found)))
    }

    /// A runtime launch and the driver launch inside it are one.
    pub fn launches(&self) -> u64 {
        let count = |layer| {
            self.calls.iter().filter(|call| call.api.effect == Effect::Launch && call.api.layer == layer).count()
        };
        count(Layer::Driver).max(count(Layer::Runtime).min(1)) as u64
    }

    /// What the driver logged about the last failure.
    pub fn driver_log(&self) -> Option<&str> {
        self.calls.iter().rev().flat_map(|call| &call.details).find_map(|detail| match detail {
            Detail::Log(text) => Some(text.as_str()),
            _ => None,
        })
    }
}
