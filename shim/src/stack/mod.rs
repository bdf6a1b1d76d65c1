//! Names the calling stack with a small id.
//!
//! Most calls repeat an earlier one's stack, which a [`shortcut`] confirms. Otherwise the stack is unwound through a
//! trie of the return addresses that the thread has seen, where each node holds the rule that steps from its frame to the
//! next. A frame with an unusual rule sends that one call to the system unwinder.

mod names;
mod python;
mod shortcut;
mod step;

use crate::channel::Channel;
use crate::os;
use crate::peek::Peek;
use cutrace_wire::record::{MAX_FRAMES, MAX_LOCAL_ID};
pub use names::Description;
use names::{Names, THROUGH_PYTHON};
use rustc_hash::FxHashMap;
use shortcut::{Shortcuts, Witness};
pub use step::{Rule, Step};

/// About 3 MiB a thread. Past it, the thread starts again.
const MAX_NODES: usize = MAX_LOCAL_ID as usize - MAX_FRAMES * 2;
const ROOT: u32 = u32::MAX;

/// The state of a frame at the instruction that a call returns to.
#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: u64,
    pub stack_pointer: usize,
    pub frame_pointer: u64,
}

struct Node {
    return_address: u64,
    parent: u32,
    /// The id of the stack that ends here, or 0 if none has.
    stack: u32,
    step: Step,
}

#[derive(Default)]
struct Trie {
    /// A node's first child comes right after it, so most of a walk reads straight ahead.
    nodes: Vec<Node>,
    children: FxHashMap<(u32, u64), u32>,
    steps: FxHashMap<u64, Step>,
}

#[derive(Default)]
#[repr(C)]
pub struct Stacks {
    unloads: u64,
    shortcuts: Shortcuts,
    names: Names,
    trie: Trie,
    /// For the next walk's witness.
    room: Vec<u64>,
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
    fn walk(&mut self, caller: Registers, peek: &mut Peek, witness: &mut Witness) -> Option<u32> {
        let (mut node, mut registers) = (ROOT, caller);
        for _ in 0..MAX_FRAMES {
            node = self.child(node, registers.return_address);
            match self.nodes[node as usize].step {
                Step::Simple(rule) => match rule.apply(registers, peek, witness) {
                    Some(outer) => registers = outer,
                    None => break,
                },
                Step::Last => break,
                Step::Unusual => return None,
            }
        }
        Some(node)
    }

    #[cold]
    fn walk_slowly(&mut self, first: u64) -> u32 {
        let outer = os::unwind::backtrace().into_iter().skip_while(|address| *address != first).skip(1);
        std::iter::once(first).chain(outer).take(MAX_FRAMES).fold(ROOT, |node, address| self.child(node, address))
    }

    fn return_addresses(&self, last: u32) -> Vec<u64> {
        let nodes = std::iter::successors(self.nodes.get(last as usize), |node| self.nodes.get(node.parent as usize));
        let mut addresses: Vec<u64> = nodes.map(|node| node.return_address).collect();
        addresses.reverse();
        addresses
    }
}

impl Stacks {
    /// The id of the stack from `caller` outwards. A new stack is defined on `channel` first.
    #[inline(always)]
    pub fn identify(&mut self, caller: Registers, peek: &mut Peek, channel: &mut Channel) -> u32 {
        let known = (os::modules::unloads() == self.unloads).then(|| self.shortcuts.confirm(caller)).flatten();
        let native = known.unwrap_or_else(|| self.unwind(caller, peek, channel));
        if native & THROUGH_PYTHON == 0 {
            return native;
        }
        self.with_python(native, channel)
    }

    #[inline(never)]
    fn with_python(&mut self, native: u32, channel: &mut Channel) -> u32 {
        let merged = self.names.with_python(native, channel);
        if self.names.is_full() {
            *self = Self::default();
        }
        merged
    }

    #[inline(never)]
    fn unwind(&mut self, caller: Registers, peek: &mut Peek, channel: &mut Channel) -> u32 {
        let unloads = os::modules::unloads();
        if unloads != self.unloads || self.trie.nodes.len() > MAX_NODES || self.names.is_full() {
            *self = Self { unloads, ..Self::default() };
        }
        peek.begin(caller.stack_pointer, false);
        let mut witness = Witness::new(caller, std::mem::take(&mut self.room));
        let walked = self.trie.walk(caller, peek, &mut witness);
        let last = walked.unwrap_or_else(|| self.trie.walk_slowly(caller.return_address));
        if self.trie.nodes[last as usize].stack == 0 {
            self.trie.nodes[last as usize].stack = self.names.define(&self.trie.return_addresses(last), channel);
        }
        let stack = self.trie.nodes[last as usize].stack;
        if walked.is_some() {
            self.shortcuts.add(&witness, stack, peek);
        }
        self.room = witness.into_room();
        stack
    }
}
