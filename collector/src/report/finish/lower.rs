//! Tells when a library has done something all by itself, so that the user can do nothing about it.

use crate::event::finding::Details;
use crate::event::{Address, Catalog, Symbol, is_generated_python, is_users_python};
use crate::model::CallSite;
use crate::rules::{self, Finding, Severity};
use cutrace_wire::kernel_check::Problem;

/// Why an error or a warning is only a note, if it is. It needs the names of functions, which are all known only at the end
/// of a run.
pub fn reason_to_lower(finding: &Finding, catalog: &Catalog) -> Option<&'static str> {
    Some(match finding.severity {
        Severity::Note => return None,
        _ if is_inside_nvidia_call(finding, catalog) => {
            "all of this happened inside one call of one of NVIDIA's libraries"
        }
        _ if is_about_generator_state(finding, catalog) => {
            "PyTorch keeps this tensor for the random numbers in graphs, and sets it again before each replay"
        }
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
    let operator = functions.filter_map(|function| function.strip_prefix("at::_ops::")).last();
    // CuPy's `empty` is written in Python.
    let is_empty = |name: &str| ["empty", "new_empty", "resize_"].iter().any(|start| name.starts_with(start));
    let mut python = rules::python_frames(origin, catalog);
    let in_python = python.pop_if(|frame| frame.function.as_deref().is_some_and(is_empty) && !is_users(frame));
    let is_asked_for = operator.map_or(in_python.is_some(), is_empty);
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

/// PyTorch fills a generator's seed and offset on whichever stream captures or replays a graph, with no wait between them.
fn is_about_generator_state(finding: &Finding, catalog: &Catalog) -> bool {
    let is_about_order = [rules::STREAM_RACE.id, rules::UNORDERED_FREE.id].contains(&finding.rule.id);
    let frames = catalog.addresses(finding.subject.object.filter(|_| is_about_order).and_then(|site| site.stack));
    let mut functions = frames.iter().flat_map(|frame| catalog.symbols(*frame)).flat_map(|symbol| &symbol.function);
    functions.any(|function| function.contains("CUDAGeneratorState"))
}

fn is_inside_nvidia_call(finding: &Finding, catalog: &Catalog) -> bool {
    let site = finding.site;
    let mut related = finding.related_sites();
    // The program has lost its device or is stuck, and the likeliest cause is what it gave the library.
    if [rules::KERNEL_FAULT.id, rules::HANG.id, rules::COLLECTIVE_MISMATCH.id].contains(&finding.rule.id) {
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
        catalog.module(frame.module).is_some_and(|module| module.is_runtime() || module.is_nvidia_library())
    };
    &frames[frames.iter().take_while(is_inside).count()..]
}
