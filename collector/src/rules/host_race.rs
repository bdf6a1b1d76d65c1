use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::frameworks::Fix;
use crate::model::{DeviceReport, ProcessView};
use cutrace_wire::libraries::LibraryRole;

pub static RULE: Rule = Rule {
    id: "host-race",
    severity: Severity::Warning,
    summary: "With --verify: the host touches the pinned target of an asynchronous copy before the copy has run",
    explanation: "\
A copy into pinned memory returns at once, and writes its target only when its stream gets to it. A read before that gives \
the old contents, and a write is lost. In PyTorch, `.to(\"cpu\", non_blocking=True)` is such a copy.

cutrace protects the target's whole pages until the copy has run, so a target of less than 4 KiB is not watched, and one of \
less than 8 KiB may not be. A touch after the copy has run is not reported, even if the program did not wait for it. No copy \
is watched while a host function of the program's is queued, or once a graph has one. The summary counts the copies that \
went unwatched. Only Linux has this check.",
    help: "wait for the stream, or for an event recorded after the copy, before using the buffer",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(HostRace)
}

struct HostRace;

impl Detector for HostRace {
    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        let &DeviceReport::EarlyAccess { site, copy } = report else { return };
        let catalog = view.catalog;
        // What the driver does with the buffer is in its stream's order.
        let mut modules = catalog.addresses(site.stack).iter().filter_map(|frame| catalog.module(frame.module));
        if modules.any(|module| module.is(LibraryRole::Driver)) {
            return;
        }
        let touched_at = catalog.users_python_line(site.stack).ok_or(site.stack);
        findings.report(Key::new(&RULE, (touched_at, copy.stack)), || {
            let message = format!("the host uses the target of {} before that copy has run", copy.api.name);
            Finding::at(&RULE, site, message, "used here")
                .related("the copy was queued here", copy)
                .with_help(catalog.framework(copy.stack).and_then(|framework| framework.help(Fix::WaitOnHost)))
        });
    }
}
