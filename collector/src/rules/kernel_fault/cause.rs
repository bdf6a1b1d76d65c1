//! Decides whether a fault on the device follows from a mistake that has been reported already.

use super::suspects::{is_about, may_cause_fault};
use crate::model::{Access, AccessRole, Fault, ProcessView};
use crate::rules::findings::{FindingId, Findings, Severity};

/// An illegal address, a misaligned address, and an invalid address space.
const ADDRESS_ERRORS: [u32; 3] = [700, 716, 717];
const ADDRESS_EXCEPTIONS: [&str; 3] = ["illegal address", "misaligned address", "invalid address space"];

/// Finds an error or a warning about a launch that was running. There is no cause if something that was never reported,
/// such as a null pointer, would explain the fault just as well.
pub fn cause_of(fault: &Fault, view: ProcessView<'_>, findings: &Findings) -> Option<FindingId> {
    let mut accesses = fault.suspects.iter().flat_map(|suspect| &suspect.works).flat_map(|work| &work.accesses);
    if !is_bad_access(fault) || accesses.any(is_unreported_bad_pointer) {
        return None;
    }
    let causes = findings.all().iter().filter(|finding| {
        finding.severity != Severity::Note
            && may_cause_fault(finding, view)
            && fault.suspects.iter().any(|suspect| is_about(finding, suspect))
    });
    causes.min_by_key(|finding| finding.severity).map(|finding| finding.id)
}

/// A failed assertion or a stack overflow is not what a bad pointer leads to.
pub fn is_bad_access(fault: &Fault) -> bool {
    match fault.dump.as_ref().and_then(|dump| dump.exception.as_deref()) {
        Some(exception) => ADDRESS_EXCEPTIONS.contains(&exception),
        None => fault.error.is_some_and(|(_, status)| ADDRESS_ERRORS.contains(&status.0)),
    }
}

/// No rule reports a parameter that is null or in no allocation, since the kernel may never follow it.
fn is_unreported_bad_pointer(access: &Access) -> bool {
    access.object.is_none()
        && (access.address == 0 || !access.is_host)
        && matches!(access.role, AccessRole::Argument(word) if word.member.is_none())
}
