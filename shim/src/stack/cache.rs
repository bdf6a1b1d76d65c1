//! Confirms a stack without unwinding it.
//!
//! A walk that starts from the same return address and stack pointer, and finds the same words wherever it looks, must
//! end the same way. So the words that such a walk depended on are kept, and only compared the next time.
//!
//! A framework empties the caches between two calls from one place, and waiting for memory then costs more than
//! comparing. So the entry that is expected next is fetched ahead of its use.

use super::forecast::{Forecast, Moment};
use crate::arch::unwind_rule::Registers;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::arch::prefetch_for_reading;
use rustc_hash::FxHashMap;

/// Each entry counts as a line too, so the cache takes at most 1 MiB. When it is full, the thread empties it.
const MAX_LINES: usize = 1 << 14;
/// Only this many bits of a stack word are kept, which is enough for an address on x86-64 and on aarch64.
const VALUE_BITS: u32 = 48;
/// How many stacks are tried that differ only further out.
const WAYS: usize = 8;
/// The words of one line are compared without a branch.
const LINE_WORDS: usize = 8;

/// Each word has a stack word's distance from the first stack pointer, in words, above the 48 bits of its value.
#[repr(align(64))]
struct Line([u64; LINE_WORDS]);

#[inline(always)]
fn unpack(stack_pointer: usize, packed: u64) -> (u64, u64) {
    (stack_pointer as u64 + (packed >> VALUE_BITS) * 8, packed & ((1 << VALUE_BITS) - 1))
}

/// The stack words that one walk depended on, and the registers that it started from.
pub struct WalkInputs {
    caller: Registers,
    words: Vec<u64>,
    /// It read something that does not fit in a [`Line`].
    is_unusable: bool,
    /// In most frames, the frame pointer at the start is just another register.
    used_first_frame_pointer: bool,
    /// Where the current frame pointer was loaded from, unless it is still the first.
    frame_pointer_slot: Option<u64>,
}

impl WalkInputs {
    /// `buffer` is that of an earlier walk, so that this one need not allocate.
    pub fn new(caller: Registers, mut buffer: Vec<u64>) -> Self {
        buffer.clear();
        Self { caller, words: buffer, is_unusable: false, used_first_frame_pointer: false, frame_pointer_slot: None }
    }

    pub fn into_buffer(self) -> Vec<u64> {
        self.words
    }

    #[inline]
    pub fn read(&mut self, address: u64, word: u64) {
        let packed = (address.wrapping_sub(self.caller.stack_pointer as u64) / 8) << VALUE_BITS | word;
        self.is_unusable |= unpack(self.caller.stack_pointer, packed) != (address, word);
        self.words.push(packed);
    }

    /// The same for a `word` that is the address `value` with a signature of pointer authentication. Where addresses have
    /// fewer than [`VALUE_BITS`], the signature begins among the bits that are compared, so those are kept as they are in `word`.
    #[inline]
    pub fn read_signed(&mut self, address: u64, word: u64, value: u64) {
        self.read(address, value ^ (value ^ word) & ((1 << VALUE_BITS) - 1));
    }

    #[inline]
    pub fn loaded_frame_pointer(&mut self, address: u64) {
        self.frame_pointer_slot = Some(address);
    }

    #[inline]
    pub fn used_frame_pointer(&mut self, value: u64) {
        match self.frame_pointer_slot {
            Some(address) => self.read(address, value),
            None => self.used_first_frame_pointer = true,
        }
    }
}

/// Where an entry and its lines are.
#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    index: u16,
    first_line: u16,
    lines: u16,
}

#[repr(align(64))]
struct CachedStack {
    caller: Registers,
    needs_frame_pointer: bool,
    stack: u32,
    position: Position,
    latest_use: Moment,
    /// The index of the one before with the same return address and stack pointer.
    same_start: Option<u16>,
}

#[derive(Default)]
pub struct StackCache {
    all: Vec<CachedStack>,
    lines: Vec<Line>,
    forecast: Forecast<Position>,
    latest_at: FxHashMap<(u64, usize), u16>,
}

impl StackCache {
    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    pub fn confirm(&mut self, caller: Registers) -> Option<u32> {
        let position = match self.all.get(usize::from(self.forecast.expected().index)) {
            Some(expected) if self.matches(expected, caller) => expected.position,
            _ => self.search(caller)?,
        };
        let entry = self.all.get_mut(usize::from(position.index))?;
        self.forecast.note(position, &mut entry.latest_use);
        let (stack, next) = (entry.stack, self.forecast.expected());
        if next.index != position.index {
            self.prefetch(next);
        }
        Some(stack)
    }

    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn search(&self, caller: Registers) -> Option<Position> {
        let at = |index: u16| self.all.get(usize::from(index));
        let latest = at(*self.latest_at.get(&(caller.return_address, caller.stack_pointer))?);
        let candidates = std::iter::successors(latest, |entry| at(entry.same_start?)).take(WAYS);
        let found = candidates.inspect(|entry| self.prefetch(entry.position)).find(|entry| self.matches(entry, caller));
        Some(found?.position)
    }

    #[inline(always)]
    fn lines(&self, position: Position) -> &[Line] {
        &self.lines[position.first_line.into()..][..position.lines.into()]
    }

    /// `position` may be from before the cache was emptied.
    #[inline(always)]
    fn prefetch(&self, position: Position) {
        prefetch_for_reading(self.all.as_ptr().wrapping_add(position.index.into()).addr());
        let first = self.lines.as_ptr().wrapping_add(position.first_line.into());
        for line in 0..position.lines {
            prefetch_for_reading(first.wrapping_add(line.into()).addr());
        }
    }

    #[inline(always)]
    fn matches(&self, entry: &CachedStack, caller: Registers) -> bool {
        let (known, stack_pointer) = (entry.caller, caller.stack_pointer);
        // While the words before it match, each word is an address, so its upper bits need no comparing.
        let differences = |all, packed: &u64| {
            // SAFETY: `add` saw each address between this same stack pointer and the end of this thread's stack.
            all | (unsafe { (unpack(stack_pointer, *packed).0 as *const u64).read_unaligned() } ^ packed)
        };
        if (known.return_address, known.stack_pointer) != (caller.return_address, stack_pointer)
            || entry.needs_frame_pointer && known.frame_pointer != caller.frame_pointer
        {
            return false;
        }
        for line in self.lines(entry.position) {
            if line.0.iter().fold(0, differences) << (64 - VALUE_BITS) != 0 {
                return false;
            }
        }
        true
    }

    /// Makes a finished walk an entry for `stack`, if all that it read is in the live part of the thread's own stack.
    pub fn add(&mut self, inputs: &WalkInputs, stack: u32, memory: &MemoryReader) {
        let (caller, chunks) = (inputs.caller, inputs.words.chunks(LINE_WORDS));
        let is_on_stack = |packed: &u64| memory.is_on_stack(unpack(caller.stack_pointer, *packed).0);
        if inputs.is_unusable || !inputs.words.iter().all(is_on_stack) {
            return;
        }
        if self.all.len() + self.lines.len() + chunks.len() > MAX_LINES {
            self.all.clear();
            self.lines.clear();
            self.latest_at.clear();
        }
        let position =
            Position { index: self.all.len() as u16, first_line: self.lines.len() as u16, lines: chunks.len() as u16 };
        self.lines.extend(chunks.map(|words| Line(std::array::from_fn(|at| words[at.min(words.len() - 1)]))));
        let same_start = self.latest_at.insert((caller.return_address, caller.stack_pointer), position.index);
        let needs_frame_pointer = inputs.used_first_frame_pointer;
        let mut latest_use = Moment::default();
        self.forecast.note(position, &mut latest_use);
        self.all.push(CachedStack { caller, needs_frame_pointer, stack, position, latest_use, same_start });
    }
}
