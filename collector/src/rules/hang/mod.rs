pub(super) mod laggards;

use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::dump_notes::dump_notes;
use crate::event::finding::Details;
use crate::event::{Catalog, Rendezvous};
use crate::model::{Blocker, DeviceReport, Obstacle, ProcessView, Stall};
use crate::text::{Phrase, counted, number, seconds};

pub static RULE: Rule = Rule {
    id: "hang",
    severity: Severity::Error,
    summary: "With --hang-timeout: the host waits or polls for that long, and the device makes no progress",
    explanation: "\
A thread has been in one call for the whole timeout, or has only been told \"not ready\" for that long, and no launch of its \
process has finished meanwhile. The finding is printed at once. It is an error if the process ends that way, and a warning if it \
goes on.

It names the work at the end of the chain, through any waits for events: a kernel or a graph that still runs, a host function, \
a wait for a value in memory, or an NCCL operation with the ranks that have not joined it or have died. cutrace \
sees only when launches finish. So where a host function or a wait comes just before an unfinished launch, the finding names both.",
    help: "find out what that work waits for, or raise --hang-timeout if it is only slow",
};

const LISTED: usize = 4;
/// The driver makes a launch wait when about twice this many are queued.
const FULL_QUEUE: u64 = 512;

const LOAD_EARLIER: &str =
    "launch each kernel once before any kernel that waits for the host, or set CUDA_MODULE_LOADING=EAGER";
const FIND_RANKS: &str = "find out what holds up the other ranks, or raise --hang-timeout if they are only slow";
const RELEASE_GIL: &str = "release the GIL around the call that waits, or do not queue Python code on a stream";

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Hang { open: None })
}

struct Hang {
    open: Option<Key>,
}

impl Detector for Hang {
    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        match report {
            DeviceReport::Stalled(stall) => {
                let key = Key::new(&RULE, (view.id, stall.site.stack));
                let latest = finding(stall, view.catalog).in_process(view.id);
                findings.report(key, || latest.clone());
                // The latest stall at a place decides whether the process ended in it.
                if findings.get(key).is_some() {
                    findings.replace(key, latest);
                }
                self.open = Some(key);
            }
            DeviceReport::Resumed => {
                if let Some(finding) = self.open.take().and_then(|key| findings.get(key)) {
                    finding.severity = Severity::Warning;
                    finding.add_notes(["the program went on later"]);
                }
            }
            DeviceReport::Dumped(dump) if let Some(finding) = self.open.and_then(|key| findings.get(key)) => {
                finding.add_notes(dump_notes(dump));
                finding.details = Details::Hang { meeting: finding.details.meeting(), dump: Some(dump.clone()) };
            }
            _ => {}
        }
    }
}

fn finding(stall: &Stall, catalog: &Catalog) -> Finding {
    let blockers = &stall.blockers[..stall.blockers.len().min(LISTED)];
    let (call, waited) = (stall.site.api.name, seconds(stall.waited));
    let (state, label) = match stall.is_polling {
        true => (format!("{call} has said \"not ready\" for {waited}"), "polled here"),
        false => (format!("{call} has been blocked for {waited}"), "blocked here"),
    };
    let meeting =
        |blocker: &Blocker| if let Obstacle::Nccl(call) = blocker.obstacle { Some(call.meeting) } else { None };
    let meeting = blockers.iter().find_map(meeting).or(stall.meeting.filter(|_| blockers.is_empty()));
    let finding = Finding::at(&RULE, stall.site, Phrase::from(state) + cause(stall, blockers, catalog), label)
        .variant((stall.is_polling, meeting.is_some(), blockers.first().map(|first| first.has_begun)))
        .with_details(Details::Hang { meeting, dump: None })
        .related_all("the event was recorded here", stall.record);
    let finding = blockers.iter().fold(finding, |finding, blocker| with_blocker(finding, blocker, catalog));
    let finding = finding.related_all("another thread waits here", stall.also_blocked.iter().take(LISTED).copied());

    let has = |is_kind: fn(Obstacle) -> bool| blockers.iter().any(|blocker| is_kind(blocker.obstacle));
    if meeting.is_some() {
        finding.with_help(Some(FIND_RANKS))
    } else if blockers.is_empty() {
        finding.with_help(Some("look at the thread in a debugger, or raise --hang-timeout if the call is only slow"))
    } else if stall.may_load_code && stall.queued_launches >= FULL_QUEUE {
        finding.note(format!(
            "{} are unfinished, so the driver's queue is probably full",
            counted(stall.queued_launches, "launch")
        ))
    } else if stall.may_load_code && has(|it| matches!(it, Obstacle::Kernel(_) | Obstacle::Graph)) {
        finding
            .note("the first use of a kernel loads its module, and loading waits for the device")
            .with_help(Some(LOAD_EARLIER))
    } else if !stall.is_polling
        && catalog.has_python(stall.site.stack)
        && has(|it| matches!(it, Obstacle::HostFunction))
    {
        finding
            .note("a host function in Python needs the GIL, so it cannot run if the blocked thread holds that")
            .with_help(Some(RELEASE_GIL))
    } else {
        finding
    }
}

/// The end of the message, which names what the call waits for.
fn cause(stall: &Stall, blockers: &[Blocker], catalog: &Catalog) -> Phrase {
    let mut names: Vec<_> = blockers.iter().map(|blocker| name(blocker.obstacle, catalog)).collect();
    names.dedup();
    match blockers.first() {
        None if stall.meeting.is_some() => ": it waits for other ranks".into(),
        None => ", and no unfinished work explains that".into(),
        Some(first) if first.has_begun => Phrase::from(": ") + names.remove(0) + " is still running",
        Some(_) => Phrase::from(": ") + Phrase::join(names, " or ") + " has not finished",
    }
}

fn name(obstacle: Obstacle, catalog: &Catalog) -> Phrase {
    match obstacle {
        Obstacle::Kernel(kernel) => Phrase::kernel(catalog.kernel_name(kernel)),
        Obstacle::Graph => "a graph".into(),
        Obstacle::Nccl(call) => match call.meeting.rendezvous {
            Rendezvous::Collective(at) => format!("collective {} ({})", number(at), call.site.api.name).into(),
            Rendezvous::Creation | Rendezvous::Peer(_) => call.site.api.name.into(),
        },
        Obstacle::HostFunction => "a host function".into(),
        Obstacle::Value { .. } => "a wait for a value in memory".into(),
        Obstacle::Signal => "a wait for a signal from outside the stream".into(),
    }
}

fn with_blocker(finding: Finding, blocker: &Blocker, catalog: &Catalog) -> Finding {
    if let Obstacle::Nccl(call) = blocker.obstacle {
        return finding.related(format!("the {} was queued here", call.operation), blocker.site);
    }
    let verb = if matches!(blocker.obstacle, Obstacle::Kernel(_) | Obstacle::Graph) { "launched" } else { "queued" };
    let finding = finding.related(name(blocker.obstacle, catalog) + format!(" was {verb} here"), blocker.site);
    let Obstacle::Value { memory, writer, .. } = blocker.obstacle else { return finding };
    let finding = finding.related_all("that memory was allocated here", memory);
    match writer {
        Some(site) => finding.related("the latest write of that value was queued here", site),
        None => finding.note("no stream was told to write that value, so the host, a copy or a kernel must"),
    }
}
