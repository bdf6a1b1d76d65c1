use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::Call;
use crate::text::{self, bytes, number};
use cutrace_wire::api::{Effect, Role};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "invalid-launch",
    severity: Severity::Error,
    summary: "A launch is refused because of its grid, its block or the resources that it needs",
    explanation: "\
The kernel did not run. A launch with <<<>>> returns nothing, so the program goes on with stale results unless it asks \
cudaGetLastError. The finding names the limit: an empty grid or block, a dimension or a thread count above what every \
device allows, more threads than the kernel's registers or launch bounds leave room for, more dynamic shared memory than \
the kernel has opted in to, or a cooperative grid that cannot be resident at once.",
    help: "change the launch's shape, and check cudaGetLastError after launches",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

const REFUSALS: [Status; 5] = [
    Status::INVALID_VALUE,
    Status::INVALID_CONFIGURATION,
    Status::OUT_OF_RESOURCES,
    Status::COOPERATIVE_LAUNCH_TOO_LARGE,
    Status::INVALID_CLUSTER_SIZE,
];
/// The same on every device since compute capability 3.0.
const MAX_GRID: [u64; 3] = [(1 << 31) - 1, 65_535, 65_535];
const MAX_BLOCK: [u64; 3] = [1024, 1024, 64];
const MAX_THREADS: u64 = 1024;

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let Some(status) = tree.status().filter(|status| REFUSALS.contains(status)) else { return false };
    if tree.site.api.effect != Effect::Launch || view.catalog.is_from_nvidia(tree.site.stack) {
        return false;
    }
    findings.report(Key::of(&RULE, tree, status), || {
        let call = tree.calls.iter().rfind(|call| call.api.effect == Effect::Launch).unwrap_or(tree.root());
        let kernel =
            call.parameters().and_then(|(id, _)| view.catalog.kernel(id)).filter(|kernel| !kernel.name.is_empty());
        let kernel =
            kernel.map(|kernel| format!("of `{}` ", text::shorten(&text::demangle(&kernel.name)))).unwrap_or_default();
        let finding = match broken_limit(call, status) {
            Some(limit) => Finding::new(&RULE, tree, format!("{kernel}was refused: {limit}")),
            None => Finding::new(&RULE, tree, format!("{kernel}was refused")).with_driver_log(tree),
        };
        finding.variant((status, kernel))
    });
    true
}

fn broken_limit(call: &Call, status: Status) -> Option<String> {
    let sizes = |axis: fn(u8) -> Role| [0, 1, 2].map(|index| call.value(axis(index)).unwrap_or(1));
    let (grid, block) = (sizes(Role::Grid), sizes(Role::Block));
    let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
    let (threads, shared) = (product(block), call.value(Role::SharedBytes).unwrap_or(0));
    let axes = [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)].into_iter().flat_map(|(name, sizes, limits)| {
        ['x', 'y', 'z']
            .into_iter()
            .zip(sizes)
            .zip(limits)
            .map(move |((axis, size), limit)| (format!("{name}Dim.{axis}"), size, limit))
    });
    let dimension =
        axes.filter(|(_, size, limit)| !(1..=*limit).contains(size)).map(|(name, size, limit)| match size {
            0 => format!("{name} is 0"),
            _ => format!("{name} is {}, and the limit is {}", number(size), number(limit)),
        });
    let clusters = call.elements().filter_map(|(field, size)| match field.role {
        Role::Cluster(axis) if !grid[usize::from(axis)].is_multiple_of(size) => Some(format!(
            "a grid dimension of {} is not a multiple of the cluster's, which is {size}",
            number(grid[usize::from(axis)])
        )),
        _ => None,
    });
    dimension.chain(clusters).next().or_else(|| {
        Some(match call.limits() {
            _ if threads > MAX_THREADS => format!("a block has {} threads, and the limit is {}", number(threads), number(MAX_THREADS)),
            Some(limits) if threads > limits.threads => format!(
                "a block has {} threads, and the kernel's launch bounds or its {} registers per thread allow {}",
                number(threads),
                limits.registers,
                number(limits.threads)
            ),
            Some(limits) if shared > limits.dynamic_shared_bytes => format!(
                "it asks for {} of dynamic shared memory, and the kernel's cudaFuncAttributeMaxDynamicSharedMemorySize is {}",
                bytes(shared),
                number(limits.dynamic_shared_bytes)
            ),
            _ if status == Status::COOPERATIVE_LAUNCH_TOO_LARGE => format!("its {} blocks cannot all be resident at once", number(product(grid))),
            _ => return None,
        })
    })
}
