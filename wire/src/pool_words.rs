//! A [`PoolChange`] as the words of a record. A training step makes more of these than calls, so they bypass serde.

use crate::pool::{Block, HeapId, Pool, PoolChange, Refusal};
use crate::tensor::{ElementType, Shape, TensorType};

type Words = [u64; PoolChange::MAX_WORDS];

// The kinds of change. None is 0, so a record always has its first word.
const ALLOCATED: u8 = 1;
const FREED: u8 = 2;
const TYPED: u8 = 3;
const REFUSED: u8 = 4;
const RESIZED: u8 = 5;
const HEAP_REGISTERED: u8 = 6;
const HEAP_RESET: u8 = 7;
const HEAP_UNREGISTERED: u8 = 8;

/// The first word has a byte for the kind of change, one for the pool, and one for a flag or a type. A number fills the rest.
fn head(kind: u8, pool: Pool, byte: u8, number: Option<u32>) -> u64 {
    u64::from(kind) | (pool as u64) << 8 | u64::from(byte) << 16 | word_of(number.map(u64::from)) << 24
}

/// `None` becomes 0, and a value one more than itself. So `u64::MAX` reads back as `None`.
fn word_of(value: Option<u64>) -> u64 {
    value.map_or(0, |value| value.wrapping_add(1))
}

fn value_in(word: u64) -> Option<u64> {
    word.checked_sub(1)
}

impl PoolChange {
    pub const MAX_WORDS: usize = 6;

    /// Returns the part of `buffer` that it has used. Zeroes at the end are left out.
    #[inline(always)]
    pub fn encode<'a>(&self, buffer: &'a mut Words) -> &'a [u64] {
        let heap_word = |heap: Option<HeapId>| word_of(heap.map(|heap| heap.0));
        let of_nvtx = |kind| head(kind, Pool::Nvtx, 0, None);
        *buffer = match *self {
            Self::Allocated(Block { pool, address, size, pool_size, device, stream, heap, may_be_private }) => [
                head(ALLOCATED, pool, may_be_private.into(), device),
                address,
                size,
                pool_size,
                word_of(stream),
                heap_word(heap),
            ],
            Self::Freed { pool, address, heap } => [head(FREED, pool, 0, None), address, heap_word(heap), 0, 0, 0],
            Self::Typed { pool, address, tensor: TensorType { element, shape } } => {
                let lengths = shape.as_ref().map(Shape::lengths);
                let length = |at: usize| lengths.and_then(|all| all.get(at)).map_or(0, |length| u64::from(*length));
                let pair = |at: usize| length(at) | length(at + 1) << 32;
                let rank = lengths.map(|all| all.len() as u32);
                [head(TYPED, pool, element as u8, rank), address, pair(0), pair(2), pair(4), 0]
            }
            Self::Refused(Refusal { pool, size, device, allocated, reserved }) => {
                [head(REFUSED, pool, 0, device), size, word_of(allocated), word_of(reserved), 0, 0]
            }
            Self::Resized { address, size } => [of_nvtx(RESIZED), address, size, 0, 0, 0],
            Self::HeapRegistered { heap, address, size } => [of_nvtx(HEAP_REGISTERED), heap.0, address, size, 0, 0],
            Self::HeapReset { heap } => [of_nvtx(HEAP_RESET), heap.0, 0, 0, 0, 0],
            Self::HeapUnregistered { heap } => [of_nvtx(HEAP_UNREGISTERED), heap.0, 0, 0, 0, 0],
        };
        &buffer[..buffer.iter().rposition(|word| *word != 0).map_or(0, |last| last + 1)]
    }

    pub fn decode(words: &[u64]) -> Option<Self> {
        let mut all = Words::default();
        all.get_mut(..words.len())?.copy_from_slice(words);
        let [head, first, second, third, fourth, fifth] = all;
        let [kind, pool, byte, ..] = head.to_le_bytes();
        let (pool, number) = (Pool::from_repr(pool.into())?, value_in(head >> 24).map(|number| number as u32));
        Some(match kind {
            ALLOCATED => Self::Allocated(Block {
                pool,
                address: first,
                size: second,
                pool_size: third,
                device: number,
                stream: value_in(fourth),
                heap: value_in(fifth).map(HeapId),
                may_be_private: byte != 0,
            }),
            FREED => Self::Freed { pool, address: first, heap: value_in(second).map(HeapId) },
            TYPED => {
                let lengths = [second, third, fourth].into_iter().flat_map(|pair| [pair as u32, (pair >> 32) as u32]);
                let shape = number.and_then(|rank| Shape::new(lengths.take(rank as usize)));
                let tensor = TensorType { element: *ElementType::ALL.get(usize::from(byte))?, shape };
                Self::Typed { pool, address: first, tensor }
            }
            REFUSED => Self::Refused(Refusal {
                pool,
                size: first,
                device: number,
                allocated: value_in(second),
                reserved: value_in(third),
            }),
            RESIZED => Self::Resized { address: first, size: second },
            HEAP_REGISTERED => Self::HeapRegistered { heap: HeapId(first), address: second, size: third },
            HEAP_RESET => Self::HeapReset { heap: HeapId(first) },
            HEAP_UNREGISTERED => Self::HeapUnregistered { heap: HeapId(first) },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_reads_back() {
        let (pool, address, size, heap) = (Pool::TensorFlow, u64::MAX, u64::MAX - 1, HeapId(9));
        let block =
            Block { pool, address, size, pool_size: 3, device: None, stream: None, heap: None, may_be_private: false };
        let typed = |lengths: &[u32]| {
            let tensor = TensorType { element: ElementType::Bool, shape: Shape::new(lengths.iter().copied()) };
            PoolChange::Typed { pool, address, tensor }
        };
        for change in [
            PoolChange::Allocated(block),
            PoolChange::Allocated(Block { device: Some(0), stream: Some(0), ..block }),
            PoolChange::Allocated(Block { device: Some(u32::MAX), heap: Some(heap), may_be_private: true, ..block }),
            PoolChange::Freed { pool, address: 0, heap: None },
            PoolChange::Freed { pool, address, heap: Some(heap) },
            PoolChange::Refused(Refusal { pool, size, device: Some(1), allocated: Some(0), reserved: None }),
            typed(&[]),
            typed(&[u32::MAX, 0, 3, 4, 5, 6]),
            typed(&[1; Shape::MAX_RANK + 1]),
            PoolChange::Resized { address, size },
            PoolChange::HeapRegistered { heap, address, size },
            PoolChange::HeapReset { heap },
            PoolChange::HeapUnregistered { heap },
        ] {
            assert_eq!(PoolChange::decode(change.encode(&mut Words::default())), Some(change));
        }
    }

    #[test]
    fn words_that_no_change_has_are_refused() {
        for words in [&[][..], &[9], &[1 | 200 << 8], &[3 | 200 << 16], &[1; 7]] {
            assert_eq!(PoolChange::decode(words), None);
        }
    }
}
