use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{is_teardown, reads_last_error};
use crate::model::ProcessView;
use cutrace_wire::api::Effect;

pub static RULE: Rule = Rule {
    id: "use-after-fork",
    severity: Severity::Error,
    summary: "A forked child uses CUDA after its parent initialized it",
    explanation: "\
The driver's state does not survive fork. Once a process has initialized CUDA, which even cudaGetDeviceCount does, every \
call in a forked child fails with an initialization error. The finding shows the call that initialized it, which is \
often hidden in a library.

A child that calls exec, or that does not use CUDA, is fine. So is forking before the first CUDA call.",
    help: "fork before the first CUDA call, or start workers with exec (in Python, the \"spawn\" start method)",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(UseAfterFork::default())
}

#[derive(Default)]
struct UseAfterFork {
    /// Every later call in the child is a repeat of its first.
    first: Option<Key>,
}

impl Detector for UseAfterFork {
    fn needs_routine_calls(&self, view: ProcessView<'_>) -> bool {
        view.process.inherited_driver
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let FinishedCall { tree, view, .. } = finished;
        let api = tree.site.api;
        if !view.process.inherited_driver || (api.query && tree.root().succeeded()) {
            return false;
        }
        if is_teardown(tree) || reads_last_error(tree) || api.effect == Effect::Lookup {
            return true;
        }
        let key = *self.first.get_or_insert(Key::of(&RULE, tree, ()));
        findings.report(key, || {
            Finding::new(&RULE, tree, "in a process that was forked after CUDA had been initialized")
                .related_all("the parent initialized CUDA here", view.process.initialized)
        });
        true
    }
}
