use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::event::Catalog;
use crate::event::finding::{Note, NoteKind};
use crate::model::{BadValue, CallSite, DeviceReport, Harm, OriginKind, ProcessView, Step, StepTensor};
use crate::text::{self, Phrase, counted};
use cutrace_wire::values::Usage;

pub static RULE: Rule = Rule {
    id: "non-finite",
    severity: Severity::Warning,
    summary: "With --values: a launch makes a NaN or an infinity that goes on to do harm",
    explanation: "\
The finding is at the origin: the launch that left NaNs or infinities which it was not given. Most origins are harmless, so \
one is reported only when its values do harm. They do so when a NaN or an infinite scalar is copied to the host, when a NaN \
is used from a tensor that outlives the step, when it decides an integer as in argmax or sort, and when it fails an assertion \
on the device.

If an overflow becomes a NaN later, the finding is at the overflow. If the program asked for the infinity, as in a mask, it \
is at the launch that made the NaN. If the NaNs are in a new block that nothing wrote, as its old bytes or from \
PyTorch's deterministic mode, it is at the allocation.

NaNs that the program uploads or fills in are data, and so are the gradients that a loss scaler checks. Memory of unknown \
type is never said to hold a NaN.",
    help: "look for 0 / 0, infinity - infinity, 0 * infinity, or an input outside the domain of a function such as log or sqrt",
};

const INPUTS_SHOWN: usize = 6;
const PLACEHOLDERS: &str = "PyTorch's deterministic mode fills a new tensor with NaNs";
const FILL_IT: &str = "fill the tensor, as with `zeros` for `empty`; a weight of 0 does not hide a NaN";

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(NonFinite)
}

struct NonFinite;

impl Detector for NonFinite {
    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        match report {
            DeviceReport::BadValue(bad) => findings.report(key(bad, view.catalog), || describe(bad, view.catalog)),
            // A fault is reported again whenever more is known of it.
            DeviceReport::Fault(fault)
                if let Some(bad) = fault.bad_value()
                    && findings.get(key(bad, view.catalog)).is_none() =>
            {
                findings.report(key(bad, view.catalog), || describe(bad, view.catalog));
            }
            _ => {}
        }
    }
}

fn blamed(BadValue { origin, .. }: &BadValue) -> CallSite {
    match origin.kind {
        OriginKind::OldBytes | OriginKind::Placeholders => origin.step.tensors[origin.tensor].created_by,
        OriginKind::Nan | OriginKind::Infinity | OriginKind::UndefinedResult | OriginKind::NanOrPlaceholders => {
            origin.step.site
        }
    }
}

/// The layers of a model reach one line by many stacks, so a Python program's origins are told apart by their lines.
pub(super) fn key(bad: &BadValue, catalog: &Catalog) -> Key {
    let stack = blamed(bad).stack;
    let line = catalog.innermost_python_line(stack).map(|line| (line, catalog.users_python_line(stack)));
    let severity = if matches!(bad.harm, Harm::AliveAfterRange) { Severity::Note } else { RULE.severity };
    Key::new(&RULE, (line.ok_or(stack), bad.origin.kind)).severity(severity)
}

fn describe(bad: &BadValue, catalog: &Catalog) -> Finding {
    let (step, kind) = (&*bad.origin.step, bad.origin.kind);
    let tensor = &step.tensors[bad.origin.tensor];
    let mut finding = match kind {
        OriginKind::OldBytes => old_bytes(step, tensor),
        OriginKind::Placeholders => placeholders(tensor),
        OriginKind::Nan | OriginKind::Infinity => computed(step, tensor, kind, catalog),
        OriginKind::UndefinedResult => computed(step, tensor, kind, catalog)
            .note("the operator has filled in NaN itself, as it does when its input has no elements")
            .with_help(Some("look for an empty batch or a mask that selects nothing, and handle that case apart")),
        OriginKind::NanOrPlaceholders => computed(step, tensor, kind, catalog)
            .related("the tensor is allocated here", tensor.created_by)
            .note(format!("{PLACEHOLDERS}, so these may also be elements that the launch has not written")),
    };
    finding = finding.related_all("the infinities become NaNs here", bad.became_nan);
    let label = match bad.harm {
        Harm::NanDownloaded | Harm::InfinityDownloaded if is_on_helper_thread(step, bad.site, catalog) => {
            return finding
                .note("the result reaches the host, in a copy that JAX makes on a thread of its own")
                .variant(kind);
        }
        Harm::NanDownloaded => "a NaN reaches the host here",
        Harm::InfinityDownloaded => "an infinite scalar reaches the host here",
        Harm::Kept(writer) => {
            finding = finding.related("a NaN gets into a tensor that outlives the step here", writer);
            "and is used from that tensor here"
        }
        Harm::DecidedInteger => "a NaN decides an integer here",
        Harm::FailedAssertion => "an assertion on the device fails here",
        Harm::KeptPastRange => "a NaN gets into a tensor that outlives the capture range here",
        Harm::AliveAfterRange => "a NaN gets into a tensor that is still alive when the capture range ends",
    };
    finding.related(label, bad.site).variant(kind)
}

/// Whether `copy` is one that JAX has made for the program of a compiled `step`, with none of that program's lines.
fn is_on_helper_thread(step: &Step, copy: CallSite, catalog: &Catalog) -> bool {
    step.compiled.is_some() && catalog.has_python(step.site.stack) && !catalog.has_python(copy.stack)
}

fn old_bytes(step: &Step, tensor: &StepTensor) -> Finding {
    let message = format!("the old bytes in a new {} are not finite, and a launch computes with them", tensor.title());
    let values = tensor.after.map(|digest| tensor.values(digest).join(", ")).unwrap_or_default();
    Finding::at(&RULE, tensor.created_by, message, "allocated here")
        .related("first used here", step.site)
        .note(format!(
            "after its first use it held {values}; no launch or copy that was scanned put NaNs or infinities there"
        ))
        .with_help(Some(FILL_IT))
}

fn placeholders(tensor: &StepTensor) -> Finding {
    let message = format!("a launch computes with elements of a new {} that nothing has written", tensor.title());
    Finding::at(&RULE, tensor.created_by, message, "allocated here").note(PLACEHOLDERS).with_help(Some(FILL_IT))
}

fn computed(step: &Step, tensor: &StepTensor, kind: OriginKind, catalog: &Catalog) -> Finding {
    let count = tensor.after.map_or(0, |it| if kind == OriginKind::Infinity { it.infinities } else { it.nans });
    let what = match kind {
        _ if !tensor.is_floating() => format!("writes {}, from which NaNs come later", tensor.title()),
        OriginKind::Nan | OriginKind::UndefinedResult => {
            format!("makes {} in {}", counted(count, "NaN"), tensor.title())
        }
        OriginKind::NanOrPlaceholders => format!("leaves {} in {}", counted(count, "NaN"), tensor.title()),
        _ => format!("makes {} in {}", counted(count, "infinity"), tensor.title()),
    };
    let label = match step.replay {
        Some(replay) => format!("put in a graph here; it happened in launch {} of that graph", text::number(replay)),
        None => "launched here".into(),
    };
    let message = Phrase::kernel(catalog.kernel_name(step.kernel)) + format!(" {what}");
    let mut finding = Finding::at(&RULE, step.site, message, label);
    finding.notes.extend(inputs(step, tensor, catalog));
    let unscanned =
        step.tensors.iter().filter(|it| step.compiled.is_some() && it.bytes == 0 && it.usage == Usage::Read);
    finding.notes.extend(unscanned.filter_map(|it| it.writer).filter(|it| catalog.has_python(it.stack)).take(1).map(
        |writer| {
            Note::new(NoteKind::Plain, "they may also come from an input that was not scanned, written at ")
                .then("", Some(writer))
        },
    ));
    if tensor.is_floating() {
        finding.add_notes([format!("its result is {}", tensor.describe(tensor.after))]);
    }
    if kind == OriginKind::Infinity {
        finding.add_notes(why_infinite(step, tensor));
        finding = finding.with_help(Some(
            "use a wider type or scale the values down; keep divisors and the inputs of log away from 0",
        ));
    }
    finding
}

fn inputs(step: &Step, result: &StepTensor, catalog: &Catalog) -> impl Iterator<Item = Note<CallSite>> {
    // A struct's stale addresses are among the possible ones, which matter only if there are no others.
    let has_certain = step.tensors.iter().any(|it| it.input().is_some() && it.usage != Usage::Possible);
    let tensors =
        step.tensors.iter().filter(|it| it.element.is_some() && (it.usage != Usage::Possible || !has_certain));
    // An optimizer's kernel has many results, each with inputs of its own shape.
    let mut tensors = Vec::from_iter(tensors.filter(|it| it.id == result.id || !it.is_written()));
    tensors.sort_by_key(|it| it.shape != result.shape);
    let notes = tensors.into_iter().filter_map(|tensor| {
        let role = if tensor.is_written() { "it wrote over" } else { "it was given" };
        let note = Note::new(NoteKind::Plain, format!("{role} {}", tensor.describe(Some(tensor.input()?))));
        let writer = tensor.writer.filter(|writer| !is_on_helper_thread(step, *writer, catalog));
        Some(writer.into_iter().fold(note, |note, writer| note.then(", written at ", Some(writer))))
    });
    notes.take(INPUTS_SHOWN)
}

fn why_infinite(step: &Step, result: &StepTensor) -> Option<String> {
    /// Finite results above this share of the type's range show that the others have passed its end.
    const NEAR_THE_END: f64 = 0.01;
    let (element, limit) = (result.element?, result.element?.greatest_finite()?);
    let is_near_end = result.after?.extremes.is_some_and(|it| it.greatest.max(-it.least) > limit * NEAR_THE_END);
    let mut inputs = step.tensors.iter().filter_map(|tensor| tensor.input()?.extremes);
    let may_have_zero = inputs.any(|it| it.least <= 0.0 && 0.0 <= it.greatest);
    let narrow = format!("{element} is too narrow for this result, since it ends at {}", text::rounded(limit));
    Some(if may_have_zero && !is_near_end {
        format!("it divided by 0 or took the log of 0, or {narrow}")
    } else {
        narrow
    })
}
