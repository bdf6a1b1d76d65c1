use super::finding::Key;
use super::observed::{self, finding, subject, with_origin};
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::shape::claimed_space;
use crate::model::{Fact, Nest, Scene};
use crate::text::demangle;
use cutrace_wire::api::{Role, Side, Space};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "device-symbol-misuse",
    severity: Severity::Error,
    summary: "The host's stand-in for a __device__ or __constant__ variable is taken for the variable, or the reverse",
    explanation: "\
In host code, the name of a __device__ or __constant__ variable means a stand-in in host memory, which only the symbol \
calls understand. Storing a result in it leaves the device's variable unchanged, and its address is no device address. The \
symbol calls in turn take nothing but a stand-in: not a device pointer, the address of one, or a name in quotes.",
    help: "use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or cudaGetSymbolAddress, with the variable itself",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let variables = &scene.process.activity.variables;
    let root = nest.root();
    if nest.status() == Some(Status::INVALID_SYMBOL)
        && let Some(symbol) = root
            .value(Role::Symbol)
            .filter(|symbol| variables.get(symbol).is_none_or(|variable| variable.address != *symbol))
    {
        return findings.report(Key::of(&RULE, nest, ()), || match scene.process.objects.memory(symbol) {
            Some(object) => {
                Finding::new(&RULE, nest, format!("on a pointer to {}, not on a device variable", object.class.noun()))
                    .created(object)
            }
            None => Finding::new(&RULE, nest, "on something that is not a device variable"),
        });
    }
    let misused = root.fields().filter(|_| !variables.is_empty()).find_map(|(field, value)| {
        let how = match field.role {
            Role::ResultSlot => "stores its result in",
            Role::Dst(space) if claimed_space(root, Side::Dst, space) != Space::Device => "copies into",
            Role::Src(space) if claimed_space(root, Side::Src, space) != Space::Device => return None,
            Role::Src(_) | Role::Dst(_) | Role::Free(_) => "needs a device address, and is given",
            _ => return None,
        };
        Some((how, variables.get(&value)?))
    });
    if let Some((how, variable)) = misused {
        if let Some(lost) = root
            .fields()
            .find(|(field, _)| matches!(field.role, Role::Alloc(_)))
            .and_then(|(_, at)| scene.process.objects.memory(at))
        {
            lost.excuse();
        }
        let predicate = || format!("{how} the host's stand-in for the device variable `{}`", demangle(&variable.name));
        return findings.report(Key::of(&RULE, nest, ()), || Finding::new(&RULE, nest, predicate()));
    }
    observed::report(&RULE, nest, findings, |observation| {
        let Fact::Host { origin, address } = &observation.fact else { return None };
        let variable = variables.get(address)?;
        Some(((), move || {
            let name = demangle(&variable.name);
            let statement =
                format!("{} points to the host's stand-in for the device variable `{name}`", subject(origin, scene));
            with_origin(finding(&RULE, observation, statement, "launched here"), origin)
        }))
    })
}
