use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Findings, Key, Rule, Severity};
use super::support::evidence::python_frames;
use super::support::kernel_access::{self, WithKernels, at_offset, is_by_library, is_by_nvidia};
use super::support::observed::finding;
use crate::event::{Catalog, Symbol};
use crate::frameworks::{self, python};
use crate::model::{CallSite, Fact, KernelAccess, ProcessView, Target};
use cutrace_wire::kernel_check::Problem;

pub static RULE: Rule = Rule {
    id: "uninitialized-read",
    severity: Severity::Warning,
    summary: "A copy to the host or, with --kernels, a kernel reads memory that nothing has written",
    explanation: "\
No copy or memset has written any of the allocation, and its address has reached no kernel, upload, variable, texture or \
other process. The host gets whatever the memory held before, which is often zeroes. Usually the kernel was given another \
buffer, or was never launched.

It is a note when a kernel may have found the address somewhere that cutrace cannot see, such as in managed memory, or in \
its arguments on a driver before CUDA 12.4. It is also a note when one call of an installed Python package both allocates and \
reads the buffer, since the program never sees that value.

With --kernels, a kernel's load is reported when none of its bytes has been written since the memory was handed out. An atomic \
update of such memory is reported once a copy or another kernel reads its result, and not if that is cleared first. Work that \
was not checked counts as writing all that it was given. A framework's own kernel draws a warning only if it computes with a \
tensor that the user's code made with `empty`. Its reads of its own scratch space, its plain copies, and all reads by NVIDIA's \
kernels are notes.

The tile of a tensor map has no mask, so a correct kernel may load unwritten bytes and discard them. A tile that is written in \
part is therefore a note. It is a warning if Hopper's tensor cores sum over its unwritten rows, or if those look like a NaN and \
the launch stores a NaN.",
    help: "check that the kernel which should fill this buffer is given it",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(WithKernels(judge, judge_access))
}

fn judge_access(found: &KernelAccess, view: ProcessView<'_>, findings: &mut Findings) {
    const FILL: &str = "fill all of it first, or check that the kernel which should do so covers every element";
    const DISCARD: &str =
        "fill the rest with zeroes, or replace what was loaded from there: a weight of 0 does not remove a NaN";
    let (Target::Unwritten(object) | Target::MaybeUnwritten(object)) = found.target else { return };
    let only_moves = is_by_library(found, view) && frameworks::only_moves(&found.access.kernel);
    let problem = found.access.problem;
    let is_doubtful = matches!(found.target, Target::MaybeUnwritten(_))
        || problem == Problem::UnwrittenInTile
        || only_moves
        || is_by_nvidia(found, view);
    let place = || format!("{}, where nothing has written", at_offset(&found.access, &object));
    kernel_access::report((&RULE, RULE.severity.unless(is_doubtful)), found, view, findings, place, |finding| {
        let finding = finding.created(&object);
        match problem {
            Problem::UnwrittenInResult => {
                finding.note("those bytes look like a NaN, and the launch stored a NaN").with_help(Some(DISCARD))
            }
            Problem::UnwrittenInProduct => {
                finding.note("a matrix product sums over the tile's unwritten rows").with_help(Some(DISCARD))
            }
            Problem::UnwrittenInTile => {
                finding.note("they are in a tile, of which the kernel may discard a part").with_help(Some(DISCARD))
            }
            _ => finding.with_help(Some(FILL)),
        }
    });
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    for observation in finished.observations {
        let Fact::Unwritten { object } = &observation.fact else { continue };
        let site = observation.site;
        let is_internal_to_package = is_inside_one_package_call(object.created_by, site, finished.view.catalog);
        let severity = observation.certainty.severity(&RULE).unless(is_internal_to_package);
        findings.report(Key::new(&RULE, (site.stack, object.created_by.stack)).severity(severity), || {
            let statement = format!("{} reads {} that nothing has written", site.api.name, object.describe());
            finding(&RULE, observation, statement, "read here").created(object)
        });
        if severity != Severity::Note {
            return true;
        }
    }
    false
}

/// Whether one function of an installed Python package led to both calls, with none of the program's code in between.
fn is_inside_one_package_call(first: CallSite, second: CallSite, catalog: &Catalog) -> bool {
    let stacks = [first, second].map(|site| python_frames(site, catalog));
    let [one, other] = &stacks;
    let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    // Where the stacks part, they are either at two lines of one function, or in two functions called from one line.
    let innermost_shared = match (one.get(shared), other.get(shared)) {
        (Some(one), Some(other)) if (&one.file, &one.function) == (&other.file, &other.function) => shared,
        (None, None) if shared > 0 => shared - 1,
        _ => return false,
    };
    let is_installed = |frame: &&Symbol| frame.file.as_deref().is_some_and(python::is_installed);
    first.thread == second.thread && stacks.iter().all(|stack| stack[innermost_shared..].iter().all(is_installed))
}
