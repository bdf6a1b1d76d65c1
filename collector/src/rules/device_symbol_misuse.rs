use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::observed::{self, finding, subject, with_origin};
use crate::event::Variable;
use crate::model::Fact;
use crate::model::shape::claimed_space;
use crate::text::demangle;
use cutrace_wire::api::{Role, Side, Space};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "device-symbol-misuse",
    severity: Severity::Error,
    summary: "The address that host code has for a __device__ or __constant__ variable is used as a device pointer, or the reverse",
    explanation: "\
In host code, the name of a __device__ or __constant__ variable does not refer to device memory. It refers to the variable's \
host-side symbol: a placeholder in host memory that only calls such as cudaMemcpyToSymbol understand. Storing a result in the \
symbol leaves the device's variable unchanged, and a kernel or a copy cannot use its address as a device pointer.

The symbol calls in turn take only the variable itself: not a device pointer, the address of one, or a name in quotes.",
    help: "use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or cudaGetSymbolAddress, with the variable itself",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    judge_symbol_call(finished, findings) || judge_other_call(finished, findings) || judge_kernel(finished, findings)
}

/// A symbol call is given something other than a symbol.
fn judge_symbol_call(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    if tree.status() != Some(Status::INVALID_SYMBOL) {
        return false;
    }
    let is_symbol = |address| view.process.variable_at(address).is_some_and(|variable| variable.address == address);
    let Some(given) = tree.root().value(Role::Symbol).filter(|given| !is_symbol(*given)) else { return false };
    findings.report(Key::of(&RULE, tree, ()), || match view.process.objects.memory(given) {
        Some(object) => {
            Finding::new(&RULE, tree, format!("on a pointer to {}, not on a device variable", object.class.noun()))
                .created(object)
        }
        None => Finding::new(&RULE, tree, "on something that is not a device variable"),
    });
    true
}

/// A call that takes no symbols is given one.
fn judge_other_call(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let root = tree.root();
    let misused = root.fields().filter(|_| view.process.has_variables()).find_map(|(field, value)| {
        let how = match field.role {
            Role::ResultSlot => "stores its result in",
            Role::Dst(space) if claimed_space(root, Side::Dst, space) != Space::Device => "copies into",
            Role::Src(space) if claimed_space(root, Side::Src, space) != Space::Device => return None,
            Role::Src(_) | Role::Dst(_) | Role::Free(_) => "needs a device address, and is given",
            _ => return None,
        };
        Some((how, view.process.variable_at(value)?))
    });

    let Some((how, variable)) = misused else { return false };
    // The program has lost the pointer to what this call allocated, which is no second mistake.
    let allocated = root.fields().find(|(field, _)| matches!(field.role, Role::Alloc(_)));
    if let Some(lost) = allocated.and_then(|(_, address)| view.process.objects.memory(address)) {
        findings.explain_leak(lost);
    }
    findings.report(Key::of(&RULE, tree, ()), || Finding::new(&RULE, tree, format!("{how} {}", symbol_of(variable))));
    true
}

fn judge_kernel(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::HostPointer { origin, address, .. } = &observation.fact else { return None };
        let variable = finished.view.process.variable_at(*address)?;
        Some(((), move || {
            let statement = subject(origin, finished.view) + format!(" points to {}", symbol_of(variable));
            with_origin(finding(&RULE, observation, statement, "launched here"), origin)
        }))
    })
}

fn symbol_of(variable: &Variable) -> String {
    format!(
        "the host-side symbol of the device variable `{}`, not the variable on the device",
        demangle(&variable.name)
    )
}
