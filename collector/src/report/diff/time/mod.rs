//! Says what became slower from one run to another.
//!
//! `profile` reads each run by line and operator, `lines` pairs the lines of the two, and `changes` judges each pair, with the
//! test in `shift`.

mod changes;
mod lines;
mod profile;
mod series;
mod shift;
#[cfg(test)]
mod tests;
mod text;

use super::section::NAMES;
use crate::analysis::Results;
use crate::report::finish::Place;
use crate::report::stacks::Frame;
use crate::report::timing::{process_name, slowing_check};
use crate::text::{Phrase, duration};
use anyhow::Result;
use changes::{Change, Judge, Kind};
use profile::Profile;
use serde::Serialize;
use shift::FEWEST_REPEATS;
use std::collections::BTreeSet;
use std::path::Path;

/// Serialized, it is what `--json` writes.
#[derive(Default, Serialize)]
pub struct TimeComparison {
    version: u32,
    traces: [String; 2],
    /// Something became slower.
    pub differs: bool,
    /// Every process of both whole runs was compared, with GPU times.
    complete: bool,
    notes: Vec<String>,
    /// The largest slowdown is first.
    slower: Vec<Slower>,
    #[serde(skip)]
    is_judged: bool,
}

#[derive(Serialize)]
struct Slower {
    kind: Kind,
    message: Phrase,
    extra_seconds: f64,
    kernels: Vec<String>,
    process: String,
    /// The call's place in the second run.
    #[serde(flatten)]
    place: Place,
}

/// Why the times of a run say too little.
fn refusal(name: &str, run: &Results) -> Option<String> {
    let slowed = slowing_check(&run.catalog).map(|it| format!("--{} changes the times of {name}", it.name()));
    slowed.or((run.totals.dropped > 0).then(|| format!("{name} has lost records")))
}

impl TimeComparison {
    pub fn new(paths: [&Path; 2], runs: &[Results; 2]) -> Result<Self> {
        let mut it = Self { version: 1, traces: paths.map(|path| path.display().to_string()), ..Self::default() };
        let [first, second] = runs.each_ref().map(|run| run.catalog.platform.to_string());
        it.notes
            .extend((first != second).then(|| format!("{} ran on {first}, and {} on {second}", NAMES[0], NAMES[1])));
        if let Some(why) = NAMES.into_iter().zip(runs).find_map(|(name, run)| refusal(name, run)) {
            it.notes.push(why);
            return Ok(it);
        }
        let (first, second) = (Profile::read(paths[0], &runs[0])?, Profile::read(paths[1], &runs[1])?);
        if first.is_empty() || second.is_empty() {
            let name = NAMES[usize::from(!first.is_empty())];
            it.notes.push(format!("{name} is too short to judge: no line makes {FEWEST_REPEATS} launches"));
            return Ok(it);
        }
        it.complete =
            first.len() == second.len() && runs.iter().all(|run| run.incomplete.is_none() && run.kept.is_none());
        if first.len() != second.len() {
            let (before, after) = (first.len(), second.len());
            it.notes.push(format!(
                "the runs have {before} and {after} processes that loop, so the extra ones are left out"
            ));
        }
        for (before, after) in first.iter().zip(&second) {
            let name = process_name(&runs[1].catalog, after.process);
            let prefix = if second.len() > 1 { format!("{name}: ") } else { String::new() };
            let notes = it.compare([before, after], &runs[1], &name);
            it.notes.extend(notes.into_iter().map(|note| prefix.clone() + &note));
        }
        it.slower.sort_by(|one, other| other.extra_seconds.total_cmp(&one.extra_seconds));
        // Of the processes in which a line is slower, the one that has lost most stands for all.
        let mut shown = BTreeSet::new();
        it.slower
            .retain(|row| shown.insert((row.kind, row.place.stack.lead().map(Frame::to_line), row.place.context())));
        it.differs |= !it.slower.is_empty();
        Ok(it)
    }

    /// Adds the lines of one pair of processes, and returns what else there is to say about them.
    fn compare(&mut self, profiles: [&Profile; 2], second: &Results, process: &str) -> Vec<String> {
        let Some(lines) = lines::pair(profiles) else {
            self.complete = false;
            return vec!["the runs have too few lines in common to be of one program".into()];
        };
        let judge = Judge::new(profiles, &lines);
        let mut notes = Vec::new();
        if judge.scale != 1.0 {
            let (scale, [a, b]) = (judge.scale, NAMES);
            notes
                .push(format!("{b} runs {scale:.2} times as many steps, so the figures of {a} are multiplied by that"));
        }
        let change = |[before, after]: [f64; 2]| {
            format!(
                "{}, then {} ({:+.1}%)",
                duration(before as u64),
                duration(after as u64),
                100.0 * (after / before - 1.0)
            )
        };
        notes.extend((judge.elapsed[0] > 0.0).then(|| format!("time in loops: {}", change(judge.elapsed))));
        notes.push(match judge.gpu_time {
            Some(times) => format!("time in work on the GPU: {}", change(times)),
            None => "record both runs with --gpu to compare their kernels too".into(),
        });
        let drifts = [("most kernels", &judge.gpu_drift), ("most gaps between the host's calls", &judge.host_drift)];
        for (what, drift) in drifts.iter().filter(|(_, drift)| drift.is_notable()) {
            notes.push(format!(
                "{what} take {:.0}% longer, as with a slower machine or larger inputs; a line is named only for more than that",
                100.0 * (drift.ratio - 1.0)
            ));
            self.differs = true;
        }
        (self.is_judged, self.complete) = (true, self.complete && judge.gpu_time.is_some());
        self.slower.extend(judge.changes().into_iter().map(|Change { kind, message, extra, kernels, caller }| {
            Slower {
                kind,
                message,
                extra_seconds: extra / 1e9,
                kernels,
                process: process.into(),
                place: caller.place(second),
            }
        }));
        notes
    }
}
