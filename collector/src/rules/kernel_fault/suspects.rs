//! Ranks and describes the launches that may be behind a fault.

use super::failed_allocations::FailedAllocations;
use crate::event::Author;
use crate::event::finding::{Note, NoteKind, Related, RelatedKind};
use crate::model::signature::Numbers;
use crate::model::{AccessRole, CallSite, Class, Fault, History, ProcessView, Step, Stray, Suspect, Work};
use crate::rules::findings::{Finding, Findings, Rule, Severity};
use crate::rules::support::evidence::place;
use crate::text::{Part, Phrase};
use cutrace_wire::api::Effect;
use cutrace_wire::values::Usage;

/// The mistakes that can make a kernel fault.
static CAUSES: [&Rule; 11] = [
    &crate::rules::use_after_reset::RULE,
    &crate::rules::use_after_destroy::RULE,
    &crate::rules::use_after_free::RULE,
    &crate::rules::device_symbol_misuse::RULE,
    &crate::rules::undersized_operand::RULE,
    &crate::rules::out_of_bounds::RULE,
    &crate::rules::misaligned_access::RULE,
    &crate::rules::host_pointer_argument::RULE,
    &crate::rules::dangling_nested_pointer::RULE,
    &crate::rules::unordered_free::RULE,
    &crate::rules::destroyed_in_flight::RULE,
];
const EXPLAINED: &str = "may be explained by";
const CAUSES_SHOWN: usize = 3;
const ARGUMENTS_SHOWN: usize = 8;

pub struct Ranked<'a> {
    pub suspect: &'a Suspect,
    /// What may explain a fault in it.
    pub causes: Vec<Related<CallSite>>,
    pub likelihood: Likelihood,
}

/// Sorts the likeliest suspect first. The fields come in the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likelihood {
    evidence: Evidence,
    author: Author,
    /// No finding is about the launch, not even a note, and none of its pointers is null or wild.
    has_no_lead: bool,
    history: History,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Finding,
    WildPointer,
    None,
}

impl Likelihood {
    /// Why this suspect comes before `next`, unless nothing tells them apart.
    pub fn reason(self, next: Self) -> Option<&'static str> {
        Some(match self {
            _ if self == next => return None,
            Self { evidence: Evidence::Finding, .. } => "an earlier finding is about it",
            Self { evidence: Evidence::WildPointer, .. } => "one of its pointers leads to no live allocation",
            Self { author: Author::User, .. } if next.author != Author::User => "it is the program's own kernel",
            _ if self.author != next.author => "the others are a framework's or NVIDIA's",
            _ if self.has_no_lead != next.has_no_lead => "one of its pointers is null or doubtful",
            Self { history: History::NeverFinished, .. } => "no launch of it from here has finished yet",
            _ => "its shape or its numbers have changed since it last finished",
        })
    }
}

/// Sorts the suspects, likeliest first. Among equals, the line with the fewest launches comes first, and then the
/// earliest.
pub fn rank<'a>(
    fault: &'a Fault,
    view: ProcessView<'_>,
    findings: &Findings,
    failed_allocations: &FailedAllocations,
) -> Vec<Ranked<'a>> {
    let mut earlier: Vec<_> = findings.all().iter().filter(|finding| may_cause_fault(finding, view)).collect();
    earlier.sort_by_key(|finding| finding.severity);
    let ranked = fault.suspects.iter().map(|suspect| {
        let about: Vec<_> = earlier.iter().filter(|it| is_about(it, suspect)).take(CAUSES_SHOWN).collect();
        let failure = failed_allocations.behind(suspect);
        let evidence = match about.first() {
            Some(cause) if cause.severity != Severity::Note => Evidence::Finding,
            _ if suspect.stray == Some(Stray::Wild) || failure.is_some() || has_freed_pointer(suspect, view) => {
                Evidence::WildPointer
            }
            _ => Evidence::None,
        };
        let has_no_lead = about.is_empty() && suspect.stray.is_none();
        let likelihood = Likelihood { evidence, author: author(suspect, view), has_no_lead, history: suspect.history };
        let found = about.iter().map(|it| {
            let label =
                Phrase::from(format!("{EXPLAINED} {}[{}]: ", it.severity.name(), it.rule.id)) + it.message.clone();
            Related { kind: RelatedKind::Cause, label, site: it.site }
        });
        let label = format!("{EXPLAINED} this failed allocation").into();
        let causes = found.chain(failure.map(|site| Related { kind: RelatedKind::Plain, label, site })).collect();
        Ranked { suspect, causes, likelihood }
    });
    let mut ranked: Vec<_> = ranked.collect();
    // The first launch that fails an assertion stops the rest, and its arguments need not look wrong.
    if !fault.is_kernel_known || fault.assertions.is_empty() {
        ranked.sort_by_key(|ranked| (ranked.likelihood, ranked.suspect.launches));
    }
    ranked
}

/// Whether it is a mistake of this process, of a kind that can make a kernel fault.
pub fn may_cause_fault(finding: &Finding, view: ProcessView<'_>) -> bool {
    let is_lawful_here = view.process.reads_pageable()
        && (finding.rule.id, finding.severity) == (crate::rules::host_pointer_argument::RULE.id, Severity::Note);
    !is_lawful_here && finding.processes.contains(&view.id) && CAUSES.iter().any(|rule| rule.id == finding.rule.id)
}

/// A mistake in a launch that had finished is not about the suspect, though that launch came from the same line.
pub fn is_about(finding: &Finding, suspect: &Suspect) -> bool {
    let mut sites = [finding.site].into_iter().chain(finding.related_sites());
    finding.latest >= suspect.site.time && sites.any(|site| site.stack.is_some() && site.stack == suspect.site.stack)
}

/// Who wrote the suspect's kernel. For a graph, the kernel that is nearest to the user's own code counts.
fn author(suspect: &Suspect, view: ProcessView<'_>) -> Author {
    let of_work = |work: &Work| match work.site.api.layer.is_library() {
        true => Author::Library,
        false => view.catalog.kernel_author(work.kernel, work.site.stack),
    };
    suspect.works.iter().map(|work| of_work(work)).min().unwrap_or(Author::Package)
}

/// Whether a parameter, and not just a struct's member, points to freed memory. The findings do not show that for
/// NVIDIA's kernels, where it is only a note.
fn has_freed_pointer(suspect: &Suspect, view: ProcessView<'_>) -> bool {
    suspect.works.iter().any(|work| {
        let arguments = work.accesses.iter().filter(|access| {
            matches!(access.role, AccessRole::Argument(word) if word.member.is_none())
                && view.process.objects.live_memory(access.address).is_none()
        });
        let mut objects = arguments.filter_map(|access| access.object).map(|id| view.object(id));
        objects.any(|object| object.block.is_none() && object.release.is_some_and(|it| it.site.time < work.site.time))
    })
}

/// ``kernel `gather` ``, or ``a graph with `a`, `b` ``.
pub fn title(suspect: &Suspect, view: ProcessView<'_>) -> Phrase {
    const KERNELS_SHOWN: usize = 3;
    let mut kernels =
        suspect.works.iter().map(|work| view.catalog.kernel_name(work.kernel)).filter(|name| !name.is_empty());
    if suspect.site.api.effect != Effect::LaunchGraph {
        return Phrase::kernel(kernels.next().unwrap_or_default());
    }
    let mut names: Vec<Phrase> = Vec::new();
    for name in kernels {
        let name = if names.len() < KERNELS_SHOWN { Part::Mention(name).into() } else { "...".into() };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Phrase::from(if names.is_empty() { "a graph" } else { "a graph with " }) + Phrase::join(names, ", ")
}

/// One line for the shape and the numbers, and one for each pointer.
pub fn describe_arguments(subject: &str, work: &Work, view: ProcessView<'_>) -> Vec<Note<CallSite>> {
    let Some(kernel) = work.kernel.and_then(|id| view.catalog.kernel(id)) else { return Vec::new() };
    let [grid, block] = work.shape.map(|[x, y, z]| format!("{x}x{y}x{z}"));
    let numbers: String = Numbers::of(kernel)
        .values(&work.parameters)
        .take(ARGUMENTS_SHOWN)
        .map(|(at, value)| format!(", argument {at} is {value}"))
        .collect();
    let pointers = work.accesses.iter().filter_map(|access| {
        let AccessRole::Argument(word) = access.role else { return None };
        let member = word.member.map(|offset| format!(", offset {offset},")).unwrap_or_default();
        let name = format!("{subject}argument {}{member}", word.parameter);
        let Some(object) = access.object.map(|id| view.object(id)) else {
            let what = match access.address {
                0 => "null".into(),
                address if access.is_host => format!("{address:#x}, in ordinary host memory"),
                address => format!("{address:#x}, in no allocation"),
            };
            return Some(Note::new(NoteKind::Plain, format!("{name} is {what}")));
        };
        let what = if let Class::Memory(_) = object.class {
            format!("points to {}", place(access.address, object))
        } else {
            format!("is {}", object.describe())
        };
        // Dropping a block after the launch is how pools are meant to be used.
        let release = object.release.filter(|release| object.block.is_none() || release.site.time < work.site.time);
        let note = Note::new(NoteKind::Plain, format!("{name} {what}")).then(" from ", Some(object.created_by));
        Some(release.into_iter().fold(note, |note, release| note.then(" -> released at ", Some(release.site))))
    });
    [Note::new(NoteKind::Plain, format!("{subject}grid {grid}, block {block}{numbers}"))]
        .into_iter()
        .chain(pointers.take(ARGUMENTS_SHOWN))
        .collect()
}

/// Adds the range of each tensor that a launch was given, with the integers first, and the calls that wrote those.
pub fn describe_values(finding: &mut Finding, subject: &str, step: &Step) {
    let tensors = step.tensors.iter().filter(|tensor| tensor.element.is_some() && tensor.usage != Usage::Written);
    let mut tensors = Vec::from_iter(tensors.filter(|tensor| tensor.before.is_some()));
    tensors.sort_by_key(|tensor| (tensor.is_floating(), tensor.usage == Usage::Possible));
    for tensor in tensors.into_iter().take(ARGUMENTS_SHOWN) {
        finding.add_notes([format!("{subject}it was given {}", tensor.describe(tensor.before))]);
        if let Some(writer) = tensor.writer.filter(|_| !tensor.is_floating()) {
            finding.add_related(RelatedKind::Plain, format!("its {} was written here", tensor.title()), writer);
        }
    }
}
