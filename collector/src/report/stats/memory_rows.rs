//! Turns what was followed of a trace's memory into rows.

use super::document::{Growth, LineShare, Peak, PoolLevel, PoolUse, Share, Stats};
use super::holdings::{Holder, Level};
use super::lines::{Lines, place};
use super::memory::{Memory, MemoryUse, Owner};
use super::window::Window;
use crate::event::{Catalog, Time};
use crate::report::timing::process_name;
use cutrace_wire::pool::Pool;
use std::cmp::Reverse;
use std::collections::BTreeMap;

fn pool_name(pool: Pool) -> String {
    format!("the {} pool", pool.name())
}

fn owner_place(catalog: &Catalog, owner: Owner) -> String {
    match owner {
        Owner::Pool(pool) => pool_name(pool),
        Owner::UnusedExpansion(pool) => {
            format!("{}, which got no {} out of it (as when it refuses a request)", pool_name(pool), pool.block_noun())
        }
        Owner::Caller { after: after @ Some(_), .. } => format!("a native thread after {}", place(catalog, after)),
        Owner::Caller { stack, .. } => place(catalog, stack),
    }
}

fn owner_library(catalog: &Catalog, owner: Owner) -> String {
    match owner {
        Owner::Pool(pool) | Owner::UnusedExpansion(pool) => pool_name(pool),
        Owner::Caller { stack, .. } => catalog.caller(stack).map_or("unknown", |module| module.name()).into(),
    }
}

fn shares(usage: &MemoryUse, holder: impl Fn(Owner) -> String) -> Vec<Share> {
    let mut by_holder = BTreeMap::<String, u64>::new();
    for (owner, held) in usage.allocations.held_at_peak() {
        let sum = by_holder.entry(holder(owner)).or_default();
        *sum = sum.saturating_add(held.bytes);
    }
    let mut shares: Vec<_> = by_holder.into_iter().map(|(holder, bytes)| Share { holder, bytes }).collect();
    shares.sort_by_key(|share| Reverse(share.bytes));
    shares
}

fn line_shares(usage: &MemoryUse, lines: &Lines<'_>) -> Vec<LineShare> {
    let mut held = usage.blocks.held_at_peak();
    held.sort_by_key(|(line, held)| (Reverse(held.bytes), lines.name(*line)));
    held.into_iter()
        .map(|(line, held)| LineShare {
            holder: lines.name(line).into(),
            bytes: held.bytes,
            blocks: held.objects,
            largest_tensor: usage.largest_at_peak(line).map(|tensor| tensor.to_string()),
        })
        .collect()
}

/// `offset` is how much later than the earliest trace this one began. The rows' times count from the earliest, as `--from` does.
pub fn add_memory(stats: &mut Stats, catalog: &Catalog, followed: &Memory<'_>, window: &Window, offset: Time) {
    let shifted = |time: Time| time.saturating_add(offset);
    for (&(id, category), usage) in followed.uses.iter().filter(|(_, usage)| usage.allocations.total.peak > 0) {
        let (process, memory) = (process_name(catalog, id), category.to_string());
        let growth = |place: String, holder: &Holder| Growth {
            process: process.clone(),
            memory: memory.clone(),
            place,
            bytes: holder.most,
            steps: holder.new_highs,
        };
        for owner in usage.growing_callers() {
            stats.growing.push(growth(owner_place(catalog, owner), &usage.allocations.holders[&owner]));
        }
        for line in usage.growing_lines() {
            stats.growing.push(growth(followed.lines.name(line).into(), &usage.blocks.holders[&line]));
        }
        if usage.reserved.peak > 0 {
            let level = |level: Level, end_bytes| PoolLevel {
                peak_bytes: level.peak,
                peak_ns: shifted(level.peak_time),
                end_bytes,
            };
            stats.pools.push(PoolUse {
                process: process.clone(),
                memory: memory.clone(),
                allocators: usage.pools.iter().map(|pool| pool.name()).collect(),
                allocated: level(usage.blocks.total, usage.allocated_at_end),
                reserved: level(usage.reserved, usage.reserved_at_end),
                end_ns: shifted(window.end_for(id)),
                by_line: line_shares(usage, &followed.lines),
            });
        }
        stats.peaks.push(Peak {
            process,
            memory,
            bytes: usage.allocations.total.peak,
            time_ns: shifted(usage.allocations.total.peak_time),
            by_stack: shares(usage, |owner| owner_place(catalog, owner)),
            by_library: shares(usage, |owner| owner_library(catalog, owner)),
        });
    }
}
