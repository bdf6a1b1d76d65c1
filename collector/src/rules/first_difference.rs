//! The rule for the first step at which two runs differ. It takes both runs, so it has no detector: `cutrace diff`
//! finds the difference, and this file describes it.

use super::findings::{Finding, Rule, Severity};
use crate::event::finding::{Note, NoteKind, RelatedKind};
use crate::event::{Catalog, KernelId};
use crate::frameworks::draws_random_numbers;
use crate::model::{CallSite, Step, StepTensor};
use crate::text::{self, Phrase, counted};
use cutrace_wire::values::{ScannedWork, Usage};

pub static RULE: Rule = Rule {
    id: "first-difference",
    severity: Severity::Warning,
    summary: "With --values and `cutrace diff`: the first step whose inputs agree in two runs and whose result does not",
    explanation: "\
`cutrace diff` pairs the launches and copies of two runs that were recorded with --values, and compares their digests. The \
finding is at the first step that was given the same tensors and left different ones. It names the likely cause: atomics or \
a race in one kernel, another kernel for the same operator, another seed or scalar argument, or other data from the host. If \
one run has steps that the other lacks, the finding is where they part.

A new block holds the bytes of earlier ones, so digests also differ in padding and workspaces. A difference is therefore \
reported only when it reaches the host, stays in a result, or spreads through several results. Addresses, polling and the \
order of threads and streams do not count.",
    help: "sum in a fixed order, as `torch.use_deterministic_algorithms(True)` does, and look for a race between threads or streams",
};

const INPUTS_SHOWN: usize = 6;
const KERNELS_SHOWN: usize = 4;
pub const NAMES: [&str; 2] = ["A", "B"];

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    SameKernel,
    OtherKernels,
    HostData,
    /// A copy or a memset has other arguments.
    OtherArguments,
    OtherRanks,
    /// A download differs, though what was last seen of its tensor did not.
    UnseenWriter,
    /// The step is given a tensor from outside the capture range that is not known to agree.
    BeforeRange,
    /// The other run has no such step.
    Alone,
}

/// Why a difference matters.
pub enum Effect {
    /// It reaches the host, through these calls of the two runs.
    Downloaded([Option<CallSite>; 2]),
    Stayed {
        later_results: u32,
    },
    Parted,
}

/// The step as one run has it.
pub struct Side<'a> {
    pub step: Step,
    pub kernels: Vec<KernelId>,
    pub result: Option<StepTensor>,
    pub catalog: &'a Catalog,
}

/// The first result whose ranges are further apart than rounding explains.
pub struct Drift {
    /// The step's call in the first run.
    pub site: CallSite,
    pub tensors: [StepTensor; 2],
}

pub struct Difference<'a> {
    pub sides: [Option<Side<'a>>; 2],
    pub cause: Cause,
    /// How often its line had run the same operator before.
    pub earlier_repeats: u64,
    /// The step may have left old bytes in a part of its result.
    pub may_be_partial: bool,
    /// An input that differed, though no step is known to have made it so.
    pub unwritten: Option<StepTensor>,
    /// The scalars that differ, in words.
    pub arguments: Vec<String>,
    pub effect: Effect,
    pub drift: Option<Drift>,
}

impl Side<'_> {
    fn subject(&self) -> Phrase {
        match self.step.work {
            ScannedWork::Launch => Phrase::kernel(self.catalog.kernel_name(self.step.kernel)),
            _ => self.step.site.api.name.into(),
        }
    }

    fn kernel_list(&self) -> String {
        let names =
            self.kernels.iter().take(KERNELS_SHOWN).map(|id| format!("`{}`", self.catalog.kernel_name(Some(*id))));
        let more = (self.kernels.len() > KERNELS_SHOWN).then(|| format!("{} more", self.kernels.len() - KERNELS_SHOWN));
        if self.kernels.is_empty() { "no kernel".into() } else { Vec::from_iter(names.chain(more)).join(", ") }
    }

    fn is_random(&self) -> bool {
        self.step.kernel.and_then(|id| self.catalog.kernel(id)).is_some_and(|kernel| draws_random_numbers(&kernel.name))
    }
}

/// The finding belongs to the first run that has the step.
pub fn describe(difference: &Difference<'_>) -> Option<Finding> {
    let (run, side) = difference.sides.iter().enumerate().find_map(|(run, side)| Some((run, side.as_ref()?)))?;
    let title = side.result.map(|tensor| tensor.title()).unwrap_or_default();
    let predicate = match difference.cause {
        Cause::Alone => format!(" runs in {} where {} has no such step", NAMES[run], NAMES[1 - run]),
        Cause::HostData => format!(" uploads different data into {title}"),
        Cause::UnseenWriter => format!(" downloads different data from {title}"),
        Cause::OtherRanks => format!(" leaves different values in {title}"),
        Cause::BeforeRange => format!(" is the first in the capture range to show a difference, in {title}"),
        _ if difference.unwritten.is_some() => format!(" is the first to compute different values, in {title}"),
        _ => format!(" is given the same tensors in both runs, and leaves different values in {title}"),
    };
    let label = match side.step.replay {
        Some(replay) => format!("put in a graph here; it happened in launch {} of that graph", text::number(replay)),
        None if difference.cause == Cause::BeforeRange => "the runs may have begun to differ before this".into(),
        None if difference.cause == Cause::Alone => "the runs part here".into(),
        None => "the runs first differ here".into(),
    };
    let (cause, help) = cause(difference, side);
    let mut finding = Finding::at(&RULE, side.step.site, side.subject() + predicate, label).with_help(help);
    for (name, side) in NAMES.iter().zip(&difference.sides) {
        finding.add_notes(side.as_ref().and_then(|side| Some(format!("{name} has {}", digest(&side.result?)))));
    }
    finding.add_notes(inputs(difference, side).map(|it| format!("both were given {}", it.describe(it.input()))));
    if difference.earlier_repeats > 0 && side.step.replay.is_none() {
        finding.add_notes([format!("this call had run {} before", counted(difference.earlier_repeats, "time"))]);
    }
    finding.add_notes([cause]);
    finding.notes.extend(doubts(difference, side));
    match difference.effect {
        Effect::Downloaded(sites) if difference.cause != Cause::UnseenWriter => {
            finding = finding.related_all("the difference reaches the host here", sites[run]);
        }
        Effect::Stayed { later_results: 0 } => finding.add_notes(["the difference stays on the device"]),
        Effect::Stayed { later_results } => {
            let results = counted(later_results.into(), "later result");
            finding.add_notes([format!("the difference spreads to {results}, and stays on the device")]);
        }
        _ => {}
    }
    match &difference.drift {
        Some(Drift { site, .. }) if run == 0 && site.time == side.step.site.time => {
            finding.add_notes(["the ranges already differ by more than rounding here"]);
        }
        Some(Drift { site, tensors }) => {
            let [first, second] = tensors.each_ref().map(|tensor| tensor.describe(tensor.after));
            let kind = if run == 0 { RelatedKind::Plain } else { RelatedKind::OtherRun(0) };
            finding.add_related(kind, "the ranges first drift apart by more than rounding here", *site);
            finding.add_notes([format!(
                "the first ranges to differ by more than rounding: A has {first}; B has {second}"
            )]);
        }
        None if difference.cause == Cause::OtherKernels => {
            finding.add_notes(["no range of a whole result drifts apart by more than rounding"]);
        }
        None => {}
    }
    Some(finding)
}

fn digest(tensor: &StepTensor) -> String {
    let hash = tensor.after.map(|digest| format!(", hash {:016x}", digest.hash)).unwrap_or_default();
    tensor.describe(tensor.after) + &hash
}

/// The typed inputs whose digests the other run's step has too.
fn inputs<'a>(difference: &'a Difference<'_>, side: &'a Side<'_>) -> impl Iterator<Item = &'a StepTensor> {
    let hash = |tensor: &StepTensor| tensor.input().map(|digest| digest.hash);
    let others =
        difference.sides[1].iter().filter(|_| difference.cause != Cause::Alone).flat_map(|it| &it.step.tensors);
    let typed = side.step.tensors.iter().filter(|it| it.element.is_some() && it.usage != Usage::Possible);
    typed.filter(move |it| hash(it).is_some() && others.clone().any(|other| hash(other) == hash(it))).take(INPUTS_SHOWN)
}

/// The likely cause, and the help that goes with it if that is not the rule's own.
fn cause(difference: &Difference<'_>, side: &Side<'_>) -> (String, Option<&'static str>) {
    const SEED: &str = "seed every generator on the host and the device, and draw from each in the same order";
    let (cause, help) = match (difference.cause, &difference.sides) {
        _ if !difference.arguments.is_empty() => {
            let help = "find where the host computes that value; a seed, a clock or a tuner may decide it";
            return (format!("the likely cause is another scalar: {}", difference.arguments.join("; ")), Some(help));
        }
        (Cause::SameKernel | Cause::OtherKernels, _) if side.step.compiled.is_some() => (
            "the likely cause is atomics, as in a scatter, or XLA's tuner, which may compile another kernel in each run",
            Some(
                "set `XLA_FLAGS=--xla_gpu_deterministic_ops=true`; `--xla_gpu_autotune_level=0` rules out only the tuner",
            ),
        ),
        (Cause::OtherKernels, [Some(first), Some(second)]) => {
            let (first, second) = (first.kernel_list(), second.kernel_list());
            let help = "use the same versions and the same kind of GPU, and turn off tuning such as `cudnn.benchmark`";
            return (
                format!("the likely cause is another kernel for the same work: A ran {first}, and B ran {second}"),
                Some(help),
            );
        }
        (Cause::SameKernel, _) if side.is_random() => {
            ("the kernel draws random numbers, so the likely cause is another seed or offset", Some(SEED))
        }
        (Cause::SameKernel | Cause::OtherKernels, _) => (
            "both ran the same kernel, so the likely cause is atomics or a race; \
             a scalar inside a struct, or an offset into a tensor, may also differ",
            None,
        ),
        (Cause::HostData, _) => (
            "the cause is on the host, which sent other data",
            Some("seed the host's generators and the data loader, and check the order of files, sets and workers"),
        ),
        (Cause::OtherArguments, _) => (
            "the likely cause is another offset into a tensor, or a race with another stream",
            Some("find where the host computes the addresses of this call"),
        ),
        (Cause::OtherRanks, _) => (
            "the likely cause is other data from another rank, or another order of summing them",
            Some("compare the traces of the other ranks, and fix NCCL_ALGO and NCCL_PROTO"),
        ),
        (Cause::UnseenWriter, _) => (
            "no step that was scanned made the difference",
            Some(
                "look for a kernel that reaches this memory through a pointer in device memory, and for writes by the host",
            ),
        ),
        (Cause::BeforeRange, _) => (
            "it was given data from outside the capture range that is not known to agree, so the cause is likely to be there",
            Some("open the capture range earlier, or record both runs without one"),
        ),
        (Cause::Alone, _) => (
            "the likely cause is a branch or a loop on the host that went another way",
            Some("look at what decides whether this line runs, such as an option, a clock or a random number"),
        ),
    };
    (cause.into(), help)
}

fn doubts(difference: &Difference<'_>, side: &Side<'_>) -> impl Iterator<Item = Note<CallSite>> {
    let note = |tensor: StepTensor, start: &str, end: &str| {
        Note::new(NoteKind::Plain, format!("{start} {}, allocated at ", tensor.title()))
            .then("", Some(tensor.created_by))
            .then(end, None)
    };
    let input = difference.unwritten.map(|tensor| {
        note(
            tensor,
            "it was also given",
            ", which differs in bytes that may never have been written; reading those would be the cause",
        )
    });
    let result = side.result.filter(|_| difference.may_be_partial).map(|tensor| {
        note(tensor, "if it writes only a part of", ", the difference may be in the old bytes of the rest")
    });
    input.into_iter().chain(result)
}
