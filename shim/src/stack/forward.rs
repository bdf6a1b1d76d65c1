//! Remembers the Python frames that made each node of an autograd graph, for the calls of that node's backward pass.
//!
//! The backward pass runs on another thread, after those frames have returned. So they are described once, in tables that
//! all threads share. A node that the tables have no room for, or have forgotten, gets no frames and never another's.

use super::interned::Interned;
use super::python::{Frame, Interpreter, SourceLine};
use crate::record::shield::shielded;
use rustc_hash::FxHasher;
use std::cell::Cell;
use std::hash::Hasher;
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A node is forgotten when its thread has made this many more, or sooner if other threads make nodes too.
const MAX_NODES: u64 = 1 << 18;
const MAX_ORIGINS: usize = 1 << 15;
const MAX_LINES: usize = 1 << 15;

// An entry of `NODES` has these fields, from its lowest bit up. The rest is for the node's sequence number.
const ORIGIN_BITS: u32 = 16;
const THREAD_BITS: u32 = 20;

type Described = (Frame, SourceLine);

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();
/// The first address and the end of the function that runs one node.
static ENGINE: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static LINES: Interned<Described, MAX_LINES> = Interned::new();
static ORIGINS: Interned<Vec<&'static Described>, MAX_ORIGINS> = Interned::new();
/// A cache of `ORIGINS` that is small enough to stay warm. Each word has the upper bits of a hash of the frames' addresses, and
/// its origin below them.
static RECENT: [AtomicU64; 512] = [const { AtomicU64::new(0) }; _];
static NODES: [AtomicU64; MAX_NODES as usize] = [const { AtomicU64::new(0) }; _];

thread_local! {
    /// The origin of the node that the thread is running. An exception leaves this set, so it counts only for a stack that
    /// passes through the engine.
    static CURRENT: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// The Python frames of a forward operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin(NonZeroU16);

impl Origin {
    pub(super) fn number(self) -> u32 {
        self.0.get().into()
    }

    /// Innermost first.
    pub(super) fn frames(self) -> impl Iterator<Item = &'static Described> {
        ORIGINS.get(usize::from(self.0.get() - 1)).into_iter().flatten().copied()
    }
}

/// Each thread numbers the nodes that it makes.
#[derive(Clone, Copy)]
pub struct NodeId {
    pub thread: u64,
    pub sequence: u64,
}

impl NodeId {
    /// Its entry, and the bits there that tell it from every other node with that entry.
    fn entry(self) -> Option<(&'static AtomicU64, u64)> {
        // The threads' entries start far apart.
        const THREAD_STEP: u64 = MAX_NODES * 618 / 1000;
        let round = self.sequence / MAX_NODES;
        (self.thread >> THREAD_BITS == 0 && round >> (u64::BITS - THREAD_BITS - ORIGIN_BITS) == 0).then(|| {
            let index = (self.sequence + self.thread * THREAD_STEP) % MAX_NODES;
            (&NODES[index as usize], round << THREAD_BITS | self.thread)
        })
    }

    fn set_origin(self, origin: Origin) {
        if let Some((entry, tag)) = self.entry() {
            entry.store(tag << ORIGIN_BITS | u64::from(origin.number()), Release);
        }
    }

    fn origin(self) -> Option<Origin> {
        let (entry, tag) = self.entry()?;
        let word = entry.load(Acquire);
        NonZeroU16::new(word as u16).filter(|_| word >> ORIGIN_BITS == tag).map(Origin)
    }
}

/// `engine` is the function that runs one node, and `python` an address in the interpreter. Returns whether that one's frames
/// can be read.
pub fn start(engine: Range<usize>, python: usize) -> bool {
    let Some(interpreter) = Interpreter::with_known_layout(python) else { return false };
    INTERPRETER.get_or_init(|| interpreter);
    ENGINE[0].store(engine.start as u64, Relaxed);
    ENGINE[1].store(engine.end as u64, Release);
    true
}

pub(super) fn is_in_engine(address: u64) -> bool {
    address < ENGINE[1].load(Acquire) && address >= ENGINE[0].load(Relaxed)
}

/// The origin of the node that this thread is running.
#[inline]
pub(super) fn current() -> Option<Origin> {
    CURRENT.get()
}

/// This thread is making `node`.
#[inline(never)]
#[unsafe(link_section = ".text$hot")]
pub fn note_node(node: NodeId) {
    if let Some(origin) = INTERPRETER.get().and_then(origin_here) {
        node.set_origin(origin);
    }
}

fn origin_here(python: &Interpreter) -> Option<Origin> {
    let mut hasher = FxHasher::default();
    python.hash_addresses(&mut hasher);
    let (key, recent) = (hasher.finish(), &RECENT[hasher.finish() as usize % RECENT.len()]);
    let known = recent.load(Acquire);
    if (known ^ key) >> ORIGIN_BITS == 0
        && let Some(number) = NonZeroU16::new(known as u16)
    {
        return Some(Origin(number));
    }
    let mut hasher = FxHasher::default();
    if !python.hash_frames(&mut hasher) {
        // A backward pass with `create_graph` makes nodes of its own, for the operator that it is at.
        return current();
    }
    let origin = intern(python, hasher.finish())?;
    recent.store(key >> ORIGIN_BITS << ORIGIN_BITS | u64::from(origin.number()), Release);
    Some(origin)
}

/// `key` is the hash of the thread's frames.
#[cold]
fn intern(python: &Interpreter, key: u64) -> Option<Origin> {
    let frames = || python.frames().filter_map(|(frame, _)| frame);
    let describe = |frame: Frame| {
        let mut hasher = FxHasher::default();
        hasher.write_u64(frame.digest());
        LINES.get(LINES.slot_of(hasher.finish(), || Some((frame, python.describe(frame))))?)
    };
    let slot = ORIGINS.slot_of(key, || shielded(|| frames().map(describe).collect()).flatten())?;
    NonZeroU16::new(slot as u16 + 1).map(Origin)
}

/// Runs `work`, which is the backward pass of `node`. It has nothing to clean up, so C++ exceptions pass through it.
#[inline(always)]
pub fn in_backward_of(node: Option<NodeId>, work: impl FnOnce() + Copy) {
    let outer = CURRENT.replace(node.and_then(NodeId::origin));
    work();
    CURRENT.set(outer);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_whose_entry_was_taken_has_no_origin() {
        let (node, origin) = (|thread, sequence| NodeId { thread, sequence }, Origin(NonZeroU16::MAX));
        node(1, 5).set_origin(origin);
        assert_eq!(node(1, 5).origin(), Some(origin));
        let shares_entry = |it: &NodeId| std::ptr::eq(it.entry().unwrap().0, node(1, 5).entry().unwrap().0);
        let of_other_thread = (0..MAX_NODES).map(|sequence| node(2, sequence)).find(shares_entry).unwrap();
        for later in [node(1, 5 + MAX_NODES), of_other_thread] {
            assert_eq!(later.origin(), None);
            later.set_origin(origin);
            assert_eq!([node(1, 5).origin(), later.origin()], [None, Some(origin)]);
        }
        assert_eq!(node(1, u64::MAX).origin(), None);
    }
}
