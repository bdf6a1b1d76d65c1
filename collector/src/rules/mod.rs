//! The rules. Each has one file with its explanation, its message and its check. They do no I/O.

mod api_error;
mod capture_violation;
mod dangling_nested_pointer;
mod destroyed_in_flight;
mod device_symbol_misuse;
mod double_free;
mod event_timing;
mod evidence;
mod finding;
mod host_buffer_changed;
mod host_pointer_argument;
mod invalid_free;
mod invalid_launch;
mod kernel_fault;
mod leak;
mod memory_corrupted;
mod no_context;
mod observed;
mod out_of_bounds;
mod stale_registration;
mod stream_race;
mod suspects;
mod undersized_operand;
mod uninitialized_read;
mod unordered_free;
mod use_after_destroy;
mod use_after_fork;
mod use_after_free;
mod use_after_reset;
mod use_after_shutdown;
mod wait_before_record;
mod wrong_direction;

pub use evidence::place;
pub use finding::{Finding, Findings, Hop, Leftovers, Severity};
pub use leak::RULE as LEAK;

use crate::event::{Ending, ProcessId, Time};
use crate::model::{Change, Nest, Notice, Object, Observer, Scene};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Most specific first: the first rule that explains a call is the only one to report it.
pub static RULES: &[&Rule] = &[
    &use_after_fork::RULE,
    &use_after_shutdown::RULE,
    &use_after_reset::RULE,
    &use_after_destroy::RULE,
    &double_free::RULE,
    &device_symbol_misuse::RULE,
    &invalid_free::RULE,
    &use_after_free::RULE,
    &undersized_operand::RULE,
    &host_pointer_argument::RULE,
    &dangling_nested_pointer::RULE,
    &capture_violation::RULE,
    &wrong_direction::RULE,
    &out_of_bounds::RULE,
    &invalid_launch::RULE,
    &event_timing::RULE,
    &unordered_free::RULE,
    &destroyed_in_flight::RULE,
    &wait_before_record::RULE,
    &stream_race::RULE,
    &uninitialized_read::RULE,
    &stale_registration::RULE,
    &no_context::RULE,
    &kernel_fault::RULE,
    &memory_corrupted::RULE,
    &host_buffer_changed::RULE,
    &api_error::RULE,
    &leak::RULE,
];

pub fn find(id: &str) -> Result<&'static Rule, String> {
    let rule = RULES.iter().find(|rule| rule.id == id).copied();
    rule.ok_or_else(|| format!("there is no rule called `{id}`; `cutrace explain` lists them"))
}

pub struct Rule {
    pub id: &'static str,
    /// The highest that it reports.
    pub severity: Severity,
    pub summary: &'static str,
    pub explanation: &'static str,
    pub help: &'static str,
    /// Makes the check for one process.
    check: fn(Options) -> Box<dyn Check>,
}

trait Check {
    /// Whether it has to see the calls that `Nest::is_routine` describes.
    fn minds_routine(&self) -> bool {
        true
    }

    /// Sees every finished call, before any rule judges it.
    fn follow(&mut self, _nest: &Nest, _findings: &mut Findings) {}

    /// Returns `Some` if this rule explains the call.
    fn judge(&mut self, _nest: &Nest, _scene: Scene<'_>, _findings: &mut Findings) -> Option<()> {
        None
    }

    fn notice(&mut self, _notice: &Notice, _scene: Scene<'_>, _findings: &mut Findings) {}

    fn object_gone(&mut self, _object: &Rc<Object>, _scene: Scene<'_>) {}

    fn process_ended(&mut self, _ending: Ending, _scene: Scene<'_>, _findings: &mut Findings) {}
}

/// A check that needs no state of its own, and has nothing to say about a routine call.
struct Stateless(fn(&Nest, Scene<'_>, &mut Findings) -> Option<()>);

impl Check for Stateless {
    fn minds_routine(&self) -> bool {
        false
    }

    fn judge(&mut self, nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
        self.0(nest, scene, findings)
    }
}

/// The options that change findings. A trace file keeps them, so that `report` repeats what `run` said.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub leak_check: bool,
}

impl Options {
    const LEAK_CHECK: &str = "leak-check";

    pub fn names(self) -> Vec<String> {
        self.leak_check.then(|| Self::LEAK_CHECK.into()).into_iter().collect()
    }

    fn with(self, names: &[String]) -> Self {
        Self { leak_check: self.leak_check || names.iter().any(|name| name == Self::LEAK_CHECK) }
    }
}

/// One process's checks.
struct Checks {
    all: Vec<Box<dyn Check>>,
    /// The positions of those that mind routine calls.
    watchful: Vec<usize>,
}

pub struct Checker {
    options: Options,
    checks: FxHashMap<ProcessId, Checks>,
    pub findings: Findings,
}

impl Checker {
    pub fn new(options: Options) -> Self {
        Self { options, checks: FxHashMap::default(), findings: Findings::default() }
    }
}

impl Observer for Checker {
    fn observe(&mut self, _: Time, change: &Change, scene: Scene<'_>) {
        let Checks { all: checks, watchful } = self.checks.entry(scene.id).or_insert_with(|| {
            let options = self.options.with(&scene.catalog.session.options);
            let checks: Vec<_> = RULES.iter().map(|rule| (rule.check)(options)).collect();
            let watchful = (0..checks.len()).filter(|at| checks[*at].minds_routine()).collect();
            Checks { all: checks, watchful }
        });
        let findings = &mut self.findings;
        findings.process = Some(scene.id);
        match change {
            Change::Finished(nest) if nest.is_routine() => {
                debug_assert!(
                    checks
                        .iter_mut()
                        .all(|check| check.minds_routine() || check.judge(nest, scene, findings).is_none())
                );
                for at in watchful.iter() {
                    checks[*at].follow(nest, findings);
                }
                watchful.iter().find_map(|at| checks[*at].judge(nest, scene, findings));
            }
            Change::Finished(nest) => {
                for check in checks.iter_mut() {
                    check.follow(nest, findings);
                }
                checks.iter_mut().find_map(|check| check.judge(nest, scene, findings));
            }
            Change::Recalled(nest) => _ = checks.iter_mut().find_map(|check| check.judge(nest, scene, findings)),
            Change::Noticed(notice) => checks.iter_mut().for_each(|check| check.notice(notice, scene, findings)),
            Change::Gone(object) => checks.iter_mut().for_each(|check| check.object_gone(object, scene)),
            Change::Ended(ending) => {
                for check in checks.iter_mut() {
                    check.process_ended(*ending, scene, findings);
                }
                self.checks.remove(&scene.id);
            }
            Change::Born(_) | Change::Timed(_) | Change::Annotated(..) => {}
        }
    }
}

#[cfg(test)]
mod tests;
