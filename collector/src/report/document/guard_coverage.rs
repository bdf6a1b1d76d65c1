//! How much of the program's memory `--guard` placed over the whole run, and why it left the rest.

use crate::analysis::Results;
use crate::text::{self, counted};
use cutrace_wire::message::UnguardedReason;
use serde::Serialize;
use std::collections::BTreeSet;

const MISSED_IN_POOLS: &str = "; it guards a memory pool's segments and not the blocks in them, \
    so it misses a kernel that runs from one block into the next";

#[derive(Default, Serialize)]
pub struct GuardCoverage {
    guarded_allocations: u64,
    guarded_bytes: u64,
    unguarded_allocations: u64,
    unguarded_bytes: u64,
    reasons: BTreeSet<&'static str>,
    /// The program had a pool, whose blocks have no guards of their own.
    has_pools: bool,
}

fn reason(obstacle: UnguardedReason) -> &'static str {
    match obstacle {
        UnguardedReason::Limit => "past --guard-limit",
        UnguardedReason::Capture => "made during a stream capture",
        UnguardedReason::Refused => "refused by the driver",
        UnguardedReason::Kind => "managed, stream-ordered or mapped memory",
    }
}

/// `2 allocations (64 bytes)`.
pub fn allocations_with_bytes(allocations: u64, bytes: u64) -> String {
    format!("{} ({})", counted(allocations, "allocation"), text::bytes(bytes))
}

impl GuardCoverage {
    pub fn add(&mut self, Results { totals, .. }: &Results) {
        self.has_pools |= !totals.segments.is_empty() || !totals.unseen_pools.is_empty();
        for (&obstacle, &(allocations, bytes)) in &totals.guard {
            let (count, total) = match obstacle {
                None => (&mut self.guarded_allocations, &mut self.guarded_bytes),
                Some(_) => (&mut self.unguarded_allocations, &mut self.unguarded_bytes),
            };
            *count += allocations;
            *total = total.saturating_add(bytes);
            self.reasons.extend(obstacle.map(reason));
        }
    }

    pub fn line(&self) -> String {
        let rest = match self.unguarded_allocations {
            0 if self.has_pools => String::new(),
            0 => ", and none went unguarded".into(),
            count => {
                let reasons = Vec::from_iter(self.reasons.iter().copied()).join("; ");
                format!(", and {} went unguarded: {reasons}", allocations_with_bytes(count, self.unguarded_bytes))
            }
        };
        let pools = if self.has_pools { MISSED_IN_POOLS } else { "" };
        format!("--guard placed {}{rest}{pools}", allocations_with_bytes(self.guarded_allocations, self.guarded_bytes))
    }
}
