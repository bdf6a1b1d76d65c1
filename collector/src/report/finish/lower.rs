//! Tells when a library has done something all by itself, so that the user can do nothing about it.

use crate::event::finding::Details;
use crate::event::{Address, Catalog, Symbol};
use crate::frameworks::{self, Step, is_generated_python, is_users_python, leaves_unwritten};
use crate::model::CallSite;
use crate::rules::{self, Finding, Severity};
use cutrace_wire::kernel_check::Problem;
use cutrace_wire::libraries::LibraryRole;

/// Why an error or a warning is only a note, if it is. It needs the names of functions, which are all known only at the end
/// of a run.
pub fn reason_to_lower(finding: &Finding, catalog: &Catalog) -> Option<&'static str> {
    Some(match finding.severity {
        Severity::Note => return None,
        _ if is_inside_nvidia_call(finding, catalog) => {
            "all of this happened inside one call of one of NVIDIA's libraries"
        }
        _ if let Some(why) = unordered_state(finding, catalog) => why,
        _ if is_read_of_scratch_space(finding, catalog) => {
            "a framework has allocated this memory for itself, and may read its padding"
        }
        _ => return None,
    })
}

fn is_read_of_scratch_space(finding: &Finding, catalog: &Catalog) -> bool {
    let (Details::Access(access), Some(origin)) = (&finding.details, finding.subject.object) else { return false };
    if access.problem != Problem::Unwritten {
        return false;
    }
    let frames = catalog.addresses(origin.stack);
    let native = frames.iter().take_while(|frame| Some(**frame) != catalog.innermost_python_line(origin.stack));
    let functions = native.flat_map(|frame| catalog.symbols(*frame)).flat_map(|symbol| &symbol.function);
    let steps = functions.filter_map(|function| frameworks::step(function));
    let operator = steps.filter_map(|step| if let Step::Operator(_, name) = step { Some(name) } else { None }).last();
    // Some frameworks write their `empty` in Python.
    let mut python = rules::python_frames(origin, catalog);
    let in_python = python.pop_if(|frame| frame.function.as_deref().is_some_and(leaves_unwritten) && !is_users(frame));
    let is_asked_for = operator.map_or(in_python.is_some(), leaves_unwritten);
    if access.is_from_library {
        !is_asked_for || python.last().is_some_and(|frame| !is_users(frame))
    } else {
        let is_generated = python.last().and_then(|frame| frame.file.as_deref()).is_some_and(is_generated_python);
        is_generated || operator.is_some() && !is_asked_for
    }
}

fn is_users(frame: &Symbol) -> bool {
    frame.file.as_deref().is_some_and(is_users_python)
}

/// Why a finding about the order of streams does no harm, if its block is state that a framework uses on any stream.
fn unordered_state(finding: &Finding, catalog: &Catalog) -> Option<&'static str> {
    let is_about_order = [rules::STREAM_RACE.id, rules::UNORDERED_FREE.id].contains(&finding.rule.id);
    let frames = catalog.addresses(finding.subject.object.filter(|_| is_about_order).and_then(|site| site.stack));
    let mut functions = frames.iter().flat_map(|frame| catalog.symbols(*frame)).flat_map(|symbol| &symbol.function);
    functions.find_map(|function| frameworks::why_unordered(function))
}

fn is_inside_nvidia_call(finding: &Finding, catalog: &Catalog) -> bool {
    let site = finding.site;
    let mut related = finding.related_sites();
    // The program has lost its device, is stuck or has bad values, and the likeliest cause is what it gave the library.
    let of_inputs =
        [&rules::KERNEL_FAULT, &rules::HANG, &rules::COLLECTIVE_MISMATCH, &rules::NON_FINITE, &rules::FIRST_DIFFERENCE];
    if of_inputs.iter().any(|rule| rule.id == finding.rule.id) {
        return false;
    }
    if catalog.is_from_nvidia(site.stack) {
        let entry = frames_outside_nvidia(site, catalog);
        related.all(|other| {
            other.thread == site.thread
                && catalog.is_from_nvidia(other.stack)
                && frames_outside_nvidia(other, catalog) == entry
        })
    } else {
        // A traced library call is the site of everything in it. By itself, such a site is about the program's arguments.
        site.api.layer.is_library()
            && !finding.related.is_empty()
            && related.all(|other| (other.thread, other.time) == (site.thread, site.time))
    }
}

fn frames_outside_nvidia(site: CallSite, catalog: &Catalog) -> &[Address] {
    let frames = catalog.addresses(site.stack);
    let is_inside = |frame: &&Address| {
        catalog
            .module(frame.module)
            .is_some_and(|module| module.is(LibraryRole::Runtime) || module.is(LibraryRole::Nvidia))
    };
    &frames[frames.iter().take_while(is_inside).count()..]
}
