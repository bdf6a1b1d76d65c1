use super::check::{Check, Options};
use super::finding::{Finding, Findings, Key};
use super::holders::{self, holders, with_holders};
use super::rule::{Rule, Severity};
use crate::event::{Ending, ThreadId};
use crate::model::{CallSite, DeviceReport, Object, ProcessView};
use crate::text::size;
use cutrace_wire::pool::{Pool, Refusal};

pub static RULE: Rule = Rule {
    id: "out-of-memory",
    severity: Severity::Error,
    summary: "A framework's pool refuses a request, and the program fails because of it",
    explanation: "\
The request that fails is usually innocent. So the finding is at the line whose tensors or arrays hold the most memory at \
that moment, and lists the request, the other holders, and how much the pool had reserved without using it. A request that is \
larger than all that is held is blamed itself.

It is an error if the program then exits with a failure or crashes, and the thread that asked gets no other block first. A \
refusal that the program survives, as in a search for the largest batch, is a note. A cudaMalloc that fails outside a pool is \
an api-error, with the same list of holders.",
    help: "drop what is no longer needed: a list that keeps tensors also keeps all that their gradients need, unless it gets `.detach()` or `.item()`",
};

const SMALLER_REQUEST: &str = "check the shape that this line asks for, or work on smaller parts";
const FEWER_ARRAYS: &str = "drop what is no longer needed, or move it to the host";

pub fn check(_: Options) -> Box<dyn Check> {
    Box::new(OutOfMemory::default())
}

#[derive(Default)]
struct OutOfMemory {
    /// The last refusal of each thread that has got no block since.
    unanswered: Vec<(ThreadId, Key, Finding)>,
}

impl OutOfMemory {
    fn survive(&mut self, thread: ThreadId, findings: &mut Findings) {
        for (_, key, finding) in self.unanswered.extract_if(.., |(asker, ..)| *asker == thread) {
            report_survived(key, finding, findings);
        }
    }
}

impl Check for OutOfMemory {
    fn follows_objects(&self) -> bool {
        true
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::Refused { site, refusal } = report {
            self.survive(site.thread, findings);
            let finding = describe(*site, refusal, view);
            self.unanswered.push((site.thread, Key::new(&RULE, (finding.site.stack, site.stack)), finding));
        }
    }

    fn object_created(&mut self, object: &Object, findings: &mut Findings) {
        if object.block.is_some() {
            self.survive(object.created_by.thread, findings);
        }
    }

    fn process_ended(&mut self, ending: Ending, view: ProcessView<'_>, findings: &mut Findings) {
        let has_failed = match ending {
            Ending::Exited(code) => code != 0,
            Ending::Killed(signal) => signal.is_crash(),
            Ending::Vanished => true,
            Ending::Replaced | Ending::Untraced => false,
        };
        for (_, key, finding) in self.unanswered.drain(..) {
            if has_failed && !view.process.has_faulted() && !view.process.history_lost {
                findings.report(key, || finding);
            } else {
                report_survived(key, finding, findings);
            }
        }
    }
}

fn report_survived(key: Key, finding: Finding, findings: &mut Findings) {
    findings.report(key.severity(Severity::Note), || finding.note("the program did not fail because of it"));
}

fn describe(site: CallSite, refusal: &Refusal, view: ProcessView<'_>) -> Finding {
    let holders = holders(refusal.device.unwrap_or(0), view);
    let (pool, request) = (refusal.pool.name(), size(refusal.size));
    let mut finding = match holders.split_first().filter(|_| holders::total(&holders) > refusal.size) {
        Some((largest, others)) => {
            let message = format!("{pool} could not allocate {request}, and this line holds {}", largest.amount());
            let finding = Finding::at(&RULE, largest.site, message, "holds the most".into());
            let help = (refusal.pool != Pool::PyTorch).then_some(FEWER_ARRAYS);
            with_holders(finding.related("the request that was refused", site), others).with_help(help)
        }
        None => {
            let message = format!("{pool} could not allocate {request}, which is more than all that the program holds");
            let finding = Finding::at(&RULE, site, message, "asked for here".into());
            with_holders(finding, &holders).with_help(Some(SMALLER_REQUEST))
        }
    };
    if let Some((allocated, reserved)) = refusal.allocated.zip(refusal.reserved) {
        let free = reserved.saturating_sub(allocated);
        finding.notes.push(format!("the pool had {} in use, and {} reserved but free", size(allocated), size(free)));
        if free >= refusal.size {
            finding.notes.push("that is enough in all, but it is in smaller pieces or kept for other streams".into());
        }
    }
    finding
}
