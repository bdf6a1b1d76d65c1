//! Tells when a library has done something all by itself, so that the user can do nothing about it.

use crate::event::{
    Address, Catalog, PYTHON_MODULE, Symbol, is_generated_python, is_in_python_installation, is_users_python,
};
use crate::model::CallSite;
use crate::rules::findings::{Finding, Findings};
use cutrace_wire::kernel_check::Problem;

/// It needs the names of functions, which are all known only at the end of a run.
pub fn lower_findings_inside_libraries(findings: &mut Findings, catalog: &Catalog) {
    let why = "all of this happened inside one call of one of NVIDIA's libraries";
    findings.lower_to_notes(why, |finding| is_inside_nvidia_call(finding, catalog));
    let why = "PyTorch keeps this tensor for the random numbers in graphs, and sets it again before each replay";
    findings.lower_to_notes(why, |finding| is_about_generator_state(finding, catalog));
    let why = "a framework has allocated this memory for itself, and may read its padding";
    findings.lower_to_notes(why, |finding| is_read_of_scratch_space(finding, catalog));
}

fn is_read_of_scratch_space(finding: &Finding, catalog: &Catalog) -> bool {
    let Some((access, origin)) = finding.kernel_access.as_ref().zip(finding.object_origin) else { return false };
    if access.problem != Problem::Unwritten {
        return false;
    }
    let frames = catalog.addresses(origin.stack);
    let native = frames.iter().take_while(|frame| Some(**frame) != catalog.innermost_python_line(origin.stack));
    let functions = native.flat_map(|frame| catalog.symbols(*frame)).flat_map(|symbol| &symbol.function);
    let operator = functions.filter_map(|function| function.strip_prefix("at::_ops::")).last();
    // CuPy's `empty` is written in Python.
    let is_empty = |name: &str| ["empty", "new_empty", "resize_"].iter().any(|start| name.starts_with(start));
    let mut python = python_frames(origin, catalog);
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
    let is_about_order =
        [crate::rules::stream_race::RULE.id, crate::rules::unordered_free::RULE.id].contains(&finding.rule.id);
    let frames = catalog.addresses(finding.object_origin.filter(|_| is_about_order).and_then(|site| site.stack));
    let mut functions = frames.iter().flat_map(|frame| catalog.symbols(*frame)).flat_map(|symbol| &symbol.function);
    functions.any(|function| function.contains("CUDAGeneratorState"))
}

fn is_inside_nvidia_call(finding: &Finding, catalog: &Catalog) -> bool {
    let site = finding.site;
    let mut related = finding.related.iter().map(|(_, other)| *other);
    // The program has lost its device or is stuck, and the likeliest cause is what it gave the library.
    if [crate::rules::kernel_fault::RULE.id, crate::rules::hang::RULE.id, crate::rules::collective_mismatch::RULE.id]
        .contains(&finding.rule.id)
    {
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

/// Whether one function of an installed Python package led to both calls, with none of the program's code in between.
pub fn is_inside_one_package_call(first: CallSite, second: CallSite, catalog: &Catalog) -> bool {
    let stacks = [first, second].map(|site| python_frames(site, catalog));
    let [one, other] = &stacks;
    let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    // Where the stacks part, they are either at two lines of one function, or in two functions called from one line.
    let innermost_shared = match (one.get(shared), other.get(shared)) {
        (Some(one), Some(other)) if (&one.file, &one.function) == (&other.file, &other.function) => shared,
        (None, None) if shared > 0 => shared - 1,
        _ => return false,
    };
    let is_installed = |frame: &&Symbol| frame.file.as_deref().is_some_and(is_in_python_installation);
    first.thread == second.thread && stacks.iter().all(|stack| stack[innermost_shared..].iter().all(is_installed))
}

/// Outermost first.
fn python_frames(site: CallSite, catalog: &Catalog) -> Vec<&Symbol> {
    let is_python = |frame: &&Address| catalog.module(frame.module).is_some_and(|module| module.path == PYTHON_MODULE);
    catalog.addresses(site.stack).iter().rev().filter(is_python).flat_map(|frame| catalog.symbols(*frame)).collect()
}
