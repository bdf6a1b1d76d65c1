pub(super) mod fragmentation;
mod unanswered;

use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Rule, Severity};
use super::support::holders::{self, Holder, holders_of, with_holders};
use crate::event::Ending;
use crate::frameworks::{self, Fix};
use crate::model::{CallSite, DeviceReport, MemoryCategory, Object, ProcessView};
use crate::text::{counted, size};
use cutrace_wire::api::Role;
use cutrace_wire::pool::Refusal;
use fragmentation::{Fragmentation, fragmentation};
use unanswered::Unanswered;

pub static RULE: Rule = Rule {
    id: "out-of-memory",
    severity: Severity::Error,
    summary: "A framework's pool refuses a request, and the program fails because of it",
    explanation: "\
The request that fails is usually innocent. So the finding is at the line whose tensors or arrays hold the most memory at \
that moment, and lists the request, the other holders, and how much the pool had reserved without using it. A request that is \
larger than all that is held is blamed itself.

A pool gives a segment back only when all of it is free. If much of the pool is free, but in segments that live blocks pin, the \
cause is fragmentation. The finding then says so, is at the line whose blocks pin the most, and gives the framework's remedy.

It is an error if the program then exits with a failure or crashes, and the thread that asked gets no other block first. A \
refusal that the program survives, as in a search for the largest batch, is a note. A cudaMalloc that fails outside a pool is \
an api-error, with the same list of holders.

JAX goes on after a refusal, and raises it only when a result is asked for. So there the program has survived once the same \
line gets a block, or once an array that was made later is read back. A refusal that only XLA's compiler sees is no finding.",
    help: "drop what is no longer needed: a list that keeps tensors also keeps all that their gradients need, unless it gets `.detach()` or `.item()`",
};

const SMALLER_REQUEST: &str = "check the shape that this line asks for, or work on smaller parts";
const FEWER_ARRAYS: &str = "drop what is no longer needed, or move it to the host";

const LONG_LIVED_FIRST: &str = "allocate long-lived blocks before short-lived ones, or from a pool of their own";
const REFUSED: &str = "the request that was refused";
const PINS_LISTED: usize = 3;

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(OutOfMemory::default())
}

#[derive(Default)]
struct OutOfMemory {
    /// The last refusal of each thread, until the program is seen to have survived it.
    unanswered: Vec<Unanswered>,
}

impl OutOfMemory {
    fn survive(&mut self, is_survived: impl Fn(&Unanswered) -> bool, findings: &mut Findings) {
        self.unanswered.extract_if(.., |it| is_survived(it)).for_each(|it| it.report_survived(findings));
    }
}

impl Detector for OutOfMemory {
    fn follows_objects(&self) -> bool {
        true
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        if !self.unanswered.is_empty() {
            let downloads = finished.tree.calls.iter().filter(|call| call.api.name.starts_with("cuMemcpyDtoH"));
            let sources = downloads.flat_map(|call| &call.uses).filter(|found| matches!(found.role, Role::Src(_)));
            for source in sources.filter_map(|found| found.object).map(|id| finished.view.object(id)) {
                self.survive(|it| it.is_survived_by_result(source), findings);
            }
        }
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::Refused { site, refusal } = report {
            self.survive(|it| it.site.thread == site.thread, findings);
            // The largest holder may be a fixture that many tests share, and only this test has failed.
            let mut finding = describe(*site, refusal, view);
            finding.test_site = Some(*site);
            self.unanswered.push(Unanswered::new(*site, refusal, finding, view));
        }
    }

    fn object_created(&mut self, object: &Object, view: ProcessView<'_>, findings: &mut Findings) {
        if object.block.is_some() {
            self.survive(|it| it.is_survived_by_block(object, view), findings);
        }
    }

    fn test_phase_ended(&mut self, has_failed: bool, view: ProcessView<'_>, findings: &mut Findings) {
        self.process_ended(Ending::Exited(has_failed.into()), view, findings);
    }

    fn process_ended(&mut self, ending: Ending, view: ProcessView<'_>, findings: &mut Findings) {
        let has_failed = match ending {
            Ending::Exited(code) => code != 0,
            Ending::Killed(signal) => signal.is_crash(),
            Ending::Vanished => true,
            Ending::Replaced | Ending::Untraced => false,
        };
        for refusal in self.unanswered.drain(..) {
            if has_failed && !view.process.has_faulted() && !view.process.history_lost {
                refusal.report_fatal(findings);
            } else {
                refusal.report_survived(findings);
            }
        }
    }
}

fn describe(site: CallSite, refusal: &Refusal, view: ProcessView<'_>) -> Finding {
    let framework = frameworks::of_pool(refusal.pool);
    let (category, of_what) = match refusal.device {
        None if framework.has_pinned_pool => (MemoryCategory::Pinned, " of pinned memory"),
        device => (MemoryCategory::Device(device.unwrap_or(0)), ""),
    };
    let (holders, name) = (holders_of(category, view), framework.known_as.unwrap_or(refusal.pool.name()));
    let failure = format!("{name} could not allocate {}{of_what}", size(refusal.size));
    let (pieces, remedy) =
        (fragmentation(refusal, category, view), framework.help(Fix::Defragment).unwrap_or(LONG_LIVED_FIRST));
    let mut finding = match (&pieces, holders.split_first().filter(|_| holders::total(&holders) > refusal.size)) {
        (Some(pieces @ Fragmentation { is_main_cause: true, pins, .. }), _) => {
            let message = format!("{failure} because of fragmentation: {}", free_but_pinned(pieces));
            let finding = Finding::at(&RULE, pins[0].site, message, pins_label(&pins[0]));
            with_pins(finding.related(REFUSED, site), &pins[1..]).with_help(Some(remedy))
        }
        (_, Some((largest, others))) => {
            let message = format!("{failure}, and this line holds {}", largest.amount());
            let finding = Finding::at(&RULE, largest.site, message, "holds the most");
            let help = framework.help(Fix::HoldLess).or((!framework.tracks_gradients).then_some(FEWER_ARRAYS));
            with_holders(finding.related(REFUSED, site), others).with_help(help)
        }
        (_, None) => {
            let message = format!("{failure}, which is more than all that the program holds");
            let finding = Finding::at(&RULE, site, message, "asked for here");
            with_holders(finding, &holders).with_help(Some(SMALLER_REQUEST))
        }
    };
    if let Some((allocated, reserved)) =
        refusal.allocated.zip(refusal.reserved).or_else(|| usage(refusal, category, view))
    {
        let free = reserved.saturating_sub(allocated);
        finding.add_notes([format!("the pool had {} in use, and {} reserved but free", size(allocated), size(free))]);
        if free >= refusal.size && pieces.is_none() {
            finding.add_notes(["that is enough in all, but it is in smaller pieces or kept for other streams"]);
        }
    }
    match pieces.filter(|pieces| !pieces.is_main_cause) {
        Some(pieces) => {
            let note = format!("fragmentation adds to it: {}; {remedy}", free_but_pinned(&pieces));
            with_pins(finding.note(note), &pieces.pins[..1])
        }
        None => finding,
    }
}

/// The bytes in a pool's live blocks and in its segments, for a pool that does not tell them.
fn usage(refusal: &Refusal, category: MemoryCategory, view: ProcessView<'_>) -> Option<(u64, u64)> {
    let (objects, category) = (&view.process.objects, Some(category));
    let blocks = objects.live_blocks().filter(|it| it.block_category() == category).filter_map(|it| it.block);
    let allocated = blocks.filter(|it| it.pool == refusal.pool).map(|it| it.pool_size).fold(0, u64::saturating_add);
    let segments = objects.held().filter(|it| it.segment_of == Some(refusal.pool) && it.category() == category);
    Some((allocated, segments.map(|it| it.size).reduce(u64::saturating_add)?))
}

fn free_but_pinned(pieces: &Fragmentation) -> String {
    if pieces.is_size_fixed {
        return format!("{} is free, but in smaller pieces", size(pieces.pinned));
    }
    format!(
        "{} is free, but in {} that the pool cannot give back",
        size(pieces.pinned),
        counted(pieces.segments, "segment")
    )
}

fn pins_label(pin: &Holder) -> String {
    format!("pins {} of free memory with {}", size(pin.bytes), pin.objects())
}

fn with_pins(finding: Finding, pins: &[Holder]) -> Finding {
    pins.iter().take(PINS_LISTED).fold(finding, |finding, pin| finding.related(pins_label(pin), pin.site))
}
