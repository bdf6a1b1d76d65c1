//! Where a run's time and memory went.

mod document;
mod holdings;
mod lines;
mod memory;
mod memory_rows;
mod sums;
mod tables;
#[cfg(test)]
mod tests;
mod trend;
mod window;

pub use document::Stats;
pub use window::WHOLE_RUN;

use crate::analysis::{Results, replay};
use crate::event::Time;
use crate::report::advice::Advice;
use anyhow::Result;
use document::{Calls, Copies, Kernel, Launched, Times};
use lines::place;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use sums::{Operator, Sum, Sums};
use window::Window;

fn largest_first<T>(rows: impl IntoIterator<Item = T>, size: impl Fn(&T) -> u64) -> Vec<T> {
    let mut rows: Vec<T> = rows.into_iter().collect();
    rows.sort_by_key(|row| Reverse(size(row)));
    rows
}

fn timed_calls(sums: BTreeMap<(&'static str, Option<String>), Sum>) -> Vec<Calls> {
    let rows = sums.into_iter().map(|((call, place), sum)| Calls {
        call,
        place,
        count: sum.count,
        total_ns: sum.total,
        longest_ns: sum.most,
    });
    largest_first(rows, |row| row.total_ns)
}

#[derive(Default)]
struct LaunchTimes {
    host: Sum,
    gpu: Sum,
}

/// The times of launches, by the kernel's name and its operator.
type Launches = BTreeMap<(String, Operator), LaunchTimes>;

fn timed_launches<'a>(parts: impl Iterator<Item = (&'a str, &'a LaunchTimes)>) -> Vec<Launched> {
    let mut sums = BTreeMap::<&str, LaunchTimes>::new();
    for (name, part) in parts {
        let sum = sums.entry(name).or_default();
        sum.host.merge(part.host);
        sum.gpu.merge(part.gpu);
    }
    let rows = sums.into_iter().map(|(name, LaunchTimes { host, gpu })| {
        let gpu = Some(gpu).filter(|gpu| gpu.count > 0);
        let (runs, gpu_ns) = (gpu.map(|gpu| gpu.count), gpu.map(|gpu| gpu.total));
        Launched { name: name.into(), launches: host.count, host_ns: host.total, runs, gpu_ns }
    });
    // The time on the GPU decides the order. Work that has none, as outside a capture range, follows by its time on the host.
    largest_first(largest_first(rows, |row| row.host_ns), |row| row.gpu_ns.unwrap_or(0))
}

fn kernel_rows(launches: &Launches) -> Vec<Kernel> {
    let kernels = timed_launches(launches.iter().map(|((kernel, _), sums)| (kernel.as_str(), sums)));
    let with_operators = |all: Launched| {
        let own = launches.range((all.name.clone(), None)..).take_while(|((kernel, _), _)| *kernel == all.name);
        let operators = timed_launches(own.filter_map(|((_, operator), sums)| Some((operator.as_deref()?, sums))));
        Kernel { all, operators: operators.into_iter().map(|operator| operator.name).collect() }
    };
    kernels.into_iter().map(with_operators).collect()
}

fn operator_rows(launches: &Launches) -> Vec<Launched> {
    timed_launches(launches.iter().filter_map(|((_, operator), sums)| Some((operator.as_deref()?, sums))))
}

impl Stats {
    /// `times` count from the start of the earliest trace.
    pub fn gather(traces: &[(&Path, &Results)], times: Range<Time>) -> Result<Self> {
        let (mut calls, mut waits, mut copies) =
            (BTreeMap::<_, Sum>::new(), BTreeMap::<_, Sum>::new(), BTreeMap::<_, Sum>::new());
        let (mut kernels, mut stats) = (Launches::new(), Self::default());
        let mut judged = Vec::new();
        let start = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns).min().unwrap_or(0);
        for (path, run) in traces {
            let catalog = &run.catalog;
            let offset = catalog.session.start_unix_ns - start;
            let own_time = |time: Time| if time == Time::MAX { time } else { time.saturating_sub(offset) };
            let window = Window::measure(path, run, own_time(times.start)..own_time(times.end))?;
            let kept = |from: Time| Times {
                from_ns: from.saturating_add(offset),
                to_ns: Some(run.totals.duration.saturating_add(offset)),
            };
            stats.kept.extend(run.kept.as_ref().map(|part| kept(part.from)));
            let mut sums = Sums::new(run, &window);
            replay(path, Some("adding up"), &mut sums, |_| false)?;
            for (call, sum) in sums.calls {
                calls.entry((call, None)).or_default().merge(sum);
            }
            for ((call, stack), sum) in sums.waits {
                waits.entry((call, Some(place(catalog, stack)))).or_default().merge(sum);
            }
            for (direction, sum) in sums.copies {
                copies.entry(direction).or_default().merge(sum);
            }
            for ((id, operator), sum) in sums.launches {
                kernels.entry((catalog.kernel_name(Some(id)), operator)).or_default().host.merge(sum);
            }
            for ((number, operator), sum) in sums.timed_kernels {
                kernels.entry((catalog.timed_kernel(number).into(), operator)).or_default().gpu.merge(sum);
            }
            judged.append(&mut sums.adviser.processes);
            memory_rows::add_memory(&mut stats, catalog, &sums.memory, &window, offset);
        }
        let copies =
            copies.into_iter().map(|(direction, sum)| Copies { direction, count: sum.count, bytes: sum.total });
        Ok(Self {
            version: 1,
            window: (times != WHOLE_RUN)
                .then_some(Times { from_ns: times.start, to_ns: Some(times.end).filter(|end| *end != Time::MAX) }),
            advice: Advice::new(judged),
            calls: timed_calls(calls),
            kernels: kernel_rows(&kernels),
            operators: operator_rows(&kernels),
            copies: largest_first(copies, |copies| copies.bytes),
            growing: largest_first(stats.growing, |growth| growth.bytes),
            waits: timed_calls(waits),
            ..stats
        })
    }
}
