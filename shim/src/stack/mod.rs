//! Names the calling stack with a small id.
//!
//! Most calls repeat an earlier one's stack, which the [`cache`] confirms. Otherwise the [`unwinder`] walks it, and a
//! stack that is new is sent to the collector by [`definitions`].

mod cache;
pub mod cells;
mod definitions;
mod enclosure;
mod forecast;
#[cfg_attr(windows, allow(dead_code, reason = "only Linux follows autograd"))]
pub mod forward;
mod freed_code;
mod interned;
mod python;
mod recent;
mod unwinder;

use crate::arch::unwind_rule::Registers;
use crate::os;
use crate::os::interruptions::without_cancellation;
use crate::os::memory_reader::MemoryReader;
use crate::record::channel::Channel;
use cache::{StackCache, WalkInputs};
use cutrace_wire::record::{MAX_FRAMES, MAX_LOCAL_ID};
use definitions::{Definitions, NEEDS_PYTHON};
use enclosure::Enclosures;
use unwinder::Trie;

/// This many nodes take about 3 MiB. A thread whose trie has more forgets its stacks and starts again.
const MAX_NODES: usize = MAX_LOCAL_ID as usize - MAX_FRAMES * 2;

#[derive(Default)]
#[repr(C)]
pub struct Stacks {
    unloads: u64,
    newest: Option<Vec<u64>>,
    cache: StackCache,
    enclosures: Enclosures,
    definitions: Definitions,
    trie: Trie,
    /// The buffer of the last walk's `WalkInputs`, to be used again.
    buffer: Vec<u64>,
}

impl Stacks {
    /// The id of the stack from `caller` outwards. A new stack is defined on `channel` first.
    ///
    /// # Safety
    /// `caller` must be a frame that this thread is in.
    #[inline(always)]
    pub unsafe fn identify(&mut self, caller: Registers, memory: &mut MemoryReader, channel: &mut Channel) -> u32 {
        let known = if os::modules::unloads() == self.unloads { self.cache.confirm(caller) } else { None };
        // SAFETY: the caller's promise.
        let native = known.unwrap_or_else(|| unsafe { self.unwind(caller, memory, channel) });
        if native & NEEDS_PYTHON == 0 {
            return native;
        }
        self.with_python(native, channel)
    }

    /// The return addresses of the last native stack that was new. Each is given out once at most.
    #[inline(always)]
    pub fn take_new(&mut self) -> Option<Vec<u64>> {
        if self.newest.is_some() { self.newest.take() } else { None }
    }

    /// See [`Enclosures::is_known`].
    #[inline(always)]
    pub fn is_known_inside(&self, inner: Registers, outer: Registers, memory: &MemoryReader) -> bool {
        self.enclosures.is_known(inner, outer, memory)
    }

    /// Whether the call that `inner` makes is inside the one that `outer` made.
    ///
    /// # Safety
    /// `inner` must be a frame that this thread is in.
    pub unsafe fn is_inside(&mut self, inner: Registers, outer: Registers, memory: &mut MemoryReader) -> bool {
        let unloads = os::modules::unloads();
        if unloads != self.unloads {
            *self = Self { unloads, ..Self::default() };
        }
        // SAFETY: the caller's promise.
        self.is_known_inside(inner, outer, memory)
            || unsafe { self.enclosures.find(inner, outer, &mut self.trie, memory) }
    }

    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn with_python(&mut self, native: u32, channel: &mut Channel) -> u32 {
        let merged = self.definitions.with_python(native, channel);
        if self.definitions.is_full() {
            *self = Self::default();
        }
        merged
    }

    /// # Safety
    /// As for [`Self::identify`].
    #[inline(never)]
    unsafe fn unwind(&mut self, caller: Registers, memory: &mut MemoryReader, channel: &mut Channel) -> u32 {
        let unloads = os::modules::unloads();
        if unloads != self.unloads || self.trie.nodes.len() > MAX_NODES || self.definitions.is_full() {
            *self = Self { unloads, ..Self::default() };
        }
        // SAFETY: the caller's promise.
        unsafe { memory.begin(caller.stack_pointer) };
        let mut inputs = WalkInputs::new(caller, std::mem::take(&mut self.buffer));
        let walked = self.trie.walk(caller, memory, &mut inputs);
        let last = walked.unwrap_or_else(|| self.trie.walk_slowly(caller.return_address));
        if self.trie.nodes[last as usize].stack == 0 {
            self.trie.nodes[last as usize].stack = without_cancellation(|| {
                let addresses = self.newest.insert(without_own_frames(self.trie.return_addresses(last)));
                self.definitions.define(addresses, channel)
            });
        }
        let stack = self.trie.nodes[last as usize].stack;
        if walked.is_some() {
            self.cache.add(&inputs, stack, memory);
        }
        self.buffer = inputs.into_buffer();
        stack
    }
}

/// The wrappers around a pool's functions are no part of the program. In a unit test, the shim is the whole program.
fn without_own_frames(mut addresses: Vec<u64>) -> Vec<u64> {
    if !cfg!(test)
        && let Some(shim) = os::modules::describe(without_own_frames as *const () as usize)
    {
        addresses.retain(|address| !shim.addresses.contains(address));
    }
    addresses
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
