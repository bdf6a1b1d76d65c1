//! Keeps allocations and blocks apart under `--kernels`: padding after each, and a delay before its bytes are reused.
//!
//! No free is changed. When an allocator hands out the address of something that was just dropped, that piece is held,
//! and the allocator is asked again.

pub use cutrace_wire::kernel_check::PADDING;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// An allocator is asked at most this many more times for one request.
const MAX_RETRIES: u32 = 4;
/// Larger requests fail anyway, and their size could overflow.
const MAX_PADDED: u64 = 1 << 48;

// These limits hold for each allocator.
const RECENT_DROPS: usize = 64;
const MAX_HELD_PIECES: usize = 256;
const MAX_HELD_BYTES: u64 = 32 << 20;
const MAX_PIECE_BYTES: u64 = 8 << 20;
/// Held pieces may split the free space that such a request needs.
const LARGE_REQUEST: u64 = 256 << 20;

static PADS: AtomicBool = AtomicBool::new(false);
static DELAYS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_RELEASING: Cell<bool> = const { Cell::new(false) };
    static POOL_REQUEST: Cell<Option<PoolRequest>> = const { Cell::new(None) };
}

/// How far the thread's padded request to a pool has come.
#[derive(Clone, Copy)]
enum PoolRequest {
    Asking { may_hold: bool },
    Held(u64),
}

pub(super) fn start() {
    PADS.store(true, Relaxed);
    set_delaying(true);
}

/// A program whose launches are no longer checked need not pay for the delay.
pub(super) fn set_delaying(is_wanted: bool) {
    DELAYS.store(is_wanted, Relaxed);
}

/// Whether a request of this size gets padding.
#[inline]
pub fn applies_to(size: u64) -> bool {
    PADS.load(Relaxed) && (1..MAX_PADDED).contains(&size)
}

/// Runs `ask`, which asks a pool for a padded block. Also returns the address that was given to [`hold_back`] meanwhile.
pub fn ask_pool<R>(may_hold: bool, ask: impl FnOnce() -> R) -> (R, Option<u64>) {
    POOL_REQUEST.set(Some(PoolRequest::Asking { may_hold }));
    (ask(), if let Some(PoolRequest::Held(address)) = POOL_REQUEST.take() { Some(address) } else { None })
}

pub(super) fn is_asking_pool() -> bool {
    POOL_REQUEST.get().is_some()
}

/// The pool has found a block, or is about to throw. Returns whether the block may be held.
#[inline]
pub fn end_pool_request() -> bool {
    PADS.load(Relaxed) && matches!(POOL_REQUEST.take(), Some(PoolRequest::Asking { may_hold: true }))
}

pub fn hold_back(address: u64) {
    POOL_REQUEST.set(Some(PoolRequest::Held(address)));
}

/// What became of one request to an allocator.
pub enum Attempt<R, T> {
    /// The program gets this result.
    Done(R),
    /// This piece, of so many bytes, is to be held.
    Hold(T, u64),
}

/// The pieces that are held back from one allocator. `T` is what it takes to release one.
pub struct Quarantine<T>(Mutex<State<T>>);

struct State<T> {
    dropped: VecDeque<u64>,
    held: VecDeque<(T, u64)>,
    held_bytes: u64,
}

impl<T> Default for Quarantine<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Quarantine<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(State { dropped: VecDeque::new(), held: VecDeque::new(), held_bytes: 0 }))
    }

    /// Signals are not deferred, since this runs for each block, and the pool's own lock does not defer them either.
    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes note of a free. Returns whether it is the program's own, and not that of a held piece.
    #[inline]
    pub fn note_free(&self, address: u64) -> bool {
        !PADS.load(Relaxed) || self.remember(address)
    }

    #[inline(never)]
    fn remember(&self, address: u64) -> bool {
        let is_programs = !IS_RELEASING.get();
        if is_programs && DELAYS.load(Relaxed) {
            let dropped = &mut self.state().dropped;
            dropped.truncate(RECENT_DROPS - 1);
            dropped.push_front(address);
        }
        is_programs
    }

    /// Whether a piece that the allocator has just handed out should be held.
    pub fn wants(&self, piece: Range<u64>) -> bool {
        if !DELAYS.load(Relaxed) {
            return false;
        }
        let dropped = &mut self.state().dropped;
        let before = dropped.len();
        dropped.retain(|address| !piece.contains(address));
        dropped.len() < before && piece.end - piece.start <= MAX_PIECE_BYTES
    }

    /// Asks for `size` bytes and their padding until the allocator gives something that is not to be held. `allocate` is
    /// given the padded size, and whether its piece may be held.
    pub fn allocate<R>(&self, size: u64, allocate: impl Fn(u64, bool) -> Attempt<R, T>, release: impl Fn(T)) -> R {
        if size >= LARGE_REQUEST {
            self.release_while(|_| true, &release);
        }
        let mut retries = 0;
        loop {
            match allocate(size + PADDING, retries < MAX_RETRIES) {
                Attempt::Done(result) => return result,
                Attempt::Hold(piece, bytes) => self.hold(piece, bytes, &release),
            }
            retries += 1;
        }
    }

    /// The oldest pieces that no longer fit go to `release`.
    fn hold(&self, piece: T, bytes: u64, release: impl Fn(T)) {
        let mut state = self.state();
        state.held.push_back((piece, bytes));
        state.held_bytes += bytes;
        drop(state);
        self.release_while(|state| state.held.len() > MAX_HELD_PIECES || state.held_bytes > MAX_HELD_BYTES, release);
    }

    pub fn has(&self, is_wanted: impl Fn(&T) -> bool) -> bool {
        self.state().held.iter().any(|(piece, _)| is_wanted(piece))
    }

    /// Drops pieces that are gone already.
    pub fn forget(&self, is_gone: impl Fn(&T) -> bool) {
        let mut state = self.state();
        state.held.retain(|(piece, _)| !is_gone(piece));
        state.held_bytes = state.held.iter().map(|(_, bytes)| bytes).sum();
    }

    /// The allocator's lock is taken without ours.
    fn release_while(&self, is_too_much: impl Fn(&State<T>) -> bool, release: impl Fn(T)) {
        let take_oldest = || {
            let mut state = Some(self.state()).filter(|state| is_too_much(state))?;
            let (piece, bytes) = state.held.pop_front()?;
            state.held_bytes -= bytes;
            Some(piece)
        };
        while let Some(piece) = take_oldest() {
            IS_RELEASING.set(true);
            release(piece);
            IS_RELEASING.set(false);
        }
    }
}
