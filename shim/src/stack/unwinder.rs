//! Unwinds a stack through a trie of the return addresses that the thread has seen.
//!
//! Each node holds the rule that steps from its frame to the next. A frame with an unusual rule sends that one call to
//! the system unwinder.
//!
//! `framehop` cannot do this job. The cache has to know which words a walk *depended on*, and its `unwind_frame` shows only
//! which words it *read*, not which rule it applied. It reads the saved frame pointer of every frame that has one, but most
//! code uses that register for data, so a cache that compared those words would keep missing. Nor does it say whether the
//! first frame pointer mattered.

use super::cache::WalkInputs;
use crate::arch::return_address::{as_system_lists, without_signature};
use crate::arch::unwind_rule::{Registers, UnwindRule, UnwindStep};
use crate::os;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::record::MAX_FRAMES;
use rustc_hash::FxHashMap;

const ROOT: u32 = u32::MAX;

pub struct Node {
    return_address: u64,
    parent: u32,
    /// The id of the stack that ends here, or 0 if none has.
    pub stack: u32,
    step: UnwindStep,
}

/// How the search for an outer frame has ended.
pub enum Search {
    Found,
    /// Other frames are where it was.
    Passed,
    /// The stack, or its unwind tables, ended before that place.
    Ended,
    /// The system unwinder is needed.
    Unusual,
}

#[derive(Default)]
pub struct Trie {
    /// A node's first child comes right after it, so most of a walk reads straight ahead.
    pub nodes: Vec<Node>,
    children: FxHashMap<(u32, u64), u32>,
    steps: FxHashMap<u64, UnwindStep>,
}

impl Trie {
    #[inline]
    fn child(&mut self, parent: u32, return_address: u64) -> u32 {
        let next = parent.wrapping_add(1);
        match self.nodes.get(next as usize) {
            Some(node) if node.return_address == return_address && node.parent == parent => next,
            _ => self.other_child(parent, return_address),
        }
    }

    #[inline(never)]
    fn other_child(&mut self, parent: u32, return_address: u64) -> u32 {
        *self.children.entry((parent, return_address)).or_insert_with(|| {
            let step = *self.steps.entry(return_address).or_insert_with(|| os::unwind::step(return_address));
            self.nodes.push(Node { return_address, parent, stack: 0, step });
            self.nodes.len() as u32 - 1
        })
    }

    /// The node at the outer end of the stack, unless the system unwinder is needed.
    pub fn walk(&mut self, caller: Registers, memory: &mut MemoryReader, inputs: &mut WalkInputs) -> Option<u32> {
        let (mut node, mut registers) = (ROOT, caller);
        for _ in 0..MAX_FRAMES {
            node = self.child(node, registers.return_address);
            match self.nodes[node as usize].step {
                UnwindStep::Unusual => return None,
                step => match caller_of(step, registers, memory, inputs) {
                    Some(outer) => registers = outer,
                    None => break,
                },
            }
        }
        Some(node)
    }

    /// Unwinds from `inner` to where `outer` is, or was.
    pub fn search(&mut self, inner: Registers, outer: Registers, memory: &mut MemoryReader) -> Search {
        let (mut frame, mut inputs) = (inner, WalkInputs::new(inner, Vec::new()));
        while frame.stack_pointer < outer.stack_pointer {
            let address = frame.return_address;
            let next = match *self.steps.entry(address).or_insert_with(|| os::unwind::step(address)) {
                UnwindStep::Unusual => return Search::Unusual,
                step => caller_of(step, frame, memory, &mut inputs),
            };
            match next {
                Some(next) if next.stack_pointer > frame.stack_pointer => frame = next,
                _ => return Search::Ended,
            }
        }
        let is_same = (frame.stack_pointer, frame.return_address) == (outer.stack_pointer, outer.return_address);
        if is_same { Search::Found } else { Search::Passed }
    }

    #[cold]
    pub fn walk_slowly(&mut self, first: u64) -> u32 {
        let outer =
            os::unwind::backtrace().into_iter().skip_while(|address| *address != as_system_lists(first)).skip(1);
        std::iter::once(first).chain(outer).take(MAX_FRAMES).fold(ROOT, |node, address| self.child(node, address))
    }

    pub fn return_addresses(&self, last: u32) -> Vec<u64> {
        let nodes = std::iter::successors(self.nodes.get(last as usize), |node| self.nodes.get(node.parent as usize));
        let mut addresses: Vec<u64> = nodes.map(|node| node.return_address).collect();
        addresses.reverse();
        addresses
    }
}

/// The caller's registers, unless the stack ends here or makes no sense.
#[inline]
fn caller_of(
    step: UnwindStep,
    frame: Registers,
    memory: &mut MemoryReader,
    inputs: &mut WalkInputs,
) -> Option<Registers> {
    if matches!(step, UnwindStep::Simple(UnwindRule { from_frame_pointer: true, .. }) | UnwindStep::Realigned(_)) {
        inputs.used_frame_pointer(frame.frame_pointer);
    }
    let (top, return_slot, frame_pointer_slot) = match step {
        UnwindStep::Simple(rule) => {
            let base = if rule.from_frame_pointer { frame.frame_pointer } else { frame.stack_pointer as u64 };
            let top = base.wrapping_add(rule.offset.into());
            let slot = |distance: i32| top.wrapping_add_signed(distance.into());
            (top, slot(rule.return_slot), rule.saved_frame_pointer.map(slot))
        }
        UnwindStep::Realigned(distance) => {
            let slot = frame.frame_pointer.wrapping_add_signed(distance.into());
            let top = memory.word(slot).unwrap_or(0);
            inputs.read(slot, top);
            (top, top.wrapping_sub(8), Some(frame.frame_pointer))
        }
        UnwindStep::Last | UnwindStep::Unusual => return None,
    };
    let saved = memory.word(return_slot).unwrap_or(0);
    let return_address = without_signature(saved);
    inputs.read_signed(return_slot, saved, return_address);
    if return_address == 0 {
        return None;
    }
    let mut frame_pointer = frame.frame_pointer;
    if let Some(slot) = frame_pointer_slot {
        frame_pointer = memory.word(slot).unwrap_or(0);
        inputs.loaded_frame_pointer(slot);
    }
    Some(Registers { return_address, stack_pointer: top as usize, frame_pointer })
}
