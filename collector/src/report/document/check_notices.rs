//! The notices about opt-in checks that could not run, or that left something out.

use super::notice::Notice;
use super::{deep_coverage, kernel_coverage, value_coverage};
use crate::analysis::Results;
use crate::event::status_name;
use crate::text;
use cutrace_wire::api::Layer;
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::UnguardedReason;
use cutrace_wire::race::RaceCoverage;
use cutrace_wire::sanitizer;
use cutrace_wire::status::Status;
use cutrace_wire::values::Unscanned;
use cutrace_wire::watch::Watch;
use std::collections::BTreeMap;

pub fn about_checks(run: &Results) -> Vec<Notice> {
    [about_obstacles(run), about_kernels(run), about_values(run)].concat()
}

fn about_obstacles(Results { catalog, totals, .. }: &Results) -> Vec<Notice> {
    let mut notices = Vec::new();
    for flag in catalog.session.unsupported_checks() {
        notices.push(Notice::incomplete(format!("--{flag} did not run: {}", deep_coverage::why_unsupported(flag))));
    }
    // The other obstacles are memory that --guard never covers.
    for (obstacle, why) in
        [(UnguardedReason::Limit, "see --guard-limit"), (UnguardedReason::Refused, "the driver refused")]
    {
        if let Some((allocations, _)) = totals.guard.get(&Some(obstacle))
            && !totals.unavailable.contains_key(&CheckId::Guard)
        {
            let allocations = text::counted(*allocations, "allocation");
            notices.push(Notice::incomplete(format!("--guard could not check {allocations}; {why}")));
        }
    }
    for (check, (function, status)) in &totals.unavailable {
        let (flag, why) = (check.name(), why_unavailable(function, *status, totals.driver_api));
        notices
            .push(Notice::incomplete(format!("--{flag} could not do its work, and tracing went on without it: {why}")));
    }
    if totals.profiler_was_held && !catalog.session.has(CheckId::Gpu) {
        notices.push(Notice::informational(
            "the program's own profiler records nothing from the GPU, since the driver serves one tool and cutrace is \
             patching kernels; profile in another run",
        ));
    } else if totals.profiler_was_held {
        notices.push(Notice::incomplete(
            "another profiler took CUPTI, so --gpu has no times from then on; tracing went on",
        ));
    }
    // The program did not get to do what it does with that memory.
    if totals.refused_export {
        notices.push(Notice::incomplete(
            "--guard refused to export memory to another process; run this program without that flag",
        ));
    }
    // The other reasons are copies that --verify never watches.
    if let Some(copies) = totals.watches.get(&Watch::TooMany) {
        let copies = text::counted(*copies, "download");
        notices.push(Notice::incomplete(format!("--verify had no room to watch {copies} for a host-race")));
    }
    if totals.shadow_was_full {
        notices.push(Notice::incomplete(
            "--verify had no room for some uploads, and did not check them; see --verify-limit",
        ));
    }
    notices
}

/// `function` is the function or the library that has failed a check. It may be the driver's, CUPTI's or the Sanitizer API's.
fn why_unavailable(function: &str, status: Status, driver_api: Option<u32>) -> String {
    let is_sanitizers = function.starts_with("sanitizer");
    match status {
        Status::SYMBOL_NOT_FOUND if function == "CUPTI" => {
            "libcupti.so was not found; set CUDA_HOME or LD_LIBRARY_PATH".into()
        }
        Status::SYMBOL_NOT_FOUND if function == sanitizer::LIBRARY => format!("{function} could not be loaded"),
        _ if is_sanitizers && driver_api.is_some_and(|version| version < sanitizer::CUDA_13) => {
            let library = "`pip install nvidia-cuda-sanitizer-api-cu12`";
            format!("{function} returned error {}; a driver of CUDA 12 needs the library of {library}", status.0)
        }
        _ if is_sanitizers || function.starts_with("cupti") => format!("{function} returned error {}", status.0),
        Status::SYMBOL_NOT_FOUND => format!("the driver has no {function}"),
        _ => format!("{function} returned {}", status_name(Layer::Driver, status)),
    }
}

fn about_kernels(run @ Results { totals, .. }: &Results) -> Vec<Notice> {
    let mut race_launches = BTreeMap::new();
    for (coverage, launches) in &totals.races.launches {
        let coverage = if let RaceCoverage::Unchecked(why) = coverage { *why } else { LaunchCoverage::Checked };
        *race_launches.entry(coverage).or_default() += launches;
    }
    let mut notices = about_unchecked(CheckId::Kernels, &totals.kernels, run);
    notices.extend(about_unchecked(CheckId::Races, &race_launches, run));
    if totals.lost_bad_accesses {
        notices.push(Notice::incomplete("kernels reported more bad accesses than --kernels could keep"));
    }
    if totals.races.has_lost_reports {
        notices.push(Notice::incomplete("kernels reported more races than --races could keep"));
    }
    notices
}

fn about_unchecked(check: CheckId, launches: &BTreeMap<LaunchCoverage, u64>, run: &Results) -> Vec<Notice> {
    let (mut notices, name) = (Vec::new(), check.name());
    for obstacle in [LaunchCoverage::DuringCapture, LaunchCoverage::NotPatched, LaunchCoverage::NoMemory] {
        if let Some((launches, reason)) = launches.get(&obstacle).zip(kernel_coverage::reason(obstacle)) {
            let launches = text::counted(*launches, "launch");
            notices.push(Notice::incomplete(format!("--{name} left out {launches} that {reason}")));
        }
    }
    let has_checked_none = run.catalog.session.has(check) && !launches.keys().any(|it| it.is_checked());
    if has_checked_none && notices.is_empty() && !run.totals.unavailable.contains_key(&check) {
        let has_pattern = launches.contains_key(&LaunchCoverage::NotChosen);
        let why = if has_pattern { "its pattern matched no kernel" } else { "the program launched no kernel for it" };
        notices.push(Notice::incomplete(format!("--{name} checked nothing: {why}")));
    }
    notices
}

fn about_values(Results { catalog, totals, .. }: &Results) -> Vec<Notice> {
    if !catalog.session.has(CheckId::Values) || totals.unavailable.contains_key(&CheckId::Values) {
        return Vec::new();
    }
    let values = &totals.values;
    // A launch without a tensor has nothing to scan.
    let unscanned = values.unscanned.iter().filter(|(why, _)| **why != Unscanned::NoOperands);
    let unscanned = unscanned.map(|(why, launches)| {
        format!("--values left out {} that {}", text::counted(*launches, "launch"), value_coverage::reason(*why))
    });
    let others = [
        (values.scanned == 0, "--values checked nothing: no launch or copy had a tensor that could be scanned"),
        (values.scanned > 0 && !values.has_seen_types, "--values knew the type of no tensor, so it could find no NaN"),
        (values.has_lost_digests, "the device made more digests than --values could keep"),
    ];
    let others = others.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into());
    unscanned.chain(others).map(Notice::incomplete).collect()
}
