//! Shared by the rules that report what `--kernels` and `--races` saw inside a kernel.

use super::evidence::dim3;
use crate::event::KernelId;
use crate::event::finding::Details;
use crate::model::{CallSite, DeviceReport, KernelAccess, Object, ProcessView};
use crate::rules::engine::{Detector, FinishedCall};
use crate::rules::findings::{Finding, Findings, Key, Rule, Severity};
use crate::text::{self, Phrase, bytes};
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};

/// A detector without state that has one function for calls, and one for accesses inside kernels.
pub struct WithKernels(
    pub fn(FinishedCall<'_>, &mut Findings) -> bool,
    pub fn(&KernelAccess, ProcessView<'_>, &mut Findings),
);

impl Detector for WithKernels {
    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        self.0(finished, findings)
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::KernelAccess(found) = report {
            self.1(found, view, findings);
        }
    }
}

pub fn is_launched_by_nvidia(site: CallSite, view: ProcessView<'_>) -> bool {
    site.api.layer.is_library() || view.catalog.is_from_nvidia(site.stack)
}

pub fn is_by_nvidia(found: &KernelAccess, view: ProcessView<'_>) -> bool {
    is_launched_by_nvidia(found.site, view)
}

/// The name of the kernel that an instruction is in. Where that is unknown, `mangled` is empty, and the kernel that was
/// launched stands in.
pub fn name_of(mangled: &str, launched: Option<KernelId>, view: ProcessView<'_>) -> String {
    match mangled {
        "" => view.catalog.kernel_name(launched),
        _ => text::shorten(&text::demangle(mangled)),
    }
}

pub fn is_by_library(found: &KernelAccess, view: ProcessView<'_>) -> bool {
    found.access.is_from_library || is_by_nvidia(found, view)
}

/// `at offset -512 of a tensor of 8,192 bytes`.
pub fn at_offset(access: &BadAccess, object: &Object) -> String {
    let sign = if access.address < object.address { "-" } else { "" };
    format!("at offset {sign}{} of {}", text::number(access.address.abs_diff(object.address)), object.describe())
}

/// One line of a kernel gives one finding, which counts launches. `place` ends the message, and `finish` adds to it.
pub fn report(
    (rule, severity): (&'static Rule, Severity),
    found: &KernelAccess,
    view: ProcessView<'_>,
    findings: &mut Findings,
    place: impl FnOnce() -> String,
    finish: impl FnOnce(Finding) -> Finding,
) {
    let KernelAccess { site, kernel, access, .. } = found;
    let launched_from = view.catalog.users_python_line(site.stack).ok_or(site.stack);
    let is_read = access.kind == AccessKind::Read;
    let key = Key::new(rule, (launched_from, &access.kernel, access.lines.first(), is_read)).severity(severity);
    if !findings.is_new_launch(key, access.launch) {
        return;
    }
    findings.report(key, || {
        let name = name_of(&access.kernel, *kernel, view);
        let verb = match access.kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "atomically updates",
            AccessKind::TensorMap => "is given a tensor map that covers",
        };
        let message = Phrase::kernel(name) + format!(" {verb} {} {}", bytes(access.size.into()), place());
        let [thread, block] = [access.thread, access.block].map(dim3);
        let mut finding = Finding::at(rule, *site, message, "launched here");
        if access.kind == AccessKind::TensorMap {
            finding = finding.note("which of the map's tiles the kernel copies is not known");
        } else {
            finding = finding.note(format!("the first to do so was thread {thread} of block {block}"));
            // XLA compiles a Pallas kernel itself, so the user has nowhere to add -lineinfo.
            let is_compiled_by_xla = view.catalog.framework(site.stack).is_some_and(|it| it.orders_own_streams);
            if access.lines.is_empty()
                && access.problem != Problem::UnwrittenInProduct
                && !is_by_library(found, view)
                && !is_compiled_by_xla
            {
                finding = finding.note("compile the kernel with -lineinfo to get its line");
            }
        }
        finish(finding.variant(verb).with_details(Details::Access(Box::new(access.clone()))))
    });
}
