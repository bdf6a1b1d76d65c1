//! Whether the blocks of one line pile up.
//!
//! A line's highs say little: the first step has workspaces, and a long batch may come late. So this goes by its lows, which
//! are what it keeps from one step to the next.

use super::holdings::Held;

/// The window is cut into this many parts. The first two are warm-up, and are not judged.
pub const PARTS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Part {
    least_bytes: u64,
    fewest_blocks: u64,
    most_blocks: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Trend([Part; PARTS]);

impl Part {
    fn of(held: Held) -> Self {
        Self { least_bytes: held.bytes, fewest_blocks: held.objects, most_blocks: held.objects }
    }

    fn with(self, other: Self) -> Self {
        Self {
            least_bytes: self.least_bytes.min(other.least_bytes),
            fewest_blocks: self.fewest_blocks.min(other.fewest_blocks),
            most_blocks: self.most_blocks.max(other.most_blocks),
        }
    }
}

impl Trend {
    pub fn starting_with(held: Held) -> Self {
        Self([Part::of(held); PARTS])
    }

    /// The line holds this from some time in `part` on, until further notice.
    pub fn set(&mut self, part: usize, held: Held) {
        self.0[part] = self.0[part].with(Part::of(held));
        self.0[part + 1..].fill(Part::of(held));
    }

    pub fn is_growing(&self) -> bool {
        // Quarters are long enough to hold a whole step even in a short run.
        let [second, third, last] = [2, 4, 6].map(|at| self.0[at].with(self.0[at + 1]));
        let keeps_more_blocks = second.fewest_blocks < third.fewest_blocks
            && third.fewest_blocks < last.fewest_blocks
            && third.most_blocks < last.most_blocks
            && second.least_bytes < last.least_bytes;
        // One block gets ever larger with `all = cat([all, new])`. Sizes also vary by chance, so every part has to rise.
        let keeps_larger_blocks = self.0[2..].is_sorted_by(|before, after| before.least_bytes < after.least_bytes);
        keeps_more_blocks || keeps_larger_blocks
    }
}
