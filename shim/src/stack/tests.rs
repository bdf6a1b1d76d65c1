//! The unwinder and the cache against the system unwinder, on real stacks that come in through a real entry point.

use super::cache::{StackCache, WalkInputs};
use super::unwinder::Trie;
use crate::arch::abi::define_entry_point;
use crate::arch::frame::Frame;
use crate::os;
use crate::os::memory_reader::MemoryReader;
use std::cell::RefCell;
use std::hint::black_box;

#[derive(Default)]
struct Seen {
    trie: Trie,
    cache: StackCache,
    hits: usize,
    /// For each call: the stack as we found it, and as the system did.
    stacks: Vec<(Vec<u64>, Vec<u64>)>,
}

thread_local!(static SEEN: RefCell<Seen> = RefCell::default());

define_entry_point!(probe, pending: [i64; 2], begin: begin, end: nothing);

extern "C" fn nothing() {}

extern "C" fn begin(frame: Frame, _: u32, pending: &mut [i64; 2]) -> usize {
    let caller = frame.caller();
    let system = os::unwind::backtrace().into_iter().skip_while(|address| *address != caller.return_address).collect();
    SEEN.with_borrow_mut(|seen| {
        let cached = seen.cache.confirm(caller);
        seen.hits += usize::from(cached.is_some());
        let node = cached.unwrap_or_else(|| {
            let (mut memory, mut inputs) = (MemoryReader::new(), WalkInputs::new(caller, Vec::new()));
            // SAFETY: the thread is in the caller's frame.
            unsafe { memory.begin(caller.stack_pointer) };
            let node = seen.trie.walk(caller, &mut memory, &mut inputs).expect("no frame is unusual");
            seen.cache.add(&inputs, node, &memory);
            node
        });
        seen.stacks.push((seen.trie.return_addresses(node), system));
    });
    // Has the entry point jump to the result.
    pending[0] = -1;
    nothing as *const () as usize
}

/// Each bit of `path` picks one of two call sites, so all paths of one depth end at the same stack pointer. They
/// differ before and after the call, or the optimizer would merge them.
#[inline(never)]
fn descend(depth: u32, path: u32) {
    if depth == 0 {
        // SAFETY: it takes no arguments and only calls `begin`.
        unsafe { probe() };
    } else if path & 1 == 0 {
        descend(depth - 1, black_box(path) >> 1);
        black_box(0u8);
    } else {
        descend(depth - 1, path >> 1);
        black_box(1u64);
    }
    black_box(depth);
}

/// Makes the calls on a new thread, checks each stack, and returns how many the cache knew.
fn cache_hits(calls: Vec<(u32, u32)>) -> usize {
    let run = move || {
        calls.into_iter().for_each(|(depth, path)| descend(depth, path));
        SEEN.take()
    };
    let seen = std::thread::spawn(run).join().unwrap();
    for (ours, system) in &seen.stacks {
        assert!(system.len() > 3);
        assert_eq!(ours, system);
    }
    seen.hits
}

#[test]
fn a_stack_is_unwound_once_and_confirmed_afterwards() {
    assert_eq!(cache_hits([(0, 0), (5, 0), (40, 0)].repeat(4)), 9);
}

#[test]
fn stacks_that_differ_only_far_out_are_kept_apart() {
    assert_eq!(cache_hits([(30, 0), (30, 1), (30, 2), (30, 3)].repeat(3)), 8);
}

#[test]
fn more_lookalikes_than_the_cache_tries_are_still_right() {
    // Each of 64 stacks comes twice in a row, and again only after all the others.
    // The forecast finds all but one of those that a search would miss.
    assert_eq!(cache_hits((0..500).map(|call| (12, call / 2 * 37 % 64)).collect()), 500 - 64 - 1);
}
