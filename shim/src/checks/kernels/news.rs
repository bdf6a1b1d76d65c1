//! What has happened to memory since the last checked launch.

use cutrace_wire::pool::{Block, Pool, PoolChange};
use rustc_hash::FxHashMap;
use std::ops::Range;

const MAX_WAITING_NEWS: usize = 1024;

/// What has happened to memory, in the order of the host.
pub enum News {
    Allocated {
        range: Range<u64>,
        padding: u64,
        owner: Owner,
        contents: Contents,
    },
    Freed {
        address: u64,
        size: Option<u64>,
        stays_mapped: bool,
    },
    /// An allocation that only delays the reuse of freed addresses.
    Held(Range<u64>, Owner),
    /// Memory that is not checked, such as pinned memory or a module's variables.
    Foreign(Range<u64>),
    Pool {
        change: PoolChange,
        is_capturing: bool,
    },
    Written(Range<u64>),
    /// Something may write all of the allocation or block there, unless that belongs to the context `checked_in`.
    Given {
        address: u64,
        checked_in: Option<u64>,
    },
    AllWritten,
    ContextEnded(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub context: u64,
    /// The host writes it directly.
    pub is_managed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Unwritten,
    Written,
}

/// Most blocks are gone again before a sampled run checks its next launch. Those leave no news.
#[derive(Default)]
pub struct Backlog {
    ordered: Vec<News>,
    /// By address: the live ones that came after those, each with the `unchecked_launches` before it.
    blocks: FxHashMap<u64, (Block, u64)>,
    /// How often `AllWritten` has come since.
    unchecked_launches: u64,
    /// The writes since the first of those.
    writes: Vec<News>,
    /// No block has come since the latest allocation. The first one shows that it is a pool's segment.
    is_segment_new: bool,
}

impl Backlog {
    #[inline(always)]
    pub fn add(&mut self, news: News) {
        match news {
            News::AllWritten => self.unchecked_launches += 1,
            News::Pool { change: PoolChange::Allocated(block), is_capturing: false }
                if !self.is_segment_new && block.pool != Pool::Nvtx && !block.may_be_private =>
            {
                self.blocks.insert(block.address, (block, self.unchecked_launches));
            }
            News::Pool { change: PoolChange::Freed { pool, address, .. }, .. } if pool != Pool::Nvtx => {
                if self.blocks.remove(&address).is_none() {
                    self.ordered.push(news);
                }
            }
            News::Written(_) if self.unchecked_launches > 0 => self.writes.push(news),
            _ => self.add_in_order(news),
        }
    }

    /// Whether the next launch should take it in, even if that is not checked. Otherwise it would grow without a bound.
    pub fn is_full(&self) -> bool {
        self.ordered.len() + self.writes.len() > MAX_WAITING_NEWS
    }

    pub fn take(&mut self) -> Vec<News> {
        self.put_in_order();
        std::mem::take(&mut self.ordered)
    }

    #[inline(never)]
    fn add_in_order(&mut self, news: News) {
        self.put_in_order();
        match news {
            News::Allocated { .. } => self.is_segment_new = true,
            News::Pool { change: PoolChange::Allocated(_), .. } => self.is_segment_new = false,
            _ => {}
        }
        self.ordered.push(news);
    }

    fn put_in_order(&mut self) {
        let launches = std::mem::take(&mut self.unchecked_launches);
        let allocated = |(_, (block, _))| News::Pool { change: PoolChange::Allocated(block), is_capturing: false };
        if launches > 0 {
            self.ordered.extend(self.blocks.extract_if(|_, (_, before)| *before < launches).map(allocated));
            self.ordered.push(News::AllWritten);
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

    /// `+1` and `-1` allocate and drop block 1, `s` is a segment, `w` a write and `*` an unchecked launch.
    fn left_of(steps: &str) -> String {
        let (mut backlog, pool) = (Backlog::default(), Pool::PyTorch);
        for step in steps.split(' ') {
            let (address, owner) = (step[1..].parse().unwrap_or(0), Owner { context: 1, is_managed: false });
            let (device, stream, heap) = (None, None, None);
            let block = Block { pool, address, size: 1, pool_size: 1, device, stream, heap, may_be_private: false };
            backlog.add(match &step[..1] {
                "+" => News::Pool { change: PoolChange::Allocated(block), is_capturing: false },
                "-" => News::Pool { change: PoolChange::Freed { pool, address, heap }, is_capturing: false },
                "s" => News::Allocated { range: 0..9, padding: 0, owner, contents: Contents::Unwritten },
                "w" => News::Written(0..1),
                _ => News::AllWritten,
            });
        }
        let left = backlog.take().into_iter().map(|news| match news {
            News::Pool { change: PoolChange::Allocated(block), .. } => format!("+{}", block.address),
            News::Pool { change: PoolChange::Freed { address, .. }, .. } => format!("-{address}"),
            News::Allocated { .. } => "s".into(),
            News::Written(_) => "w".into(),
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
