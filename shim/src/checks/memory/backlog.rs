//! The events that a map of memory has yet to take in.

use super::event::MemoryEvent;
use cutrace_wire::pool::{Block, Pool, PoolChange};
use rustc_hash::FxHashMap;

const MAX_WAITING_EVENTS: usize = 1024;

/// Most blocks are gone again before a sampled run checks its next launch. Such blocks leave no event.
#[derive(Default)]
pub struct Backlog {
    ordered: Vec<MemoryEvent>,
    /// The live blocks that came after `ordered`, by address, each with the `unchecked_launches` before it.
    blocks: FxHashMap<u64, (Block, u64)>,
    /// How often `AllWritten` has come since the last of `ordered`.
    unchecked_launches: u64,
    /// The writes since the first of those launches.
    writes: Vec<MemoryEvent>,
    /// No block has come since the latest allocation. The first one shows that it is a pool's segment.
    is_segment_new: bool,
}

impl Backlog {
    #[inline(always)]
    pub fn add(&mut self, event: MemoryEvent) {
        match event {
            MemoryEvent::AllWritten => self.unchecked_launches += 1,
            MemoryEvent::Pool { change: PoolChange::Allocated(block), is_capturing: false }
                if !self.is_segment_new && block.pool != Pool::Nvtx && !block.may_be_private =>
            {
                self.blocks.insert(block.address, (block, self.unchecked_launches));
            }
            MemoryEvent::Pool { change: PoolChange::Freed { pool, address, .. }, .. } if pool != Pool::Nvtx => {
                if self.blocks.remove(&address).is_none() {
                    self.ordered.push(event);
                }
            }
            MemoryEvent::Written(_) if self.unchecked_launches > 0 => self.writes.push(event),
            _ => self.add_in_order(event),
        }
    }

    /// Whether the map should take the events in although nobody needs it yet, so that they do not pile up.
    pub fn is_full(&self) -> bool {
        self.ordered.len() + self.writes.len() > MAX_WAITING_EVENTS
    }

    pub fn take(&mut self) -> Vec<MemoryEvent> {
        self.put_in_order();
        std::mem::take(&mut self.ordered)
    }

    #[inline(never)]
    fn add_in_order(&mut self, event: MemoryEvent) {
        self.put_in_order();
        match event {
            MemoryEvent::Allocated { .. } => self.is_segment_new = true,
            MemoryEvent::Pool { change: PoolChange::Allocated(_), .. } => self.is_segment_new = false,
            _ => {}
        }
        self.ordered.push(event);
    }

    fn put_in_order(&mut self) {
        let launches = std::mem::take(&mut self.unchecked_launches);
        let allocated =
            |(_, (block, _))| MemoryEvent::Pool { change: PoolChange::Allocated(block), is_capturing: false };
        if launches > 0 {
            self.ordered.extend(self.blocks.extract_if(|_, (_, before)| *before < launches).map(allocated));
            self.ordered.push(MemoryEvent::AllWritten);
        }
        if !self.blocks.is_empty() {
            self.ordered.extend(self.blocks.drain().map(allocated));
        }
        self.ordered.append(&mut self.writes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::memory::event::{Contents, Owner};

    /// `+1` and `-1` allocate and drop block 1, `s` is a segment, `w` a write and `*` an unchecked launch.
    fn left_of(steps: &str) -> String {
        let (mut backlog, pool) = (Backlog::default(), Pool::PyTorch);
        for step in steps.split(' ') {
            let (address, owner) = (step[1..].parse().unwrap_or(0), Owner { context: 1, is_managed: false });
            let (device, stream, heap) = (None, None, None);
            let block = Block { pool, address, size: 1, pool_size: 1, device, stream, heap, may_be_private: false };
            backlog.add(match &step[..1] {
                "+" => MemoryEvent::Pool { change: PoolChange::Allocated(block), is_capturing: false },
                "-" => MemoryEvent::Pool { change: PoolChange::Freed { pool, address, heap }, is_capturing: false },
                "s" => MemoryEvent::Allocated { range: 0..9, padding: 0, owner, contents: Contents::Unwritten },
                "w" => MemoryEvent::Written(0..1),
                _ => MemoryEvent::AllWritten,
            });
        }
        let left = backlog.take().into_iter().map(|event| match event {
            MemoryEvent::Pool { change: PoolChange::Allocated(block), .. } => format!("+{}", block.address),
            MemoryEvent::Pool { change: PoolChange::Freed { address, .. }, .. } => format!("-{address}"),
            MemoryEvent::Allocated { .. } => "s".into(),
            MemoryEvent::Written(_) => "w".into(),
            _ => "*".into(),
        });
        Vec::from_iter(left).join(" ")
    }

    #[test]
    fn a_block_that_comes_and_goes_leaves_nothing_unless_it_is_the_first_of_its_segment() {
        assert_eq!(left_of("s +1 -1 +2 -2 -3 +3"), "s +1 -1 -3 +3");
    }

    #[test]
    fn only_what_was_there_at_an_unchecked_launch_or_a_write_counts_as_written() {
        assert_eq!(left_of("+1 * +2 * -2 +3"), "+1 * +3");
        assert_eq!(left_of("* s +1"), "* s +1");
        assert_eq!(left_of("+1 w -1 +1"), "+1 w -1 +1");
        assert_eq!(left_of("* +1 w"), "* +1 w");
    }
}
