//! Runs events through the model and the rules, and keeps what a report needs.

use crate::event::{Catalog, Ending, Event, Gap, ProcessId, Time};
use crate::model::{Change, Model, Observer, Outcome, Scene, Site};
use crate::rules::{self, Checker, Findings};
use crate::trace::Reader;
use anyhow::Result;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub launches: u64,
    pub dropped: u64,
    pub duration: Time,
    pub endings: Vec<(ProcessId, Ending)>,
    pub gaps: BTreeSet<(ProcessId, Gap)>,
    /// The calls that a process died in.
    pub interrupted: Vec<(Site, Outcome)>,
}

pub struct Results {
    pub catalog: Catalog,
    pub findings: Findings,
    pub totals: Totals,
    /// Why the trace file does not hold the whole run.
    pub incomplete: Option<String>,
}

struct Observers {
    checker: Checker,
    totals: Totals,
}

impl Observer for Observers {
    fn observe(&mut self, time: Time, change: &Change, scene: Scene<'_>) {
        match change {
            Change::Finished(nest) => {
                self.totals.calls += 1;
                self.totals.launches += nest.launches();
                if let outcome @ Outcome::Interrupted(Ending::Killed(_) | Ending::Vanished) = nest.root().outcome {
                    self.totals.interrupted.push((nest.site, outcome));
                }
            }
            Change::Ended(ending) => self.totals.endings.push((scene.id, *ending)),
            _ => {}
        }
        self.checker.observe(time, change, scene);
    }
}

pub struct Analysis {
    model: Model,
    observers: Observers,
}

impl Analysis {
    pub fn new(options: rules::Options) -> Self {
        Self {
            model: Model::default(),
            observers: Observers { checker: Checker::new(options), totals: Totals::default() },
        }
    }

    pub fn apply(&mut self, time: Time, event: &Event) {
        let totals = &mut self.observers.totals;
        totals.duration = totals.duration.max(time);
        match *event {
            Event::Loss(_, records) => totals.dropped = totals.dropped.saturating_add(records),
            Event::Gap(process, gap) => _ = totals.gaps.insert((process, gap)),
            _ => {}
        }
        self.model.apply(time, event, &mut self.observers);
    }

    pub fn finish(mut self) -> Results {
        self.model.finish(self.observers.totals.duration, &mut self.observers);
        let Observers { checker, totals } = self.observers;
        Results { catalog: self.model.catalog, findings: checker.findings, totals, incomplete: None }
    }
}

pub fn analyze_file(path: &Path, options: rules::Options) -> Result<Results> {
    let mut analysis = Analysis::new(options);
    let incomplete = Reader::open(path)?.for_each(|time, event| {
        analysis.apply(time, event);
        ControlFlow::Continue(())
    });
    Ok(Results { incomplete: incomplete.map(|why| format!("{}: {why}", path.display())), ..analysis.finish() })
}

/// Replays a trace file for `observer` until it `has_enough`. Processes that are still running then end as untraced.
pub fn replay<O: Observer>(path: &Path, observer: &mut O, has_enough: fn(&O) -> bool) -> Result<()> {
    let (mut model, mut latest) = (Model::default(), 0);
    Reader::open(path)?.for_each(|time, event| {
        latest = time.max(latest);
        model.apply(time, event, observer);
        if has_enough(observer) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    model.finish(latest, observer);
    Ok(())
}
