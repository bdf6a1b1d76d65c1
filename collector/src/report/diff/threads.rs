//! Compares the calls of two runs, thread by thread.

use super::calls::{Calls, Thread};
use super::section::{Section, sides};
use crate::analysis::Results;
use crate::event::{ThreadId, Time};
use crate::report::stacks::Stack;
use crate::text::{counted, number};
use anyhow::Result;
use std::path::Path;

/// A thread is compared with this many of the other run's, to find the one that is most like it.
const CANDIDATES: usize = 256;

/// One thread of each run, where both have one.
type Pair<'a> = [Option<(ThreadId, &'a Thread)>; 2];

/// The same position in both threads of a pair.
#[derive(Clone, Copy)]
struct Position<'a> {
    pair: Pair<'a>,
    at: usize,
}

impl Position<'_> {
    fn call(self, side: usize) -> Option<(ThreadId, Time)> {
        self.pair[side].and_then(|(id, thread)| Some((id, *thread.times.get(self.at)?)))
    }

    fn checksum(self, side: usize) -> Option<u64> {
        self.pair[side]?.1.checksums.get(&self.call(side)?.1).copied()
    }

    fn time(&self) -> Option<Time> {
        self.call(0).or(self.call(1)).map(|(_, time)| time)
    }
}

fn shared_calls(first: &Thread, second: &Thread) -> usize {
    first.calls.iter().zip(&second.calls).take_while(|(first, second)| first == second).count()
}

/// Threads start in any order, so each is paired with the one that agrees with it for longest.
fn pair_up([first, second]: &[Calls; 2]) -> Vec<Pair<'_>> {
    let mut unpaired: Vec<_> = second.threads.iter().map(|(id, thread)| (*id, thread)).collect();
    let mut pairs = Vec::new();
    for (id, thread) in &first.threads {
        let likeness = |other: &Thread| {
            let same_reads =
                thread.checksums.values().zip(other.checksums.values()).take_while(|(own, other)| own == other);
            (shared_calls(thread, other), thread.calls.len() == other.calls.len(), same_reads.count())
        };
        let best = (0..unpaired.len().min(CANDIDATES)).rev().max_by_key(|at| likeness(unpaired[*at].1));
        pairs.push([Some((*id, thread)), best.map(|at| unpaired.remove(at))]);
    }
    pairs.extend(unpaired.into_iter().map(|other| [None, Some(other)]));
    pairs
}

/// Returns the sections for the calls and for what `--verify` read back.
pub fn compare(runs: [(&Path, &Results); 2]) -> Result<[Section; 2]> {
    // Where a pool puts a block can depend on timing, so blocks compare better than segments if both runs have them.
    let names_blocks = runs.iter().all(|(_, run)| !run.totals.segments.is_empty());
    let read = |wanted: &[Position<'_>]| -> Result<[Calls; 2]> {
        let side = |side: usize| {
            Calls::read(runs[side].0, names_blocks, wanted.iter().filter_map(|position| position.call(side)))
        };
        Ok([side(0)?, side(1)?])
    };
    let calls = read(&[])?;
    let ends = pair_up(&calls).into_iter().map(|pair| match pair {
        [Some((_, first)), Some((_, second))] => Position { pair, at: shared_calls(first, second) },
        _ => Position { pair, at: 0 },
    });
    let ends: Vec<Position<'_>> = ends.collect();
    let first_call = ends.iter().copied().filter(|position| position.time().is_some()).min_by_key(Position::time);
    let shared = || ends.iter().flat_map(|&Position { pair, at: end }| (0..end).map(move |at| Position { pair, at }));
    let reads = || shared().filter(|position| position.checksum(0).and(position.checksum(1)).is_some());
    let first_read = reads().filter(|position| position.checksum(0) != position.checksum(1)).min_by_key(Position::time);

    let wanted: Vec<_> = first_call.into_iter().chain(first_read).collect();
    let texts = if wanted.is_empty() { Default::default() } else { read(&wanted)? };
    let show = |position: Position<'_>, with_checksum: bool| {
        sides([0, 1].map(|side| {
            let Some((site, text)) = position.call(side).and_then(|call| texts[side].texts.get(&call)?.as_ref()) else {
                return "no such call".into();
            };
            let place = Stack::of(&runs[side].1.catalog, site.stack).source_suffix();
            let checksum = position
                .checksum(side)
                .filter(|_| with_checksum)
                .map(|sum| format!("checksum {sum:016x}, "))
                .unwrap_or_default();
            format!("{checksum}{text}{place}")
        }))
    };
    let section = |title: &str, position: Option<Position<'_>>, with_checksum: bool, same: String| match position {
        Some(position) => Section {
            title: format!("{title}: the first to differ is call {} of its thread", number(position.at as u64 + 1)),
            lines: show(position, with_checksum),
            differs: true,
        },
        None => Section { title: format!("{title}: {same}"), lines: Vec::new(), differs: false },
    };
    let same_reads = match reads().count() {
        0 => "none to compare; record both runs with --verify".into(),
        count => format!("the same, {}", counted(count as u64, "checksum")),
    };
    Ok([
        section("calls", first_call, false, format!("the same, {}", counted(shared().count() as u64, "call"))),
        section("read-backs", first_read, true, same_reads),
    ])
}

#[cfg(test)]
mod tests {
    use super::compare;
    use crate::report::pool_script::{PoolScript, SEGMENT};

    /// Clears 100 bytes at `offset` in the segment, where there may be a block of `size` bytes.
    fn clearing(offset: u64, size: Option<u64>) -> PoolScript {
        let mut run = PoolScript::with_segment();
        if let Some(size) = size {
            run.tensor_at(SEGMENT + offset, size, &[1]);
        }
        run.script.memset(SEGMENT + offset, 100);
        run
    }

    fn differ(first: PoolScript, second: PoolScript) -> bool {
        let saved = [first.save(), second.save()];
        compare(saved.each_ref().map(|(file, results)| (file.path(), results))).unwrap().iter().any(|it| it.differs)
    }

    /// Each of `rounds` is the answers to the queries before a memset.
    fn polling(rounds: &[&[(&str, u32)]]) -> PoolScript {
        let mut run = PoolScript::with_segment();
        for round in rounds {
            for (query, status) in *round {
                run.script.fail(query, &[], *status);
            }
            run.script.memset(SEGMENT, 100);
        }
        run
    }

    #[test]
    fn repeats_of_a_query_count_as_one_unless_it_fails() {
        let (event, stream, memory) = (("cuEventQuery", 0), ("cuStreamQuery", 0), ("cuMemGetInfo_v2", 0));
        let (not_ready, failed) = (("cuEventQuery", 600), ("cuEventQuery", 1));
        let once = || polling(&[&[event, stream, memory], &[]]);
        assert!(!differ(once(), polling(&[&[stream, not_ready, stream, event, memory, event], &[memory, event]])));
        assert!(!differ(polling(&[&[not_ready]]), polling(&[&[event]])));
        assert!(!differ(polling(&[&[failed]]), polling(&[&[failed, failed]])));
        assert!(differ(once(), polling(&[&[event, memory], &[]])));
        assert!(differ(once(), polling(&[&[event, stream, memory, failed], &[]])));
    }

    #[test]
    fn neither_the_place_of_a_block_nor_seeing_it_is_a_difference() {
        assert!(!differ(clearing(0, Some(512)), clearing(4096, Some(512))));
        assert!(!differ(clearing(4096, Some(512)), clearing(4096, None)));
        assert!(differ(clearing(0, Some(512)), clearing(0, Some(1024))));
        assert!(differ(clearing(0, Some(512)), clearing(4096, None)));
    }
}
