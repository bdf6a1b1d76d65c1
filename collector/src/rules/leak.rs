use super::finding::Key;
use super::{Check, Finding, Findings, Leftovers, Rule, Severity};
use crate::event::{Ending, StackId};
use crate::model::{Cause, Class, Notice, Object, Scene, Site};
use crate::text;
use cutrace_wire::api::{Kind, Memory};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

pub static RULE: Rule = Rule {
    id: "leak",
    severity: Severity::Warning,
    summary: "With --leak-check: memory or handles are still alive at exit or at a reset",
    explanation: "\
Leaks are grouped by the stack that created them. The system takes everything back at exit, so one leaked buffer is \
harmless, but one that leaks on every frame or step ends in an out-of-memory error. Without --leak-check, the summary \
only counts them.

What NVIDIA's libraries keep for themselves is a note, and so is loaded code. A program that was killed, or whose device faulted, is not checked, \
and neither is an object that the program tried and failed to release: that failure has a finding of its own.",
    help: "release it when its last user is done",
    check: |options| Box::new(Leak { enabled: options.leak_check, ..Leak::default() }),
};

/// How many of a reset's victims wait to see whether the program tries to destroy them after all.
const MAX_UNDECIDED: usize = 100_000;

struct Group {
    birth: Site,
    reset: Option<Site>,
    count: u64,
    bytes: u64,
}

#[derive(Default)]
struct Leak {
    enabled: bool,
    has_faulted: bool,
    undecided: VecDeque<Rc<Object>>,
    groups: BTreeMap<(Option<StackId>, Class), Group>,
}

impl Leak {
    fn count(&mut self, object: &Object) {
        if object.requested && object.class.needs_release() && !object.is_remembered() {
            let reset = object.death().map(|death| death.site);
            let group = self.groups.entry((object.birth.stack, object.class));
            let group = group.or_insert(Group { birth: object.birth, reset, count: 0, bytes: 0 });
            group.count += 1;
            group.bytes = group.bytes.saturating_add(object.size);
        }
    }
}

impl Check for Leak {
    fn notice(&mut self, notice: &Notice, _: Scene<'_>, _: &mut Findings) {
        self.has_faulted |= matches!(notice, Notice::Fault(_));
    }

    fn object_gone(&mut self, object: &Rc<Object>, _: Scene<'_>) {
        if object.death().is_some_and(|death| death.cause == Cause::Reset) {
            self.undecided.push_back(object.clone());
            if self.undecided.len() > MAX_UNDECIDED
                && let Some(oldest) = self.undecided.pop_front()
            {
                self.count(&oldest);
            }
        }
    }

    fn process_ended(&mut self, ending: Ending, scene: Scene<'_>, findings: &mut Findings) {
        if !matches!(ending, Ending::Exited(_)) || scene.process.history_lost || self.has_faulted {
            return;
        }
        let undecided = std::mem::take(&mut self.undecided);
        for object in undecided.iter().chain(scene.process.objects.live()) {
            self.count(object);
        }
        for (&(stack, class), group) in &self.groups {
            let harmless =
                scene.catalog.is_from_nvidia(stack) || matches!(class, Class::Handle(Kind::Module | Kind::Library));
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

fn describe(class: Class, group: &Group) -> Finding {
    let (subject, label) = match class {
        Class::Memory(_) => {
            let allocations = text::counted(group.count, "allocation");
            (format!("{} of {} in {allocations}", text::bytes(group.bytes), class.noun()), "never freed")
        }
        Class::Handle(_) => (text::counted(group.count, class.noun()), "never destroyed"),
    };
    let until = group.reset.map_or("exit", |reset| reset.api.name);
    let message = format!("{subject} from {} still alive at {until}", group.birth.api.name);
    let finding = Finding::at(&RULE, group.birth, message, label.into());
    group.reset.into_iter().fold(finding, |finding, reset| finding.related("destroyed with its context here", reset))
}
