//! The operations that NCCL has answered with `ncclInProgress`.
//!
//! A thread of NCCL's puts them on their streams later. The program knows that this has happened only once it has seen the
//! communicator ready. Other threads may use the same streams for their own ends, so only the caller's calls count as too early.

use crate::model::calls::{Call, CallEnv};
use crate::model::observations::{Fact, Observations};
use crate::model::order::Stream;
use crate::model::site::CallSite;
use crate::model::work::{Access, AccessRole, Doubt, Doubts, Work};
use cutrace_wire::api::{Effect, Layer};
use cutrace_wire::region::Region;
use std::rc::Rc;

pub struct Operation {
    /// The communicator's handle.
    pub handle: u64,
    pub stream: Stream,
    pub work: Rc<Work>,
}

/// The operations of each call that has returned `ncclInProgress`, with that call.
#[derive(Default)]
pub struct InProgress(Vec<(CallSite, Vec<Operation>)>);

impl InProgress {
    pub fn add(&mut self, returned_by: CallSite, operations: Vec<Operation>) {
        self.0.extend((!operations.is_empty()).then_some((returned_by, operations)));
    }

    /// The communicator with this handle is ready. So each group that it was in has been launched, since NCCL launches
    /// a whole group before any of its communicators is ready.
    pub fn finish(&mut self, handle: u64) {
        self.0.retain(|(_, operations)| operations.iter().all(|operation| operation.handle != handle));
    }

    /// Follows a driver call that has succeeded, which may take a stream's work so far to include the operation.
    #[inline]
    pub fn follow_call(&mut self, call: &Call, stream: Option<Stream>, env: &CallEnv<'_>, out: &mut Observations) {
        self.observe(env, out, |operation| {
            let is_awaited = match call.api.effect {
                Effect::SyncStream | Effect::RecordEvent => stream.is_some_and(|it| it.id == operation.stream.id),
                Effect::SyncContext => call.context == operation.stream.context,
                _ => false,
            };
            is_awaited.then_some(Doubts::NONE)
        });
    }

    #[inline]
    pub fn follow_work(&mut self, work: &Work, env: &CallEnv<'_>, out: &mut Observations) {
        self.observe(env, out, |operation| {
            let pairs =
                operation.work.accesses.iter().flat_map(|buffer| work.accesses.iter().map(move |it| (buffer, it)));
            pairs.filter_map(|(buffer, access)| conflict(buffer, access)).min_by_key(|doubts| *doubts != Doubts::NONE)
        });
    }

    #[inline]
    fn observe(
        &mut self,
        env: &CallEnv<'_>,
        out: &mut Observations,
        depends_on: impl Fn(&Operation) -> Option<Doubts>,
    ) {
        if self.0.is_empty() || env.site.api.layer == Layer::Nccl || env.catalog.is_from_nvidia(env.site.stack) {
            return;
        }
        self.0.retain(|&(returned_by, ref operations)| {
            let mut own = operations.iter().filter(|_| returned_by.thread == env.site.thread);
            let Some((doubts, operation)) = own.find_map(|it| Some((depends_on(it)?, it.work.site))) else {
                return true;
            };
            out.add(env.site, doubts, Fact::BeforeNcclLaunch { operation, returned_by });
            // One certain sign is enough for one mistake.
            doubts != Doubts::NONE
        });
    }
}

/// `None` if `access` leaves an operation's `buffer` alone, and otherwise what leaves that in doubt.
fn conflict(buffer: &Access, access: &Access) -> Option<Doubts> {
    let AccessRole::Transfer(_, bytes) = buffer.role else { return None };
    let (used, is_kernel) = match access.role {
        AccessRole::Transfer(_, region) => (region, false),
        _ => (Region::linear(access.address, 1), true),
    };
    let is_shared = (buffer.writes() || access.writes()) && bytes.overlaps(&used) == Some(true);
    is_shared.then(|| access.doubts.with_if(is_kernel && !buffer.writes(), Doubt::OverlapUnknown))
}
