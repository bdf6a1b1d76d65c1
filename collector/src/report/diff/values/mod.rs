//! Compares the digests of two runs under `--values`.
//!
//! Both traces are read at once. `reader` puts each one's steps into operations, `pairing` finds each operation's partner,
//! `flow` follows the differences through the pairs, and `origins` picks the one to report.

mod arguments;
mod drift;
mod flow;
mod operands;
mod operation;
mod origins;
mod pairing;
mod places;
mod reader;
mod recent;
mod replays;
#[cfg(test)]
mod scripted_runs;
#[cfg(test)]
mod tests;

use super::section::{NAMES, Section};
use crate::analysis::Results;
use crate::model::CallSite;
use crate::report::finish::{Policy, final_severity};
use crate::report::stacks::Stack;
use crate::rules::first_difference::{self, Cause, Difference, Drift, Effect, Side};
use crate::rules::{FIRST_DIFFERENCE, Finding};
use crate::text::{counted, number};
use anyhow::Result;
use cutrace_wire::values::Unscanned;
use flow::{Flow, Found};
use origins::{Evidence, Origin};
use pairing::{Counts, pair_up};
use places::{Likeness, Places};
use rustc_hash::FxHashMap;
use std::path::Path;

type Runs<'a> = [(&'a Path, &'a Results); 2];

pub struct Comparison {
    pub section: Section,
    /// The digests were compared, so they give the verdict.
    pub is_compared: bool,
    /// No part of either run was left out.
    pub is_complete: bool,
    /// The first difference, with the position of the run that it is shown in.
    pub finding: Option<(usize, Finding)>,
}

fn not_compared(why: &str) -> Comparison {
    let section = Section { title: format!("values: not compared, since {why}"), lines: Vec::new(), differs: false };
    Comparison { section, is_compared: false, is_complete: false, finding: None }
}

/// `A has`, or `A and B have`, for the runs of which it is true.
fn who_has(runs: Runs<'_>, is_so: fn(&Results) -> bool) -> Option<&'static str> {
    match runs.map(|(_, run)| is_so(run)) {
        [true, true] => Some("A and B have"),
        [true, false] => Some("A has"),
        [false, true] => Some("B has"),
        [false, false] => None,
    }
}

pub fn compare(runs: Runs<'_>, policy: &Policy) -> Result<Comparison> {
    if let Some(who) = who_has(runs, |run| run.kept.is_some()) {
        return Ok(not_compared(&format!("{who} lost the start of the run; record both runs without --keep")));
    } else if let Some(who) = who_has(runs, |run| run.totals.values.scanned == 0) {
        return Ok(not_compared(&format!("{who} no digests; record both runs with --values")));
    } else if runs[0].1.catalog.session.capture_range() != runs[1].1.catalog.session.capture_range() {
        return Ok(not_compared("A and B cover different parts; record both runs with the same --capture-range"));
    }
    // A looser likeness is tried only while a tenth of the shorter run has no partner, and must pair a tenth more.
    let (mut counts, mut found) = follow(runs, Likeness::AllLines, policy)?;
    for likeness in [Likeness::UsersLines, Likeness::UsersFunctions] {
        let shorter = counts.all[0].min(counts.all[1]);
        if 10 * counts.paired < 9 * shorter {
            let looser = follow(runs, likeness, policy)?;
            let is_mostly_paired = likeness == Likeness::UsersLines || 2 * looser.0.paired > shorter;
            if is_mostly_paired && 10 * looser.0.paired > 10 * counts.paired + shorter {
                (counts, found) = looser;
            }
        }
    }
    if counts.all.contains(&0) {
        return Ok(not_compared("a run lost its digests before the first step"));
    } else if found.begins_apart && 2 * counts.paired < counts.all[0].min(counts.all[1]) {
        return Ok(not_compared("A and B have few lines in common; they look like different programs"));
    }
    conclude(runs, counts, found)
}

fn follow(runs: Runs<'_>, likeness: Likeness, policy: &Policy) -> Result<(Counts, Found)> {
    let mut known = FxHashMap::default();
    let mut is_suppressed = |side: usize, site: CallSite| {
        *known.entry((side, site.stack)).or_insert_with(|| {
            final_severity(&Finding::at(&FIRST_DIFFERENCE, site, "", ""), &runs[side].1.catalog, policy).is_none()
        })
    };
    std::thread::scope(|scope| {
        let [(first, from_first), (second, from_second)] = [(0, Some("comparing")), (1, None)].map(|(side, task)| {
            let (path, places) = (runs[side].0, Places::new(&runs[side].1.catalog, likeness));
            let is_cut = why_cut(runs[side].1).is_some();
            let (out, operations) = crossbeam_channel::bounded(4);
            (scope.spawn(move || reader::read(path, task, places, is_cut, out)), operations.into_iter().flatten())
        });
        let mut flow = Flow::new(&mut is_suppressed);
        let counts = pair_up([from_first, from_second], &mut flow);
        for reader in [first, second] {
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok((counts, flow.finish()))
    })
}

/// Why the steps of a run were read only up to some point.
fn why_cut(run: &Results) -> Option<&'static str> {
    let reasons = [
        (run.totals.values.has_lost_digests, "lost digests"),
        (run.totals.dropped > 0, "lost records"),
        (run.incomplete.is_some(), "is incomplete"),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
}

/// What the comparison has left out of each run.
fn gaps(runs: Runs<'_>) -> Vec<String> {
    let of_run = |((_, run), name): ((&Path, &Results), &str)| {
        let cut = why_cut(run).map(|why| format!("{name} {why}, so nothing after that point was compared"));
        let unscanned = run.totals.values.unscanned.iter().filter(|(why, _)| **why != Unscanned::NoOperands);
        let unscanned = Some(unscanned.map(|(_, launches)| launches).sum()).filter(|launches| *launches > 0);
        cut.into_iter().chain(unscanned.map(|it| format!("--values left out {} of {name}", counted(it, "launch"))))
    };
    let range = runs[0].1.catalog.session.capture_range().map(|_| "only the capture range was compared".into());
    range.into_iter().chain(runs.into_iter().zip(NAMES).flat_map(of_run)).collect()
}

fn conclude(runs: Runs<'_>, counts: Counts, found: Found) -> Result<Comparison> {
    let line = |side: usize, site: CallSite| {
        format!("{}{}", site.api.name, Stack::of(&runs[side].1.catalog, site.stack).source_suffix())
    };
    let alone = counts.all.map(|all| all - counts.paired);
    let has_parted = alone != [0, 0] && runs.iter().all(|(_, run)| why_cut(run).is_none());
    let origin = found.origins.first().filter(|origin| has_parted || !origin.has_only_parted());
    let mut lines = gaps(runs);
    if let Some((side, site)) = counts.first_alone.filter(|_| has_parted) {
        let (first, second, name) = (counted(alone[0], "operation"), number(alone[1]), NAMES[side]);
        lines.push(format!(
            "{first} of A and {second} of B have no partner; the first is in {name}: {}",
            line(side, site)
        ));
    }
    if found.excused_downloads > 0 {
        let downloads = counted(found.excused_downloads, "download");
        lines
            .push(format!("left out: {downloads} with addresses, or with bytes that no step is known to have written"));
    }
    let (is_complete, steps) = (lines.is_empty(), counted(found.paired_steps, "step"));
    if origin.is_none() && found.candidates > 0 {
        let candidates = counted(found.candidates, "step");
        lines.push(format!("{candidates} left different bytes that reached no result, as padding and workspaces do"));
    }
    let (verdict, finding) = match origin.as_deref().and_then(|origin| Some((origin, origin.lead()?))) {
        None if is_complete => (format!("the same, {steps}"), None),
        None => (format!("no difference in the {steps} that could be compared"), None),
        Some((origin, (side, work))) if origin.is_suppressed => {
            (format!("only suppressed differences, such as in {}", line(side, work.step.site)), None)
        }
        Some((origin, (side, work))) => {
            let verdict = if origin.cause == Cause::Alone { "the runs part at" } else { "the first to differ is" };
            let finding = first_difference::describe(&difference(runs, origin, found.drift)?);
            (format!("{verdict} {}", line(side, work.step.site)), finding.map(|finding| (side, finding)))
        }
    };
    let section = Section { title: format!("values: {verdict}"), lines, differs: finding.is_some() };
    Ok(Comparison { section, is_compared: true, is_complete, finding })
}

fn difference<'a>(runs: Runs<'a>, origin: &Origin, drift: Option<Drift>) -> Result<Difference<'a>> {
    let arguments = match &origin.works {
        [Some(first), Some(second)] if matches!(origin.cause, Cause::SameKernel | Cause::OtherArguments) => {
            let [first, second] = [(runs[0].0, &first.step), (runs[1].0, &second.step)]
                .map(|(path, step)| arguments::scalars(path, step.site, step.kernel));
            arguments::differences(&[first?, second?])
        }
        _ => Vec::new(),
    };
    let effects = &origin.effects;
    let effect = match effects.download.get() {
        Some(sites) => Effect::Downloaded(sites),
        None if origin.has_only_parted() => Effect::Parted,
        None => Effect::Stayed { later_results: effects.spread.get() },
    };
    let sides = [0, 1].map(|side| {
        let (work, catalog) = (origin.works[side].as_ref()?, &runs[side].1.catalog);
        Some(Side { step: work.step.clone(), kernels: work.kernels(), result: origin.tensors[side], catalog })
    });
    let may_be_partial = origin.evidence < Evidence::Whole;
    Ok(Difference {
        sides,
        cause: origin.cause,
        earlier_repeats: origin.earlier_repeats,
        may_be_partial,
        unwritten: origin.unwritten,
        arguments,
        effect,
        drift,
    })
}
