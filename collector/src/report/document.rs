//! The report's content, with its stacks resolved. Serialized, it is what `--json` writes.

use super::frames::{Frame, Stack};
use crate::analysis::Results;
use crate::event::{Catalog, Ending, Gap, ProcessId};
use crate::model::Site;
use crate::rules::{self, Severity};
use crate::text;
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub summary: Summary,
    pub(super) findings: Vec<Finding>,
    /// The calls that a process died in.
    pub(super) interrupted: Vec<Interrupted>,
    pub(super) processes: Vec<Process>,
    /// Every reason why the findings may be incomplete.
    pub(super) notices: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub calls: u64,
    pub launches: u64,
    pub dropped: u64,
    pub errors: u64,
    pub warnings: u64,
    pub notes: u64,
    pub alive_at_exit: rules::Leftovers,
}

#[derive(Serialize)]
pub(super) struct Place {
    pub call: &'static str,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub stack: Stack,
}

#[derive(Serialize)]
pub(super) struct Related {
    pub label: String,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub count: u64,
    pub label: String,
    #[serde(flatten)]
    pub place: Place,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub help: &'static str,
}

#[derive(Serialize)]
pub(super) struct Interrupted {
    #[serde(flatten)]
    pub at: Related,
    /// A finding is about this call.
    #[serde(skip)]
    pub explained: bool,
}

#[derive(Serialize)]
pub(super) struct Process {
    pub pid: u32,
    pub executable: String,
    pub exit_code: Option<u8>,
    pub signal: Option<String>,
}

impl Place {
    fn new(catalog: &Catalog, site: Site) -> Self {
        let (pid, tid) = catalog.pid_and_tid(site.thread);
        Self { call: site.api.name, pid, tid, time_ns: site.time, stack: Stack::of(catalog, site.stack) }
    }
}

impl Finding {
    fn new(catalog: &Catalog, finding: &rules::Finding) -> Self {
        let rules::Finding { rule, severity, message, site, label, related, mut notes, chains, count } =
            finding.clone();
        let place = Place::new(catalog, site);
        let line = |site: Site| Stack::of(catalog, site.stack).line_near(place.stack.lead());
        let hop = |hop: &rules::Hop| format!("{}{}{}", hop.before, hop.site.map(line).unwrap_or_default(), hop.after);
        notes.extend(chains.iter().map(|chain| chain.iter().map(hop).collect::<Vec<_>>().join(" -> ")));
        let related =
            related.into_iter().map(|(label, site)| Related { label, place: Place::new(catalog, site) }).collect();
        Self { rule: rule.id, severity, message, count, label, place, related, notes, help: rule.help }
    }

    /// Equal for the same mistake at the same lines, wherever the compiler put their code.
    fn identity(&self) -> impl std::hash::Hash + Eq + use<> {
        let places = [&self.place].into_iter().chain(self.related.iter().map(|related| &related.place));
        let lines: Vec<Vec<_>> =
            places.map(|place| place.stack.frames().iter().map(Frame::identity).collect()).collect();
        (self.rule, self.severity, self.message.clone(), lines)
    }
}

impl Report {
    pub fn new(runs: &[Results], with_notes: bool) -> Self {
        let (summary, findings, interrupted, processes, notices) = Default::default();
        let mut report = Self { version: 1, summary, findings, interrupted, processes, notices };
        runs.iter().for_each(|run| report.add(run));
        report.merge_repeats();
        let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(count);
        report.summary = Summary { errors, warnings, notes, ..report.summary };
        report.findings.retain(|finding| with_notes || finding.severity != Severity::Note);
        report
    }

    fn add(&mut self, run: &Results) {
        let Results { catalog, findings, totals, .. } = run;
        self.summary.calls += totals.calls;
        self.summary.launches += totals.launches;
        self.summary.dropped = self.summary.dropped.saturating_add(totals.dropped);
        self.summary.alive_at_exit.add(findings.leftovers);
        self.findings.extend(findings.in_order().into_iter().map(|finding| Finding::new(catalog, finding)));
        self.interrupted.extend(totals.interrupted.iter().map(|&(site, outcome)| Interrupted {
            at: Related { label: outcome.describe(site.api.layer), place: Place::new(catalog, site) },
            explained: findings.explains(site),
        }));
        self.processes.extend(totals.endings.iter().filter_map(|&(id, ending)| {
            let process = catalog.process(id)?;
            let (exit_code, signal) = match ending {
                Ending::Exited(code) => (Some(code), None),
                Ending::Killed(signal) => (None, Some(signal.to_string())),
                _ => (None, None),
            };
            Some(Process { pid: process.pid, executable: process.executable.clone(), exit_code, signal })
        }));
        self.notices.extend(notices(run));
    }

    fn merge_repeats(&mut self) {
        let mut positions = FxHashMap::default();
        for finding in std::mem::take(&mut self.findings) {
            let at = *positions.entry(finding.identity()).or_insert(self.findings.len());
            match self.findings.get_mut(at) {
                Some(first) => first.count += finding.count,
                None => self.findings.push(finding),
            }
        }
    }
}

fn notices(run: &Results) -> Vec<String> {
    let Results { catalog, findings, totals, incomplete } = run;
    let about =
        |id: ProcessId, what: &str| format!("process {} {what}", catalog.process(id).map_or(0, |process| process.pid));
    let mut notices: Vec<String> =
        incomplete.iter().map(|why| format!("{why}; this covers only what could be read")).collect();
    if totals.calls == 0 {
        notices.push("no CUDA call was seen, so nothing was checked".into());
    }
    if totals.dropped > 0 {
        let lost = text::counted(totals.dropped, "record");
        notices.push(format!("{lost} could not be collected; objects were not checked after the first loss"));
    }
    notices.extend(totals.gaps.iter().map(|&(id, gap)| {
        about(
            id,
            match gap {
                Gap::ThreadsBeforeStart => {
                    "had threads before start-up, so its static runtime was traced at the driver layer only"
                }
                Gap::PatchFailed => {
                    "has static runtime functions that could not be hooked; they were traced at the driver layer"
                }
                Gap::OutOfThunks => "loaded too many copies of CUDA; the last ones were not hooked",
                Gap::Overwritten => "overwrote the memory that it shares with cutrace",
                Gap::Refused => {
                    "was not traced: it belongs to another user, or its libcutrace.so is from another build"
                }
            },
        )
    }));
    let untraced = totals.endings.iter().filter(|(id, ending)| {
        *ending == Ending::Untraced && incomplete.is_none() && !totals.gaps.contains(&(*id, Gap::Refused))
    });
    notices.extend(untraced.map(|(id, _)| about(*id, "was still running when tracing stopped")));
    if findings.omitted > 0 {
        notices.push(format!("{} did not fit in the report", text::counted(findings.omitted, "more finding")));
    }
    notices
}
