//! Gives a block the type of the tensor that it was allocated for.
//!
//! The type is recorded once the framework's function has returned, and only for a block of just the tensor's size. So an
//! exception leaves nothing behind, and a workspace that was allocated along the way gets no type.

use crate::capture::thread_state::ThreadState;
use crate::checks;
use cutrace_wire::pool::{Pool, PoolChange};
use cutrace_wire::tensor::{ElementType, Shape, TensorType};
use std::cell::Cell;

thread_local! {
    static NEWEST: Cell<Option<NewBlock>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct NewBlock {
    address: u64,
    size: u64,
}

/// A tensor's shape, and how many elements its memory has room for.
#[derive(Clone, Copy)]
pub struct Extent {
    shape: Option<Shape>,
    elements: u64,
}

impl Extent {
    #[inline]
    pub fn dense(lengths: &[u64]) -> Option<Self> {
        let elements = lengths.iter().try_fold(1, |product: u64, length| product.checked_mul(*length))?;
        Some(Self { shape: Shape::new(lengths.iter().copied()), elements })
    }

    /// The strides count elements, and may leave gaps or overlap.
    #[inline]
    pub fn strided(lengths: &[u64], strides: &[u64]) -> Option<Self> {
        let add =
            |sum: u64, (length, stride): (&u64, &u64)| sum.checked_add(length.checked_sub(1)?.checked_mul(*stride)?);
        let elements = lengths.iter().zip(strides).try_fold(1, add)?;
        Some(Self { shape: Shape::new(lengths.iter().copied()), elements })
    }
}

/// A pool has handed this thread a block, for a request of `size` bytes.
#[inline]
pub fn note_block(address: u64, size: u64) {
    NEWEST.set(Some(NewBlock { address, size }));
}

/// Runs `make`, and also returns the last block that the thread got meanwhile.
#[inline(always)]
pub fn watch<R: Copy>(make: impl FnOnce() -> R + Copy) -> (R, Option<NewBlock>) {
    NEWEST.set(None);
    (make(), NEWEST.take())
}

impl NewBlock {
    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    pub fn record_type(self, pool: Pool, element: ElementType, extent: Extent) {
        if extent.elements.checked_mul(element.bytes()) != Some(self.size) {
            return;
        }
        let (thread, tensor) = (ThreadState::get(), TensorType { element, shape: extent.shape });
        let change = PoolChange::Typed { pool, address: self.address, tensor };
        thread.with_recorder(false, |recorder| recorder.pool_detail(&change));
        if thread.has_checks() {
            checks::pool_changed(&change);
        }
    }
}
