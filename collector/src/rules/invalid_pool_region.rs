use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::shape::operands;
use crate::model::{BadRegion, Call, CallSite, DeviceReport, ProcessView};
use crate::text::bytes;
use std::ops::Range;

pub static RULE: Rule = Rule {
    id: "invalid-pool-region",
    severity: Severity::Note,
    summary: "What a pool says of itself through NVTX does not add up",
    explanation: "\
A region overlaps a live one, lies outside its heap or its allocation, or names a heap that is not registered. Or a call \
unregisters or resizes a region that was never registered, or a copy goes to a part of a heap that no region covers.

Either the pool or its description is wrong, and cutrace cannot tell which. It checks such memory as part of the allocation \
around it. A copy or a memset of a whole heap is the pool's own business, and is not reported.",
    help: "register each heap before its regions, and each region once, from its allocation until its free",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(InvalidPoolRegion)
}

struct InvalidPoolRegion;

impl Detector for InvalidPoolRegion {
    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        let (tree, objects) = (finished.tree, &finished.view.process.objects);
        let in_heap = |call: &&Call| call.uses.iter().any(|it| objects.heaps.around(it.value).next().is_some());
        let uncovered = tree.calls.iter().filter(in_heap).flat_map(operands).find_map(|operand| {
            let range = operand.region.start..operand.region.end;
            let is_covered = objects.blocks.at(range.start).is_some() || objects.is_whole_heap(&range);
            objects.heaps.around(range.start).next().filter(|_| !is_covered && !range.is_empty())
        });
        if let Some(heap) = uncovered {
            findings.report(Key::of(&RULE, tree, ()), || {
                Finding::new(&RULE, tree, "uses a part of an NVTX heap that no valid region covers")
                    .related("the heap was registered here", heap.registered_by)
            });
        }
    }

    fn device_report(&mut self, report: &DeviceReport, _: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::BadRegion { site, problem } = report {
            findings
                .report(Key::new(&RULE, (site.stack, std::mem::discriminant(problem))), || describe(*site, problem));
        }
    }
}

fn span(range: &Range<u64>) -> String {
    format!("{} at {:#x}", bytes(range.end - range.start), range.start)
}

fn describe(site: CallSite, problem: &BadRegion) -> Finding {
    let finding = |message: String| Finding::at(&RULE, site, message, "described here");
    match problem {
        BadRegion::Overlaps { region, other } => {
            let (new, old) = (span(region), span(&other.pool_range()));
            finding(format!("an NVTX region of {new} overlaps a live one of {old}, so neither is checked"))
                .related("the other was registered here", other.created_by)
        }
        BadRegion::OutsideHeap { region, heap, by } => {
            let (region, heap) = (span(region), span(heap));
            finding(format!("an NVTX region of {region} lies outside its heap of {heap}, so it is not checked"))
                .related("the heap was registered here", *by)
        }
        BadRegion::OutsideAllocation { region } => finding(format!(
            "an NVTX region of {} goes past the end of its allocation, so it is not checked",
            span(region)
        )),
        BadRegion::UnknownHeap => finding("an NVTX call names a heap that is not registered".into()),
        BadRegion::NeverRegistered { address } => {
            finding(format!("an NVTX call names a region at {address:#x} that is not registered"))
        }
    }
}
