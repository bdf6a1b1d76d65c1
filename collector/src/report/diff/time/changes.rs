//! Judges the paired lines of two processes.

use super::lines::LinePair;
use super::profile::{COPY, MEMSET, Profile, Site};
use super::series::{Sample, Series};
use super::shift::{self, FEWEST_REPEATS, Shift, Tolerance, median};
use crate::report::timing::Caller;
use crate::text::{Part, Phrase, duration, number};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const ON_GPU: Tolerance = Tolerance { ratio: 1.05, nanoseconds: 2_000.0 };
/// Where a process runs changes its speed by tens of percents. That holds for the copies that it feeds too.
const ON_HOST: Tolerance = Tolerance { ratio: 1.5, nanoseconds: 20_000.0 };
/// A change has to cost this share of the time on the GPU, or of the time in loops.
const LEAST_SHARE: f64 = 0.001;
/// With fewer kernels or lines than this, what they have in common is no sign of the machine.
const FEWEST_FOR_DRIFT: usize = 5;
/// The lengths of loops up to this are tried even if no line runs once in each step.
const SHORT_LOOP: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Kind {
    SlowerKernel,
    OtherKernels,
    MoreLaunches,
    NewWaits,
    SlowerHost,
}

pub struct Change {
    pub kind: Kind,
    pub message: Phrase,
    /// How many nanoseconds the change costs the second run.
    pub extra: f64,
    pub kernels: Vec<String>,
    pub caller: Caller,
}

/// How much longer most things of one sort take in the second run. It is never below 1.
pub struct Drift {
    pub ratio: f64,
    tolerance: Tolerance,
}

pub struct Judge<'a> {
    /// How many times as many steps the second run has.
    pub scale: f64,
    /// Each run's time in loops, and on the GPU. The first run's times are multiplied by `scale`.
    pub elapsed: [f64; 2],
    pub gpu_time: Option<[f64; 2]>,
    pub gpu_drift: Drift,
    pub host_drift: Drift,
    profiles: [&'a Profile<'a>; 2],
    /// The sites of one operator, or else all those of a line whose operators have no partner.
    groups: Vec<LinePair<'a>>,
    /// The launches of the sites that have kept in step. Any of these may be the number of steps.
    step_counts: BTreeSet<[u64; 2]>,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::SlowerKernel => "slower-kernel",
            Kind::OtherKernels => "other-kernels",
            Kind::MoreLaunches => "more-launches",
            Kind::NewWaits => "new-waits",
            Kind::SlowerHost => "slower-host",
        }
    }
}

impl Drift {
    /// Each element of `series` has the pairs of one kernel or line.
    fn of(series: impl Iterator<Item = Vec<[Sample; 2]>>, tolerance: Tolerance) -> Self {
        let ratio = |[before, after]: &[Sample; 2]| f64::from(after.time / before.time.max(1.0));
        let long = series.filter(|pairs| pairs.len() as u64 >= FEWEST_REPEATS);
        let ratios = Vec::from_iter(long.filter_map(|pairs| Some(ratio(&median(pairs, ratio)?))));
        let common = Some(ratios).filter(|it| it.len() >= FEWEST_FOR_DRIFT).and_then(|it| median(it, |ratio| *ratio));
        Self { ratio: common.unwrap_or(1.0).max(1.0), tolerance }
    }

    pub fn is_notable(&self) -> bool {
        self.ratio > self.tolerance.ratio
    }
}

fn by_operator<'a>([before, after]: &LinePair<'a>) -> Vec<LinePair<'a>> {
    let (mut groups, mut rest) = (Vec::new(), [before.clone(), Vec::new()]);
    for site in after {
        match rest[0].iter().position(|earlier| earlier.operator == site.operator) {
            Some(at) => groups.push([vec![rest[0].remove(at)], vec![*site]]),
            None => rest[1].push(site),
        }
    }
    groups.extend(Some(rest).filter(|rest| !rest[1].is_empty()));
    groups
}

fn sums(group: &LinePair<'_>, figure: fn(&Site) -> u64) -> [u64; 2] {
    group.each_ref().map(|sites| sites.iter().map(|site| figure(site)).fold(0, u64::saturating_add))
}

fn is_in_step([before, after]: [u64; 2], scale: f64) -> bool {
    (after as f64 - before as f64 * scale).abs() <= scale.max(1.0) + 0.01 * after as f64
}

/// What the launches of most lines have been multiplied by, if they agree.
fn scale_of(counts: &[[u64; 2]]) -> f64 {
    let ratio = |[before, after]: &[u64; 2]| *after as f64 / *before as f64;
    let agree = |scale| 4 * counts.iter().filter(|count| is_in_step(**count, scale)).count() >= 3 * counts.len();
    let common = median(counts.to_vec(), ratio).map(|count| ratio(&count));
    common.filter(|scale| counts.len() > 1 && !agree(1.0) && agree(*scale)).unwrap_or(1.0)
}

fn pairs_of(group: &LinePair<'_>, series: fn(&Site) -> &Series, scale: f64) -> Vec<[Sample; 2]> {
    match group.each_ref().map(Vec::as_slice) {
        [[before], [after]] if is_in_step([series(before).count, series(after).count], scale) => {
            series(before).pairs(series(after))
        }
        _ => Vec::new(),
    }
}

/// `, in launch 7 of every 12`.
fn where_in_loop(shift: &Shift, noun: &str) -> String {
    match shift.positions[..] {
        _ if shift.period == 1 => String::new(),
        [(at, _)] => format!(", in {noun} {} of every {}", at + 1, shift.period),
        ref all => format!(", in {noun} {} and {} more of every {}", all[0].0 + 1, all.len() - 1, shift.period),
    }
}

impl<'a> Judge<'a> {
    pub fn new(profiles: [&'a Profile<'a>; 2], lines: &[LinePair<'a>]) -> Self {
        let groups = Vec::from_iter(lines.iter().flat_map(by_operator));
        let counts = groups.iter().map(|group| sums(group, |site| site.launches));
        let counts = Vec::from_iter(counts.filter(|counts| counts.iter().all(|count| *count >= FEWEST_REPEATS)));
        let scale = scale_of(&counts);
        let scaled = |[before, after]: [f64; 2]| [before * scale, after];
        let gpu_time = profiles.map(|it| it.sites.iter().map(|site| site.on_gpu.typical_total()).sum::<f64>());
        let of_each_kernel = groups.iter().flat_map(|group| {
            let mut by_name = BTreeMap::<u32, Vec<_>>::new();
            for pair in pairs_of(group, |site| &site.on_gpu, scale).into_iter().filter(|pair| pair[1].name > MEMSET) {
                by_name.entry(pair[1].name).or_default().push(pair);
            }
            by_name.into_values()
        });
        let of_each_line = groups.iter().map(|group| pairs_of(group, |site| &site.lead_in, scale));
        Self {
            scale,
            elapsed: scaled(profiles.map(|profile| profile.elapsed as f64)),
            gpu_time: gpu_time.iter().all(|time| *time > 0.0).then(|| scaled(gpu_time)),
            gpu_drift: Drift::of(of_each_kernel, ON_GPU),
            host_drift: Drift::of(of_each_line, ON_HOST),
            profiles,
            step_counts: counts.into_iter().filter(|counts| is_in_step(*counts, scale)).collect(),
            groups,
        }
    }

    pub fn changes(&self) -> Vec<Change> {
        let of_group = |group| {
            let of_calls = || self.new_waits(group).or_else(|| self.more_launches(group));
            let of_work = || self.slower_work(group).or_else(|| self.other_work(group));
            of_calls().or_else(of_work).into_iter().chain(self.slower_host(group))
        };
        self.groups.iter().flat_map(of_group).collect()
    }

    /// Counts that depend on the data differ by chance, and those that are the same in each step do not.
    fn has_risen(&self, [before, after]: [u64; 2]) -> bool {
        let (expected, found) = (before as f64 * self.scale, after as f64);
        let in_each_step =
            |[first, second]: &[u64; 2]| before % first == 0 && after % second == 0 && after / second > before / first;
        let is_beyond_chance = found - expected > 3.0 * (found + expected).sqrt();
        // A start-up is as long in a run with fewer steps.
        before != after && (is_beyond_chance || self.step_counts.iter().any(in_each_step))
    }

    fn change(
        &self,
        group: &LinePair<'_>,
        kind: Kind,
        extra: f64,
        message: Phrase,
        kernels: Vec<String>,
    ) -> Option<Change> {
        let whole = match (kind, self.gpu_time) {
            (Kind::SlowerKernel | Kind::OtherKernels, Some(times)) => times[0],
            _ => self.elapsed[0],
        };
        let caller = group[1].iter().max_by_key(|site| site.launches + site.waits)?.caller;
        (extra > whole * LEAST_SHARE).then_some(Change { kind, message, extra, kernels, caller })
    }

    fn counted(&self, [before, after]: [u64; 2], what: &str) -> Phrase {
        let expected = (before as f64 * self.scale).round() as u64;
        let instead = if expected == 0 { "none".into() } else { number(expected) };
        format!("{} {what} instead of {instead}", number(after)).into()
    }

    fn new_waits(&self, group: &LinePair<'_>) -> Option<Change> {
        let counts = Some(sums(group, |site| site.waits)).filter(|counts| self.has_risen(*counts))?;
        let [before, after] = sums(group, |site| site.time_waiting);
        let extra = after as f64 - before as f64 * self.scale;
        self.change(group, Kind::NewWaits, extra, self.counted(counts, "waits for the GPU"), Vec::new())
    }

    /// The GPU's time in each run, with the first as it would be in the second.
    fn on_gpu(&self, group: &LinePair<'_>) -> Option<[f64; 2]> {
        let [before, after] =
            group.each_ref().map(|sites| sites.iter().map(|it| it.on_gpu.typical_total()).sum::<f64>());
        self.gpu_time.map(|_| [before * self.scale * self.gpu_drift.ratio, after])
    }

    /// The kernels that only the second run has there.
    fn new_kernels(&self, group: &LinePair<'a>) -> Vec<String> {
        let [before, after] = [0, 1].map(|side| {
            let (profile, sites) = (self.profiles[side], group[side].iter());
            let launched =
                sites.clone().flat_map(|site| &site.kernels).map(|id| profile.catalog.kernel_name(Some(*id)));
            let timed =
                sites.flat_map(|site| site.on_gpu.samples()).map(|sample| sample.name).filter(|name| *name > MEMSET);
            let timed = BTreeSet::from_iter(timed).into_iter().map(|name| profile.names[name as usize].into());
            launched.chain(timed).collect::<BTreeSet<String>>()
        });
        after.difference(&before).cloned().collect()
    }

    fn more_launches(&self, group: &LinePair<'a>) -> Option<Change> {
        let (calls, runs) = (sums(group, |site| site.launches), sums(group, |site| site.on_gpu.count));
        // A graph makes many launches in one call.
        let counts = [Some(calls), self.gpu_time.map(|_| runs)].into_iter().flatten().find(|it| self.has_risen(*it))?;
        let added = 1.0 - calls[0] as f64 * self.scale / calls[1].max(1) as f64;
        let on_host = added * sums(group, |site| site.time_launching)[1] as f64;
        let extra = self.on_gpu(group).map_or(on_host, |[before, after]| {
            // Work that is split into more launches may be faster on the whole.
            on_host.min(on_host + after - before).max(after - before)
        });
        let kernels = self.new_kernels(group);
        let among = kernels.first().map(|name| Phrase::from(", among them ") + Part::Mention(name.clone()));
        self.change(
            group,
            Kind::MoreLaunches,
            extra,
            self.counted(counts, "launches") + among.unwrap_or_default(),
            kernels,
        )
    }

    fn shift(&self, group: &LinePair<'_>, series: fn(&Site) -> &Series, drift: &Drift) -> Option<(Shift, f64)> {
        let pairs = pairs_of(group, series, self.scale);
        let [before, after] = [series(group[0].first()?).count, series(group[1].first()?).count];
        let for_each_step = self.step_counts.iter().map(|[steps, _]| (before + steps / 2) / steps);
        let periods = BTreeSet::from_iter((1..=SHORT_LOOP).filter(|it| before % it == 0).chain(for_each_step));
        let is_copy = |pair: &[Sample; 2]| pair.iter().any(|sample| sample.name == COPY);
        let tolerance = |pair: &[Sample; 2]| if is_copy(pair) { ON_HOST } else { drift.tolerance };
        let shift = shift::find(&pairs, periods.into_iter().filter(|it| *it > 0), drift.ratio, tolerance)?;
        let extra = shift.mean_loss * after as f64;
        Some((shift, extra))
    }

    fn slower_work(&self, group: &LinePair<'_>) -> Option<Change> {
        let (shift, extra) = self.shift(group, |site| &site.on_gpu, &self.gpu_drift)?;
        let name = |side: usize, pair: &[Sample; 2]| self.profiles[side].names[pair[side].name as usize];
        let (_, worst) = shift.positions.first()?;
        let [before, after] = worst.map(|sample| duration(sample.time as u64));
        let mention = |side: usize| match name(side, worst) {
            transfer if worst[side].name <= MEMSET => Phrase::from(transfer),
            kernel => Part::Mention(kernel.into()).into(),
        };
        let (kind, message) = if name(0, worst) == name(1, worst) {
            (Kind::SlowerKernel, mention(1) + format!(" takes {after} instead of {before}"))
        } else {
            (Kind::OtherKernels, mention(1) + format!(" takes {after} where ") + mention(0) + format!(" took {before}"))
        };
        let kernels =
            shift.positions.iter().filter(|(_, pair)| pair[1].name > MEMSET).map(|(_, pair)| name(1, pair).into());
        let kernels = Vec::from_iter(BTreeSet::from_iter(kernels));
        self.change(group, kind, extra, message + where_in_loop(&shift, "launch"), kernels)
    }

    /// Compares the totals of work that cannot be paired launch by launch, since it has fewer launches or other operators.
    fn other_work(&self, group: &LinePair<'a>) -> Option<Change> {
        let [before, after] = self.on_gpu(group).filter(|[before, after]| *after > before * ON_GPU.ratio)?;
        let is_unpaired = sums(group, |site| site.on_gpu.count)[1] >= FEWEST_REPEATS
            && pairs_of(group, |site| &site.on_gpu, self.scale).is_empty();
        let kernels = is_unpaired.then(|| self.new_kernels(group))?;
        let times = format!(", takes {} in all instead of {}", duration(after as u64), duration(before as u64));
        let message = Phrase::from("other work, with ") + Part::Mention(kernels.first()?.clone()) + times;
        self.change(group, Kind::OtherKernels, after - before, message, kernels)
    }

    fn slower_host(&self, group: &LinePair<'_>) -> Option<Change> {
        let (shift, extra) = self.shift(group, |site| &site.lead_in, &self.host_drift)?;
        let [before, after] = shift.positions.first()?.1.map(|sample| duration(sample.time as u64));
        let message = format!(
            "the host takes {after} instead of {before} to get here from its previous call{}",
            where_in_loop(&shift, "call")
        );
        self.change(group, Kind::SlowerHost, extra, message.into(), Vec::new())
    }
}
