//! `--guard`: answers `cuMemAlloc` with a [`GuardedAllocation`], and makes that act like ordinary device memory.

mod allocation;
mod queries;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::messages::{send, send_call_info};
use super::stream_captures::StreamCaptures;
use crate::cuda::device_api::{DeviceApi, Properties};
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallResult, result_of};
use crate::os;
use crate::os::sync::lock;
use crate::record::per_session::PerSession;
use crate::record::shield::shielded;
use allocation::{GuardedAllocation, TEXTURE_ALIGNMENT, length};
use cutrace_wire::api::{Api, Effect, Memory, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{CallInfo, Message, UnguardedReason};
use cutrace_wire::settings::Settings;
use cutrace_wire::status::Status;
use queries::{AMENDED, store};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Mutex, Once};

/// Freed addresses stay unmapped until either of these is passed.
const QUARANTINED_ALLOCATIONS: usize = 4096;
const QUARANTINED_BYTES: u64 = 1 << 40;
/// No device has this much, and the sums on it cannot overflow.
const MAX_BYTES: u64 = 1 << 44;
const NON_BLOCKING: u32 = 1;

pub struct Guard {
    limit: u64,
    exit_handler: Once,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the program's first address.
    live: BTreeMap<u64, GuardedAllocation>,
    /// Freed during a capture, when the device cannot be waited for.
    deferred: Vec<GuardedAllocation>,
    overhead: u64,
    quarantine: VecDeque<Range<u64>>,
    quarantined_bytes: u64,
    /// Our own stream in each context.
    streams: FxHashMap<u64, u64>,
    /// A context, and another device that may use its memory.
    peers: Vec<(u64, u32)>,
}

impl State {
    fn allocation_at(&self, address: u64) -> Option<&GuardedAllocation> {
        self.live
            .range(..=address)
            .next_back()
            .map(|(_, allocation)| allocation)
            .filter(|allocation| allocation.own.contains(&address))
    }

    fn retire(&mut self, cuda: &DeviceApi, allocation: GuardedAllocation) {
        let _ = allocation.unmap(cuda);
        self.overhead -= allocation.overhead();
        self.quarantined_bytes += length(&allocation.reserved);
        self.quarantine.push_back(allocation.reserved);
        while (self.quarantine.len() > QUARANTINED_ALLOCATIONS || self.quarantined_bytes > QUARANTINED_BYTES)
            && let Some(oldest) = self.quarantine.pop_front()
        {
            self.quarantined_bytes -= length(&oldest);
            let _ = cuda.unreserve(oldest.start, length(&oldest));
        }
    }
}

/// What the exit handler needs. It is set at the first allocation.
static AT_EXIT: PerSession<(&Guard, &Driver, &StreamCaptures)> = PerSession::new();

extern "C" fn inspect_at_exit() {
    let Some((guard, driver, captures)) = AT_EXIT.get() else { return };
    shielded(|| {
        let contexts: Vec<u64> = lock(&guard.state).streams.keys().copied().collect();
        captures.without_any(|| {
            for context in contexts {
                let _ = guard.inspect_context(&driver.device_api, context, false);
            }
        });
    });
}

impl Check for Guard {
    fn amends(&self, query: &Api) -> bool {
        AMENDED.contains(&query.name)
    }

    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        if call.api.effect == Effect::None { self.answer(call) } else { None }
    }

    fn after_success(&self, call: &SucceededCall) -> CallResult {
        if call.api.effect != Effect::None {
            return Ok(());
        }
        match call.api.name {
            "cuCtxEnablePeerAccess" => _ = self.share(&call.driver.device_api, call.argument(0), true),
            "cuCtxDisablePeerAccess" => _ = self.share(&call.driver.device_api, call.argument(0), false),
            _ => queries::amend(call, |address| lock(&self.state).allocation_at(address).cloned()),
        }
        let other_kinds = [Memory::Managed, Memory::StreamOrdered, Memory::Mapped];
        if other_kinds.into_iter().any(|kind| call.api.has(Role::Alloc(kind))) {
            send_call_info(CallInfo::Unguarded(UnguardedReason::Kind));
        }
        Ok(())
    }

    fn before_context_ends(&self, call: &CheckedCall, context: u64) {
        // A release may not be the last, and then it does not wait.
        let waits = call.api.effect != Effect::ReleasePrimary;
        call.captures.without_any(|| self.inspect_context(&call.driver.device_api, context, waits));
    }

    fn after_context_ended(&self, driver: &Driver, context: u64) {
        let mut state = lock(&self.state);
        let mut allocations: Vec<_> =
            state.deferred.extract_if(.., |allocation| allocation.context == context).collect();
        allocations.extend(
            state.live.extract_if(.., |_, allocation| allocation.context == context).map(|(_, allocation)| allocation),
        );
        for allocation in allocations {
            state.retire(&driver.device_api, allocation);
        }
        state.streams.remove(&context);
        state.peers.retain(|(owner, _)| *owner != context);
    }
}

impl Guard {
    pub fn new(settings: &Settings) -> Self {
        Self { limit: settings.limit(CheckId::Guard), exit_handler: Once::new(), state: Mutex::default() }
    }

    /// The status of a call that the driver must not see. Whatever the driver would refuse is left to it.
    fn answer(&'static self, call: &CheckedCall) -> Option<Status> {
        let word = |index| call.argument(index);
        let is_guarded = |address| lock(&self.state).allocation_at(address).is_some();
        let allocate = |size| {
            let address = self.try_to_allocate(call, Some(size).filter(|size| (1..MAX_BYTES).contains(size))?)?;
            // SAFETY: the first argument of both calls is for the result.
            unsafe { store(word(0), address) };
            Some(Status::SUCCESS)
        };
        match call.api.name {
            "cuMemAlloc" if word(0) != 0 => allocate(word(1)),
            "cuMemAllocPitch" if word(0) != 0 && word(1) != 0 && [4, 8, 16].contains(&(word(4) as u32)) => {
                let pitch = word(2).checked_next_multiple_of(TEXTURE_ALIGNMENT)?;
                // SAFETY: the second argument is for the pitch.
                allocate(pitch.checked_mul(word(3))?).inspect(|_| unsafe { store(word(1), pitch) })
            }
            "cuMemFree" | "cuMemFreeAsync" => self.free(&call.driver.device_api, call.captures, word(0)),
            "cuIpcGetMemHandle" if is_guarded(word(1)) => {
                send_call_info(CallInfo::RefusedByGuard);
                Some(Status::NOT_SUPPORTED)
            }
            // The only attribute that can be set is one that mapped memory has no use for.
            "cuPointerSetAttribute" if is_guarded(word(2)) => Some(Status::SUCCESS),
            _ => None,
        }
    }

    fn try_to_allocate(&'static self, call: &CheckedCall, size: u64) -> Option<u64> {
        let (driver, captures) = (call.driver, call.captures);
        let context = Some(driver.current_context()).filter(|context| *context != 0)?;
        let obstacle = match captures.without_any(|| self.allocate(&driver.device_api, context, size)) {
            Some(Ok(Some(address))) => {
                send_call_info(CallInfo::Guarded);
                // Registered this late, it runs before the driver shuts down.
                self.exit_handler.call_once(|| {
                    AT_EXIT.get_or_init(|_| (self, driver, captures));
                    os::at_exit(inspect_at_exit);
                });
                return Some(address);
            }
            Some(Ok(None)) => UnguardedReason::Limit,
            Some(Err(error)) => {
                if error.status != Status::CONTEXT_IS_DESTROYED {
                    call.failures.report(CheckId::Guard, error);
                }
                UnguardedReason::Refused
            }
            None => UnguardedReason::Capture,
        };
        send_call_info(CallInfo::Unguarded(obstacle));
        None
    }

    /// `None` past the limit.
    fn allocate(&self, cuda: &DeviceApi, context: u64, size: u64) -> CallResult<Option<u64>> {
        let device = result_of(|device| cuda.get_device(device))?;
        let page = result_of(|page| cuda.get_granularity(page, &Properties::on(device), 0))?;
        let mut state = lock(&self.state);
        if state.overhead + (size.next_multiple_of(page) - size) > self.limit {
            return Ok(None);
        }
        let stream = match state.streams.get(&context) {
            Some(stream) => *stream,
            None => {
                *state.streams.entry(context).or_insert(result_of(|stream| cuda.create_stream(stream, NON_BLOCKING))?)
            }
        };
        let allocation = GuardedAllocation::map(cuda, context, device, size, page)?;
        state.overhead += allocation.overhead();
        let peers = state.peers.iter().filter(|(owner, _)| *owner == context).map(|(_, peer)| *peer);
        let allowed = peers.chain([device]).try_for_each(|device| allocation.allow(cuda, device, true));
        // Other threads go on while this one waits for its canaries.
        drop(state);
        let ready = allowed.and_then(|()| allocation.write_canaries(cuda, stream));
        let (mut state, address) = (lock(&self.state), allocation.own.start);
        match ready {
            Ok(()) => _ = state.live.insert(address, allocation),
            Err(_) => state.retire(cuda, allocation),
        }
        ready.map(|()| Some(address))
    }

    fn free(&self, cuda: &DeviceApi, captures: &StreamCaptures, address: u64) -> Option<Status> {
        // It stays live during the wait, which the program may leave by a jump out of a signal handler.
        let allocation = lock(&self.state).live.get(&address)?.clone();
        let waited = captures.without_any(|| self.inspect(cuda, std::slice::from_ref(&allocation), true));
        if let Some(Err(error)) = waited {
            return Some(error.status);
        }
        let mut state = lock(&self.state);
        let allocation = state.live.remove(&address)?;
        if waited.is_none() {
            state.deferred.push(allocation);
            return Some(Status::SUCCESS);
        }
        let deferred: Vec<GuardedAllocation> =
            state.deferred.extract_if(.., |other| other.context == allocation.context).collect();
        for allocation in deferred.into_iter().chain([allocation]) {
            state.retire(cuda, allocation);
        }
        Some(Status::SUCCESS)
    }

    /// Records the changed canaries of `allocations`, which share a context.
    fn inspect(&self, cuda: &DeviceApi, allocations: &[GuardedAllocation], waits: bool) -> CallResult {
        let Some(context) = allocations.first().map(|allocation| allocation.context) else { return Ok(()) };
        let stream = lock(&self.state).streams.get(&context).copied().unwrap_or(0);
        cuda.in_context(context, || {
            waits.then(|| cuda.wait_for_device()).transpose()?;
            for allocation in allocations {
                if let Some(damage) = allocation.damage(cuda, stream)? {
                    send(Message::CanaryChanged(allocation.own.start, damage));
                    allocation.write_canaries(cuda, stream)?;
                }
            }
            Ok(())
        })
    }

    fn inspect_context(&self, cuda: &DeviceApi, context: u64, waits: bool) -> CallResult {
        let allocations: Vec<_> =
            lock(&self.state).live.values().filter(|allocation| allocation.context == context).cloned().collect();
        self.inspect(cuda, &allocations, waits)
    }

    /// Gives the current device the use of `owner`'s memory, or takes it away.
    fn share(&self, cuda: &DeviceApi, owner: u64, allowed: bool) -> CallResult {
        let (device, mut state) = (result_of(|device| cuda.get_device(device))?, lock(&self.state));
        state.peers.retain(|peer| *peer != (owner, device));
        state.peers.extend(allowed.then_some((owner, device)));
        let mut allocations = state.live.values().filter(|allocation| allocation.context == owner);
        allocations.try_for_each(|allocation| allocation.allow(cuda, device, allowed))
    }
}
