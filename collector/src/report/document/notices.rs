//! Gathers the notices of a run: what tracing has missed, and whether that makes the run incomplete.

use super::notice::Notice;
use super::{check_notices, range_coverage};
use crate::analysis::{KeptPart, Results, Uncompared};
use crate::event::rundown::SavedNotice;
use crate::event::{Ending, Gap, ProcessId};
use crate::{frameworks, text};
use cutrace_wire::pool::{Pool, UnseenReason};
use cutrace_wire::untraced::NEWEST_CUDA;
use std::collections::BTreeSet;

/// The first driver with `cuFuncGetParamInfo`, as `cuDriverGetVersion` gives it.
const FIRST_WITH_PARAMETERS: u32 = 12040;

pub fn notices(run: &Results) -> Vec<Notice> {
    let cut =
        run.incomplete.iter().map(|why| Notice::incomplete(format!("{why}; this covers only what could be read")));
    cut.chain(run.kept.as_ref().map_or_else(|| about_run(run), |kept| about_kept_part(kept, run))).collect()
}

/// The notices that a trace must store under `--keep`, since it may lose the events that they are about.
pub fn saved_notices(run: &Results) -> Vec<SavedNotice> {
    let notices = about_run(run).into_iter().chain(about_collectives(std::slice::from_ref(run)));
    notices.map(|Notice { text, makes_incomplete }| SavedNotice { text, makes_incomplete }).collect()
}

/// Which part of its run a trace holds, unless that is all of it.
pub fn kept_part(run: &Results) -> Option<String> {
    let kept = run.kept.as_ref()?;
    let objects = if kept.lacks_objects { ", and not all the objects that were alive then" } else { "" };
    let (from, to) = (text::seconds(kept.from), text::seconds(run.totals.duration));
    Some(format!("--keep has left the calls from {from} into the run up to {to}{objects}"))
}

fn about_kept_part(kept: &KeptPart, run: &Results) -> Vec<Notice> {
    let saved =
        kept.notices.iter().cloned().map(|SavedNotice { text, makes_incomplete }| Notice { text, makes_incomplete });
    let missing = (kept.missing_findings > 0).then(|| {
        let findings = text::counted(kept.missing_findings, "finding");
        Notice::incomplete(format!("{findings} did not fit in the size of --keep"))
    });
    let is_whole = missing.is_none() && kept.notices.iter().all(|notice| !notice.makes_incomplete);
    let findings = if is_whole { "; the findings are those of the whole run" } else { "" };
    let part = kept_part(run).map(|part| Notice::informational(format!("{part}{findings}")));
    saved.chain(missing).chain(part).collect()
}

pub fn about_collectives(runs: &[Results]) -> Vec<Notice> {
    const SHOWN: usize = 4;
    let notice = |(reason, &makes_incomplete): (&Uncompared, &bool)| {
        let text = match reason {
            Uncompared::Missing(ranks, size) => format!(
                "no trace here has {} of a communicator of {}, so its collectives were not all compared; \
                 give the traces of all ranks to `cutrace report`",
                text::ranks(ranks),
                text::counted((*size).into(), "rank")
            ),
            Uncompared::Cut(ranks) => {
                format!(
                    "the collectives of {} were compared only up to a cut, a loss or a failed call",
                    text::ranks(ranks)
                )
            }
            Uncompared::Ambiguous => {
                "several communicators have one NCCL unique id, as when a trace is given twice or \
                 NCCL_COMM_ID is set, so their collectives were not compared"
                    .into()
            }
            Uncompared::Skipped => {
                "some collectives were not compared, since a trace lacks its start, a rank was far behind \
                 or a communicator was used after an abort"
                    .into()
            }
            Uncompared::Unidentified(count) => format!(
                "cutrace did not see some communicators made, so it checked neither the ranks nor the buffers of {}",
                text::counted(*count, "NCCL operation")
            ),
            Uncompared::PastGroupLimit(count) => format!(
                "an NCCL group was too large, so the buffers of {} were not checked for races",
                text::counted(*count, "operation")
            ),
        };
        Notice { text, makes_incomplete }
    };
    let reasons = Vec::from_iter(runs.iter().flat_map(|run| &run.uncompared));
    let kinds = reasons.chunk_by(|one, other| std::mem::discriminant(one.0) == std::mem::discriminant(other.0));
    kinds.flat_map(|alike| alike.iter().take(SHOWN)).map(|reason| notice(*reason)).collect()
}

fn about_run(run: &Results) -> Vec<Notice> {
    [
        Vec::from_iter(range_coverage::never_opened(run).map(Notice::incomplete)),
        about_records(run),
        about_processes(run),
        check_notices::about_checks(run),
        about_pools(run),
        about_bounds(run),
        about_nccl(run),
        about_findings(run),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// There are none with `--no-pools`, where the user has asked for a pool to count as one allocation.
fn about_pools(run: &Results) -> Vec<Notice> {
    run.totals.unseen_pools.iter().map(|&(pool, reason)| Notice::incomplete(about_unseen_pool(pool, reason))).collect()
}

fn about_unseen_pool(pool: Pool, reason: UnseenReason) -> String {
    let framework = frameworks::of_pool(pool);
    let name = framework.known_as.unwrap_or(pool.name());
    let why = match reason {
        UnseenReason::UnrecognizedVersion => format!("cutrace does not recognize this version of {name}"),
        UnseenReason::CustomAllocator => format!("{name} was given a custom allocator"),
        UnseenReason::Unsupported => "cutrace can see them only on Linux".into(),
        UnseenReason::PartlySeen => {
            return format!(
                "a memory pool of {name} was checked only in part: cutrace sees all blocks only in a pool_memory_resource or an \
                 arena_memory_resource, from RMM 26.6 on; with --no-pools, such a run counts as complete"
            );
        }
        UnseenReason::BadDescription => {
            return "some blocks of a memory pool went unchecked: an nvtxMem call had a bad pointer, size or type"
                .into();
        }
    };
    format!(
        "the blocks in the memory pool of {name} went unchecked: {why}; with --no-pools, such a run counts as complete"
    )
}

fn about_bounds(run: &Results) -> Vec<Notice> {
    run.totals.passed_bounds.iter().map(|bound| Notice::incomplete(bound.consequence())).collect()
}

fn about_nccl(Results { catalog, totals, .. }: &Results) -> Vec<Notice> {
    let text = "NCCL's kernels ran, but its calls were not seen, as when it is linked statically; collectives were not checked";
    Vec::from_iter((!totals.has_nccl_calls && catalog.has_nccl_kernel()).then(|| Notice::incomplete(text)))
}

pub fn lost_records(run: &Results) -> Option<String> {
    let lost = (run.totals.dropped > 0).then(|| text::counted(run.totals.dropped, "record"))?;
    Some(format!("{lost} could not be collected; objects were not checked after the first loss"))
}

fn about_records(run @ Results { totals, .. }: &Results) -> Vec<Notice> {
    let mut notices = Vec::new();
    if totals.calls == 0 {
        notices.push(Notice::incomplete("no CUDA call was seen, so nothing was checked"));
    }
    notices.extend(lost_records(run).map(Notice::incomplete));
    if totals.launches > 0 && totals.driver_api.is_some_and(|version| version < FIRST_WITH_PARAMETERS) {
        notices.push(Notice::incomplete(
            "the driver is older than CUDA 12.4 and cannot describe kernels' arguments, so those were not checked",
        ));
    }
    if !totals.newer_called.is_empty() {
        notices.push(Notice::incomplete(format!(
            "the program called {}; those calls were not traced, so findings may be missing or wrong",
            newer_functions(&totals.newer_called)
        )));
    } else if !totals.newer_obtained.is_empty() {
        // A runtime obtains all that it knows, so this alone takes nothing from the run.
        notices.push(Notice::informational(format!(
            "the program obtained {}, but made no such call, so nothing was missed",
            newer_functions(&totals.newer_obtained)
        )));
    }
    notices
}

/// A process with one of these gaps was never traced, so the trace cannot know how it ended.
const NEVER_ATTACHED: [Gap; 6] = [
    Gap::Refused,
    Gap::OutOfResources,
    Gap::OutOfReach,
    Gap::StartedStatic,
    Gap::StartedPrivileged,
    Gap::StartedUnloadable,
];

fn about_processes(Results { catalog, totals, incomplete, .. }: &Results) -> Vec<Notice> {
    let pid = |id: ProcessId| catalog.process(id).map_or(0, |process| process.pid);
    let name = |id: ProcessId| catalog.process(id).map_or("", |process| text::file_name(&process.executable));
    let mut notices: Vec<_> = totals.gaps.iter().map(|&(id, gap)| about_gap(pid(id), name(id), gap)).collect();
    for &(id, ending) in &totals.endings {
        let was_refused = NEVER_ATTACHED.iter().any(|gap| totals.gaps.contains(&(id, *gap)));
        if ending == Ending::Untraced && incomplete.is_none() && !was_refused {
            let text = format!("process {} ({}) was still running when tracing stopped", pid(id), name(id));
            notices.push(Notice::incomplete(text));
        }
    }
    notices
}

fn about_gap(pid: u32, name: &str, gap: Gap) -> Notice {
    // A script may start such a program many times, and without the pid that is one notice.
    let started = |why: &str| {
        let program = if name.is_empty() { "a program" } else { name };
        Notice::incomplete(format!(
            "{program} was started, and any use of CUDA in it or its children may be untraced: {why}"
        ))
    };
    let incomplete = |what: &str| Notice::incomplete(format!("process {pid} {what}"));
    match gap {
        Gap::ThreadsBeforeStart => {
            incomplete("had threads before start-up, so its static runtime was traced at the driver layer only")
        }
        Gap::PatchFailed => {
            incomplete("has CUDA functions that could not be hooked; only the calls that they made were traced")
        }
        Gap::CudaBeforeStart => incomplete("used CUDA while its DLLs were being loaded; those calls were not traced"),
        Gap::OutOfResources => {
            incomplete("was not traced: cutrace had no file descriptor or memory left for it; see `ulimit -Hn`")
        }
        Gap::ChildNotTraced => {
            incomplete("forked a child that used CUDA and could not reach cutrace, so it is not in this report")
        }
        Gap::OutOfReach => incomplete(
            "could not reach this run, as from another network namespace, so it has a report and a trace of its own",
        ),
        Gap::SettingsUnknown => incomplete(
            "ran without options such as --guard: cutrace did not answer in time, and CUTRACE_SESSION_COMMAND was unset",
        ),
        Gap::PythonUnsupported => Notice::informational(format!(
            "process {pid} has no Python lines in its stacks: cutrace reads only CPython 3.10 to 3.15, \
             and not its free-threaded or reference-tracing builds"
        )),
        Gap::StartedStatic => started("it is static or in Go, and names the driver or was not given LD_PRELOAD"),
        Gap::StartedPrivileged => started("it gains privileges, as by setuid, so the loader ignores LD_PRELOAD"),
        Gap::StartedUnloadable => {
            started("it cannot load libcutrace.so, as under another user, root directory or C library")
        }
        Gap::ForkedWithStrippedRuntime => incomplete(
            "forked a child whose calls could not be seen, since its static runtime has no symbols; \
             keep them, or link with -cudart shared",
        ),
        Gap::OutOfThunks => incomplete("loaded too many copies of CUDA; the last ones were not hooked"),
        Gap::Overwritten => incomplete("overwrote the memory that it shares with cutrace"),
        Gap::Refused => {
            incomplete("was not traced: it belongs to another user, or its libcutrace.so is from another build")
        }
    }
}

fn about_findings(Results { findings, .. }: &Results) -> Vec<Notice> {
    let mut notices = Vec::new();
    if findings.omitted > 0 {
        let count = text::counted(findings.omitted, "more finding");
        notices.push(Notice::incomplete(format!("{count} did not fit in the report")));
    }
    if findings.omitted_notes > 0 {
        let count = text::counted(findings.omitted_notes, "more note");
        notices.push(Notice::informational(format!("{count} did not fit in the report")));
    }
    notices
}

/// `2 driver functions from after CUDA 13.5, the newest that this cutrace knows (cuOne, cuTwo)`.
fn newer_functions(names: &BTreeSet<String>) -> String {
    const NAMES_SHOWN: usize = 4;
    let mut shown: Vec<&str> = names.iter().map(String::as_str).take(NAMES_SHOWN).collect();
    if names.len() > NAMES_SHOWN {
        shown.push("...");
    }
    format!(
        "{} from after CUDA {}.{}, the newest that this cutrace knows ({})",
        text::counted(names.len() as u64, "driver function"),
        NEWEST_CUDA / 1000,
        NEWEST_CUDA % 1000 / 10,
        shown.join(", ")
    )
}
