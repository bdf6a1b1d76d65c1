//! Every reason why a run's findings may be incomplete.

use crate::analysis::Results;
use crate::event::{Ending, Gap, ProcessId, status_name};
use crate::text;
use cutrace_wire::api::Layer;
use cutrace_wire::status::Status;

pub fn notices(run: &Results) -> Vec<String> {
    let Results { catalog, findings, totals, incomplete } = run;
    let about =
        |id: ProcessId, what: &str| format!("process {} {what}", catalog.process(id).map_or(0, |process| process.pid));
    let mut notices: Vec<String> =
        incomplete.iter().map(|why| format!("{why}; this covers only what could be read")).collect();
    if totals.calls == 0 {
        notices.push("no CUDA call was seen, so nothing was checked".into());
    }
    if totals.dropped > 0 {
        let lost = text::counted(totals.dropped, "record");
        notices.push(format!("{lost} could not be collected; objects were not checked after the first loss"));
    }
    notices.extend(totals.gaps.iter().map(|&(id, gap)| {
        about(
            id,
            match gap {
                Gap::ThreadsBeforeStart => {
                    "had threads before start-up, so its static runtime was traced at the driver layer only"
                }
                Gap::PatchFailed => {
                    "has CUDA functions that could not be hooked; only the calls that they made were traced"
                }
                Gap::CudaBeforeStart => "used CUDA while its DLLs were being loaded; those calls were not traced",
                Gap::OutOfThunks => "loaded too many copies of CUDA; the last ones were not hooked",
                Gap::Overwritten => "overwrote the memory that it shares with cutrace",
                Gap::Refused => {
                    "was not traced: it belongs to another user, or its libcutrace.so is from another build"
                }
            },
        )
    }));
    let untraced = totals.endings.iter().filter(|(id, ending)| {
        *ending == Ending::Untraced && incomplete.is_none() && !totals.gaps.contains(&(*id, Gap::Refused))
    });
    notices.extend(untraced.map(|(id, _)| about(*id, "was still running when tracing stopped")));
    notices.extend(totals.unavailable.iter().map(|(check, (function, status))| {
        let why = match *status {
            Status::SYMBOL_NOT_FOUND if function == "CUPTI" => {
                "libcupti.so was not found; set CUDA_HOME or LD_LIBRARY_PATH".into()
            }
            status if function.starts_with("cupti") => format!("{function} returned error {}", status.0),
            Status::SYMBOL_NOT_FOUND => format!("the driver has no {function}"),
            status => format!("{function} returned {}", status_name(Layer::Driver, status)),
        };
        format!("--{} could not do its work, and tracing went on without it: {why}", check.name())
    }));
    if totals.profiler_was_held {
        notices.push("another profiler took CUPTI, so --gpu has no times from then on; tracing went on".into());
    }
    if totals.refused_export {
        notices.push("--guard refused to export memory to another process; run this program without that flag".into());
    }
    if totals.shadow_was_full {
        notices.push("--verify had no room for some uploads, and did not check them; see --verify-limit".into());
    }
    if findings.omitted > 0 {
        notices.push(format!("{} did not fit in the report", text::counted(findings.omitted, "more finding")));
    }
    notices
}
