//! PyTorch, with Inductor and the rest of `torch.compile`.

use super::facts::{Facts, Fix, Step};
use super::kernel_role::{self, KernelRole, has_word};
use cutrace_wire::libraries::{Framework, LibraryRole};
use cutrace_wire::pool::Pool;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::PyTorch),
    pool: Some(Pool::PyTorch),
    tracks_gradients: true,
    fixes: &[
        (Fix::Wait, "call `later.wait_stream(earlier)` on the two streams before the later work"),
        (Fix::KeepForStream, "call `tensor.record_stream(stream)` with the other stream before the tensor is dropped"),
        (
            Fix::KeepForGraph,
            "keep every tensor that a graph uses for as long as the graph is replayed, and change it in place with `copy_`",
        ),
        (Fix::KeepForCall, "keep a reference to the tensor for as long as its `data_ptr()` is in use"),
        (
            Fix::WaitOnHost,
            "call `torch.cuda.current_stream().synchronize()` before using the tensor, or leave out `non_blocking=True`",
        ),
        (
            Fix::Defragment,
            "set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate long-lived tensors before short-lived ones",
        ),
        (
            Fix::KeepOnDevice,
            "keep the value in a tensor, as with `total += loss.detach()` or `torch.where`, and call `.item()` or `.cpu()` only now and then",
        ),
        (
            Fix::Pin,
            "make the host's tensor with `pin_memory=True`, as a `DataLoader` can, and copy it with `non_blocking=True`",
        ),
        (Fix::KeepCache, "do not call `torch.cuda.empty_cache()` in a loop, and leave room for PyTorch's cache"),
        (
            Fix::LaunchLess,
            "use `torch.compile`, a `torch.cuda.graph`, the `fused` or `foreach` form of an operation, or a larger batch",
        ),
        (
            Fix::WorkAhead,
            "speed up the host's work between these two calls, or do it meanwhile: for batches, give the `DataLoader` more `num_workers`",
        ),
    ],
    headers: &["/include/ATen/", "/include/c10/", "/include/torch/"],
    launchers: &["torch/_inductor/"],
    has_generated: |path| path.contains("/torchinductor_") || path.contains("<eval_with_key>") || is_in_cache(path),
    generated_kernels: &["triton_"],
    compilers: &[
        "/_dynamo/convert_frame.py",
        "/_inductor/fx_passes/",
        "/_inductor/graph.py",
        "/_inductor/runtime/benchmarking.py",
    ],
    asserting_launchers: &["/_inductor/runtime/"],
    // PyTorch's other libraries launch only what Triton has compiled.
    is_own_launch: |launch| LibraryRole::OwnKernels.fits(launch.caller),
    is_own_kernel: |name| name.starts_with(cutrace_wire::tensor_layouts::PYTORCH_KERNEL),
    operator_kernels: &["at::native::"],
    kernel_role,
    step,
    backward_threads: &["pt_autograd"],
    graph_checkers: &["cudagraph_trees.py"],
    // A generator's seed and offset are filled on whichever stream captures or replays a graph.
    unordered_state: Some((
        "CUDAGeneratorState",
        "PyTorch keeps this tensor for the random numbers in graphs, and sets it again before each replay",
    )),
    ..Facts::NONE
};

/// Inductor's cache can be moved anywhere. Its files are named by a hash: `xy/cxy...py`.
fn is_in_cache(path: &str) -> bool {
    const NAME_LENGTH: usize = 52;
    let mut parts = path.strip_suffix(".py").unwrap_or_default().rsplit('/');
    let (Some(name), Some(folder)) = (parts.next(), parts.next()) else { return false };
    name.len() == NAME_LENGTH && name.starts_with('c') && name.get(1..3) == Some(folder)
}

fn kernel_role(name: &str) -> Option<KernelRole> {
    // Inductor names a kernel after the operators in it.
    if let Some((_, operators)) = name.strip_prefix("triton_").and_then(|name| name.split_once("_fused_")) {
        let computes =
            has_word(operators, "add sub mul div pow exp log sqrt sum mean norm softmax recip cos sin tan mm");
        let role = if computes { KernelRole::Masks } else { KernelRole::Fills };
        return has_word(operators, "fill full scalar_tensor where").then_some(role);
    }
    let name = Some(name).filter(|name| name.contains("2at6native"))?;
    let is_contiguous = has_word(name, "vectorized_elementwise_kernel unrolled_elementwise_kernel");
    let checks = name.contains("amp_foreach_non_finite_check").then_some(KernelRole::ChecksOverflow);
    checks.or_else(|| kernel_role::of_operator(name)).or(is_contiguous.then_some(KernelRole::Pointwise))
}

fn step(function: &str) -> Option<Step<'_>> {
    if function.starts_with("torch::autograd::Engine::evaluate_function") {
        return Some(Step::BackwardPass);
    }
    operator(function).map(|name| Step::Operator("aten", name)).or(backward_node(function).map(Step::BackwardNode))
}

/// C++ joins an operator and its overload with `_`: `add.Tensor` is `at::_ops::add_Tensor`. Most overloads start with a
/// capital letter or are one of these.
const COMMON_OVERLOADS: [&str; 5] = ["_out", "_grad_input", "_dimname", "_int", "_vec"];
/// The entries of PyTorch 2.11's `native_functions.yaml` in which neither a capital letter nor `COMMON_OVERLOADS` shows
/// where the overload begins.
const OTHER_OVERLOADS: &str = include_str!("pytorch_overloads.txt");

fn operator(function: &str) -> Option<&str> {
    let (joined, method) = function.strip_prefix("at::_ops::")?.split_once("::")?;
    // The frame of `call` is missing when the compiler has turned its last call into a jump.
    (method.starts_with("call") || method.starts_with("redispatch")).then(|| without_overload(joined))
}

fn without_overload(joined: &str) -> &str {
    for entry in OTHER_OVERLOADS.split_whitespace().filter(|entry| entry.len() == joined.len()) {
        if entry.replace('.', "_") == joined {
            return &joined[..entry.find('.').unwrap_or(entry.len())];
        }
    }
    let is_before_capital = |at: &usize| joined[at + 1..].starts_with(|c: char| c.is_ascii_uppercase());
    match joined.match_indices('_').map(|(at, _)| at).find(is_before_capital) {
        Some(at) => &joined[..at],
        None => COMMON_OVERLOADS.iter().find_map(|overload| joined.strip_suffix(overload)).unwrap_or(joined),
    }
}

fn backward_node(function: &str) -> Option<&str> {
    let name = function.strip_prefix("torch::autograd::")?;
    let (node, _) = name.strip_prefix("generated::").unwrap_or(name).split_once("::apply")?;
    let is_node = node.contains("Backward") || node == "AccumulateGrad";
    (is_node && node.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some(node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_loses_its_overload_and_keeps_its_underscores() {
        let names = [
            ("add_Tensor", "add"),
            ("add__Tensor", "add_"),
            ("_to_copy", "_to_copy"),
            ("copy_", "copy_"),
            ("__and___Tensor", "__and__"),
            ("linalg_eig_out", "linalg_eig"),
            ("sum_dim_IntList", "sum"),
            ("to_dtype_layout", "to"),
            ("empty_memory_format", "empty"),
            ("empty_strided", "empty_strided"),
            ("max_dim", "max"),
            ("sparse_dim", "sparse_dim"),
            ("numpy_T", "numpy_T"),
        ];
        for (joined, name) in names {
            assert_eq!(operator(&format!("at::_ops::{joined}::call")), Some(name));
        }
        assert_eq!(operator("at::native::add"), None);
    }
}
