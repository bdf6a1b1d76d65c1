use super::engine::{Certainty, Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Leftovers, Rule, Severity};
use crate::event::finding::Details;
use crate::event::{Ending, StackId, Time};
use crate::model::{CallSite, Cause, Class, DeviceReport, Fact, Object, ObjectId, Origin, ProcessView};
use crate::text;
use cutrace_wire::api::{Kind, Memory};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

pub static RULE: Rule = Rule {
    id: "leak",
    severity: Severity::Warning,
    summary: "With --leak-check: memory or handles are still alive at exit or at a reset",
    explanation: "\
Leaks are grouped by the stack that created them. The system takes everything back at exit, so one leaked buffer is \
harmless, but one that leaks on every frame or step ends in an out-of-memory error. Without --leak-check, the summary \
only counts them.

What NVIDIA's libraries and frameworks keep for themselves is a note, and so is loaded code. The summary counts neither those \
nor the tensors that are alive at exit. A program that was killed, or whose device faulted, is not checked, \
and neither is an object that the program tried and failed to release: that failure has a finding of its own.",
    help: "release it when its last user is done",
};

pub fn detector(options: Options) -> Box<dyn Detector> {
    Box::new(Leak { enabled: options.leak_check, ..Leak::default() })
}

/// How many of the objects that resets destroyed are kept, to see whether the program tries to release them after all.
const MAX_UNDECIDED: usize = 100_000;

struct Group {
    created_by: CallSite,
    reset: Option<CallSite>,
    count: u64,
    bytes: u64,
}

#[derive(Default)]
struct Leak {
    enabled: bool,
    has_faulted: bool,
    /// The objects that a reset destroyed.
    undecided: VecDeque<Object>,
    /// The objects that the program tried to release, or used too late. Either way it had not forgotten them.
    not_forgotten: FxHashSet<ObjectId>,
    /// The leaked objects, grouped by their stack, their class, and the start of the test that made them.
    groups: BTreeMap<(Option<StackId>, Class, Option<Time>), Group>,
}

impl Leak {
    /// Only an object that is still held, or that a reset destroyed, could be counted as a leak later.
    fn excuse(&mut self, object: &Object, view: ProcessView<'_>) {
        if was_reset(object) || view.process.objects.is_held(object) {
            self.not_forgotten.insert(object.id);
        }
    }

    fn count(&mut self, object: &Object, test: Option<Time>, findings: &Findings) {
        let is_excused = self.not_forgotten.remove(&object.id) || findings.explains_leak(object);
        if object.requested && object.class.needs_release() && !is_excused {
            let reset = object.release.map(|release| release.site);
            let group = self.groups.entry((object.created_by.stack, object.class, test));
            let group = group.or_insert(Group { created_by: object.created_by, reset, count: 0, bytes: 0 });
            group.count += 1;
            group.bytes = group.bytes.saturating_add(object.size);
        }
    }
}

impl Detector for Leak {
    fn follows_objects(&self) -> bool {
        true
    }

    fn follow(&mut self, finished: FinishedCall<'_>, _: &mut Findings) {
        let FinishedCall { tree, view, observations } = finished;
        let arguments = tree.uses().filter(|(_, argument)| argument.release.is_some() || argument.releases());
        for id in arguments.filter_map(|(_, argument)| argument.object) {
            self.excuse(view.object(id), view);
        }
        for observation in observations.iter().filter(|observation| observation.certainty <= Certainty::Likely) {
            if let Fact::Dead { origin: Origin::Work { .. }, object, .. } = &observation.fact {
                self.excuse(object, view);
            }
        }
    }

    fn device_report(&mut self, report: &DeviceReport, _: ProcessView<'_>, _: &mut Findings) {
        self.has_faulted |= matches!(report, DeviceReport::Fault(_));
    }

    fn object_gone(&mut self, object: &Object, findings: &mut Findings) {
        if !was_reset(object) {
            self.not_forgotten.remove(&object.id);
            return;
        }
        self.undecided.push_back(*object);
        if self.undecided.len() > MAX_UNDECIDED
            && let Some(oldest) = self.undecided.pop_front()
        {
            self.count(&oldest, None, findings);
        }
    }

    fn process_ended(&mut self, ending: Ending, view: ProcessView<'_>, findings: &mut Findings) {
        if !matches!(ending, Ending::Exited(_)) || view.process.history_lost || self.has_faulted {
            return;
        }
        let undecided = std::mem::take(&mut self.undecided);
        for object in undecided.iter().chain(view.process.objects.held()) {
            let test = view.catalog.test_at(object.created_by.thread, object.created_by.time);
            self.count(object, test.map(|test| test.began), findings);
        }
        for (&(stack, class, _), group) in &self.groups {
            let harmless = view.catalog.is_from_nvidia(stack)
                || view.catalog.framework(stack).is_some()
                || matches!(class, Class::Handle(Kind::Module | Kind::Library));
            if self.enabled {
                let key = Key::new(&RULE, (stack, class)).severity(RULE.severity.unless(harmless));
                findings.report_many(key, group.count, || describe(class, group));
            } else if !harmless {
                let (allocations, handles) =
                    if matches!(class, Class::Memory(_)) { (group.count, 0) } else { (0, group.count) };
                let bytes = if class == Class::Memory(Memory::Reserved) { 0 } else { group.bytes };
                findings.leftovers.add(Leftovers { allocations, bytes, handles });
            }
        }
    }
}

fn was_reset(object: &Object) -> bool {
    object.release.is_some_and(|release| release.cause == Cause::Reset)
}

fn describe(class: Class, group: &Group) -> Finding {
    let (subject, label) = match class {
        Class::Memory(_) => {
            let allocations = text::counted(group.count, "allocation");
            (format!("{} of {} in {allocations}", text::bytes(group.bytes), class.noun()), "never freed")
        }
        Class::Handle(_) => (text::counted(group.count, class.noun()), "never destroyed"),
    };
    let until = group.reset.map_or("exit", |reset| reset.api.name);
    let message = format!("{subject} from {} still alive at {until}", group.created_by.api.name);
    Finding::at(&RULE, group.created_by, message, label)
        .variant(class)
        .with_details(Details::Leak)
        .related_all("destroyed with its context here", group.reset)
}
