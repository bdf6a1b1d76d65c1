use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{dim3, python_frames};
use super::support::kernel_access::{is_launched_by_nvidia, name_of};
use crate::event::finding::Details;
use crate::frameworks::{self, nvidia};
use crate::model::{DeviceReport, KernelRace, ProcessView};
use crate::text::{Phrase, number};
use cutrace_wire::kernel_check::SourceLine;
use cutrace_wire::race::RaceAccessKind::{Atomic, Copy, Read, Write};
use cutrace_wire::race::{Race, RaceAccess, RaceScope};

pub static RULE: Rule = Rule {
    id: "kernel-race",
    severity: Severity::Warning,
    summary: "With --races: two threads of one launch use the same bytes, one of them writes, and nothing orders them",
    explanation: "\
The result depends on which thread comes first, so it can change with the GPU, its load or the compiler, even if it is right \
today. The bytes may be in global or in shared memory. Barriers, __syncwarp, mbarriers and the waits for asynchronous copies \
order the threads of a block. Only a fence and a flag order those of different blocks.

Atomic, volatile and scoped accesses are no race, and nor are threads that store the same value. The exceptions are an atomic \
update of a word that another thread has just stored, as when a counter is zeroed without a barrier, and a load of a counter in \
shared memory that other threads may still be updating.

It is a note inside a library's own kernel. It is also a note when a warp's lanes read a word and one of them then writes it, \
when a thread of a Triton program may only be repeating another's load, in the shared memory that Triton manages, and when shared \
memory may be volatile in a kernel without line information.",
    help: "give each element one writer, or update it atomically; let a later launch read what other blocks write",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(KernelRaces)
}

struct KernelRaces;

impl Detector for KernelRaces {
    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        let DeviceReport::KernelRace(found) = report else { return };
        let (site, race) = (found.site, &found.race);
        if [&race.first, &race.second].iter().any(|access| access.is_volatile == Some(true)) {
            return;
        }
        let is_by_library =
            race.is_from_library || is_launched_by_nvidia(site, view) || has_none_of_the_users_lines(race);
        let doubt = if is_by_library { Some(IN_LIBRARY) } else { doubt_about(found, view) };
        let mut places = [&race.first, &race.second].map(|access| own_line(access).map(|it| (&it.file, it.line)));
        places.sort();
        let mistake = (&race.kernel, places, race.is_in_shared);
        let launched_from = view.catalog.users_python_line(site.stack).ok_or(site.stack);
        let key = Key::new(&RULE, (launched_from, mistake)).severity(RULE.severity.unless(is_by_library));
        let build = || {
            let mut finding = describe(found, view, is_by_library, doubt).variant(mistake);
            finding.severity = RULE.severity.unless(doubt.is_some());
            finding
        };
        if findings.is_new_launch(key, race.launch) {
            findings.report(key, build);
        }
        // A pair of lines is many pairs of instructions, and the finding shows the first pair that is certain to race.
        if let Some(known) = findings.get(key).filter(|known| known.severity == Severity::Note && doubt.is_none()) {
            let mut surer = build();
            surer.processes = std::mem::take(&mut known.processes);
            findings.replace(key, surer);
        }
    }
}

const IN_LIBRARY: &str = "the kernel is a library's own";
const CHECK_OPERANDS: &str = "check the operation for indices that repeat, and for operands that overlap";

/// The innermost line that is not a library's.
fn own_line(access: &RaceAccess) -> Option<&SourceLine> {
    access.lines.iter().find(|line| !is_in_library(line)).or(access.lines.last())
}

fn is_in_library(SourceLine { file, .. }: &SourceLine) -> bool {
    nvidia::is_header(file) || frameworks::is_header(file) || frameworks::is_launcher(file)
}

/// Whether the race is in a library's code although no library launched the kernel. The user's binary launches the
/// kernels of Thrust and CUB, which may have the user's functor in them, and Triton launches Inductor's.
fn has_none_of_the_users_lines(Race { first, second, kernel, is_in_shared, .. }: &Race) -> bool {
    let mut lines = first.lines.iter().chain(&second.lines).peekable();
    let has_lines = lines.peek().is_some();
    if ["_ZN3cub", "_ZN6thrust"].iter().any(|namespace| kernel.starts_with(namespace)) {
        (has_lines || *is_in_shared) && lines.all(is_in_library)
    } else {
        frameworks::is_generated_kernel(kernel) && lines.any(|line| frameworks::is_generated_python(&line.file))
    }
}

/// Why the race may do no harm.
fn doubt_about(found: &KernelRace, view: ProcessView<'_>) -> Option<&'static str> {
    let race = &found.race;
    let is_in_warp = race.scope == RaceScope::Warp;
    let has_copy = [race.first.kind, race.second.kind].contains(&Copy);
    let (read, write) = if race.first.kind == Read { (&race.first, &race.second) } else { (&race.second, &race.first) };
    let is_read_first = own_line(read).map(|it| it.line) <= own_line(write).map(|it| it.line);
    if race.is_in_shared && is_triton(found, view) {
        Some("Triton's compiler lays out this kernel's shared memory, and places its barriers")
    } else if race.is_in_shared && race.second.is_volatile.is_none() && !has_copy && (is_in_warp || race.is_watched) {
        Some("it is no race if the memory is volatile, which only line information shows")
    } else if is_in_warp && race.first.kind == Read && !race.is_by_several_lanes {
        Some("it does no harm as long as the warp's lanes run together, which CUDA does not promise")
    } else if !race.is_in_shared
        && race.scope < RaceScope::Grid
        && race.reader_covers_writer
        && is_read_first
        && is_triton(found, view)
    {
        Some("it does no harm if the read only repeats the writer's own, as with a block smaller than its warps")
    } else {
        None
    }
}

/// A graph's launch has none of Triton's frames, so a kernel whose source is Python counts too. numba's kernels are
/// also in Python, but they have mangled names.
fn is_triton(KernelRace { site, race, .. }: &KernelRace, view: ProcessView<'_>) -> bool {
    let is_python = race.second.lines.last().is_some_and(|it| it.file.ends_with(".py"));
    let launcher = python_frames(*site, view.catalog).last().and_then(|frame| frame.file.as_deref());
    (is_python && !race.kernel.starts_with("_Z"))
        || launcher.is_some_and(|file| frameworks::is_launcher(file) && file.contains("/triton/"))
}

fn describe(found: &KernelRace, view: ProcessView<'_>, is_by_library: bool, doubt: Option<&str>) -> Finding {
    let Race { first, second, address, is_in_shared, scope, .. } = &found.race;
    let object = if *is_in_shared { None } else { view.memory_at(*address, found.seq) };
    let place = match &object {
        _ if *is_in_shared => format!("offset {} of shared memory", number(*address)),
        Some(object) => format!("offset {} of {}", number(address - object.address), object.describe()),
        None => format!("address {address:#x}"),
    };
    let what = match (first.kind, second.kind) {
        (Copy, Read) => "a thread reads what an asynchronous copy may still be writing",
        (Copy, _) => "a thread overwrites what an asynchronous copy may still be writing",
        (Read, Copy) => "an asynchronous copy overwrites what another thread reads",
        (Atomic, _) => "one thread reads what others may still be updating atomically",
        (Read, _) | (_, Read) => "one thread reads what another writes",
        (_, Atomic) => "one thread updates atomically what another stores",
        _ => "two threads write different values",
    };
    let message =
        Phrase::kernel(name_of(&found.race.kernel, found.kernel, view)) + format!(" has a race at {place}: {what}");
    let who = |access: &RaceAccess| format!("thread {} of block {}", dim3(access.thread), dim3(access.block));
    let threads = match scope {
        RaceScope::Thread => format!("the first to do so was {}, which made the copy itself", who(first)),
        RaceScope::Warp => {
            format!("the first to race were {} and thread {} of its warp", who(first), dim3(second.thread))
        }
        RaceScope::Block => {
            format!("the first to race were {} and thread {} of the same block", who(first), dim3(second.thread))
        }
        RaceScope::Grid => format!("the first to race were {} and {}", who(first), who(second)),
    };
    let mut finding = Finding::at(&RULE, found.site, message, "launched here").note(threads);
    finding.add_notes(doubt);
    if second.lines.is_empty() && !is_by_library {
        finding = finding.note("compile the kernel with -lineinfo to get its lines");
    }
    let finding = object.iter().fold(finding, Finding::created);
    let help = if is_by_library { Some(CHECK_OPERANDS) } else { help(found, view) };
    finding.with_help(help).with_details(Details::Race(Box::new(found.race.clone())))
}

/// `None` where the rule's own help fits. A barrier does not help threads that run the same line.
fn help(found: &KernelRace, view: ProcessView<'_>) -> Option<&'static str> {
    let Race { first, second, scope, is_by_several_lanes, .. } = &found.race;
    let is_one_store = (first.kind, second.kind) == (Write, Write) && own_line(first) == own_line(second);
    let is_lost_update = first.kind == Read && *is_by_several_lanes && own_line(first) == own_line(second);
    match scope {
        _ if first.kind == Copy => Some("wait for the copy, and only then pass a barrier to the threads that use it"),
        RaceScope::Grid => None,
        _ if is_one_store || is_lost_update => Some("give each element one writer, or update it atomically"),
        _ if is_triton(found, view) => Some("put tl.debug_barrier() between the two accesses"),
        RaceScope::Block => Some("put __syncthreads() between the two accesses"),
        _ => Some("put __syncwarp() between the two accesses"),
    }
}
