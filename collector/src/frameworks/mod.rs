//! What is known about frameworks and NVIDIA's libraries, with one file for each. The rest of the collector asks the
//! questions below, and names no framework. The names of native libraries are in [`cutrace_wire::libraries`].

mod cupy;
pub mod dynamo;
mod facts;
mod kernel_role;
mod numba;
pub mod nvidia;
pub mod python;
mod pytorch;
mod rmm;
mod tensorflow;
mod triton;
mod xla;

pub use facts::{Facts, Fix, Launch, Step};
pub use kernel_role::{KernelRole, only_moves};

use crate::text::file_name;
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::pool::Pool;
use kernel_role::has_word;

static ALL: &[Facts] = &[
    pytorch::FACTS,
    triton::FACTS,
    cupy::FACTS,
    numba::FACTS,
    xla::FACTS,
    tensorflow::FACTS,
    rmm::FACTS,
    nvidia::FACTS,
    python::FACTS,
];

/// The framework in which the library at `path` has this role.
pub fn of_library(path: &str, role: LibraryRole) -> Option<&'static Facts> {
    let framework = role.framework_of(path)?;
    ALL.iter().find(|facts| facts.libraries == Some(framework))
}

/// The framework whose pool this is. Nothing is known of a pool that belongs to none.
pub fn of_pool(pool: Pool) -> &'static Facts {
    ALL.iter().find(|facts| facts.pool == Some(pool)).unwrap_or(&Facts::NONE)
}

/// One of the lists in [`Facts`], of all frameworks together.
fn all(list: fn(&Facts) -> &'static [&'static str]) -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(list).copied()
}

/// Whether a compiler wrote the file, or it is text that was given to `exec`.
pub fn is_generated_python(path: &str) -> bool {
    ALL.iter().any(|facts| (facts.has_generated)(path))
}

/// Whether the user wrote this Python file.
pub fn is_users_python(path: &str) -> bool {
    !python::is_installed(path) && !is_generated_python(path)
}

pub fn is_header(path: &str) -> bool {
    all(|facts| facts.headers).any(|folder| path.contains(folder))
}

/// Whether the Python file launches kernels that its callers have written.
pub fn is_launcher(path: &str) -> bool {
    all(|facts| facts.launchers).any(|package| python::path_in_packages(path).starts_with(package))
}

/// Whether the Python file launches kernels whose assertions name a Python file.
pub fn is_asserting_launcher(path: &str) -> bool {
    all(|facts| facts.asserting_launchers).any(|folder| path.contains(folder))
}

/// Whether the Python file makes sure that its tensors are at the captured addresses before it replays a graph.
pub fn checks_graph_addresses(path: &str) -> bool {
    all(|facts| facts.graph_checkers).any(|name| name == file_name(path))
}

/// Whether the Python file runs only while a framework compiles or tunes.
pub fn is_compiler(path: &str) -> bool {
    all(|facts| facts.compilers).any(|part| path.contains(part))
}

/// Whether this function of this file runs only while a framework tunes. Newer versions of Python put a method's class
/// before its name.
pub fn is_tuner(path: &str, function: &str) -> bool {
    let mut tuners = ALL.iter().filter_map(|facts| facts.tuner);
    tuners.any(|(file, name)| path.ends_with(file) && function.rsplit('.').next() == Some(name))
}

pub fn is_generated_kernel(mangled: &str) -> bool {
    all(|facts| facts.generated_kernels).any(|start| mangled.starts_with(start))
}

pub fn is_own_kernel(mangled: &str) -> bool {
    ALL.iter().any(|facts| (facts.is_own_kernel)(mangled))
}

/// Whether the kernel's template arguments say less than its operator's name does.
pub fn is_operator_kernel(demangled: &str) -> bool {
    all(|facts| facts.operator_kernels).any(|start| demangled.starts_with(start))
}

/// `None` for a kernel that may compute anything.
pub fn kernel_role(mangled: &str) -> Option<KernelRole> {
    let decides =
        has_word(mangled, "argmax argmin sort topk top_k multinomial sampling") && !has_word(mangled, "nanarg");
    decides.then_some(KernelRole::Decides).or_else(|| ALL.iter().find_map(|facts| (facts.kernel_role)(mangled)))
}

/// Whether the kernel's name, or the type of one of its parameters, shows that it has a generator's state.
pub fn draws_random_numbers(mangled: &str) -> bool {
    // The backward pass of dropout only applies the mask.
    has_word(
        &mangled.replace("dropout_backward", ""),
        "philox curand dropout distribution_ bernoulli randn randint _rand_",
    )
}

/// Whether an operator or a framework's Python function of this name returns memory that nothing has written.
pub fn leaves_unwritten(name: &str) -> bool {
    ["empty", "new_empty", "resize_"].iter().any(|start| name.starts_with(start))
}

pub fn step(function: &str) -> Option<Step<'_>> {
    ALL.iter().find_map(|facts| (facts.step)(function))
}

pub fn is_backward_thread(name: &str) -> bool {
    all(|facts| facts.backward_threads).any(|start| name.starts_with(start))
}

/// If a framework uses the blocks that this function allocates on any stream without a wait: why that does no harm.
pub fn why_unordered(function: &str) -> Option<&'static str> {
    ALL.iter()
        .filter_map(|facts| facts.unordered_state)
        .find_map(|(class, why)| function.contains(class).then_some(why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropout_draws_random_numbers_and_its_backward_pass_does_not() {
        let names = ["triton_poi_fused_native_dropout_1", "triton_per_fused_embedding_native_dropout_backward_2"];
        assert_eq!(names.map(draws_random_numbers), [true, false]);
    }

    #[test]
    fn installed_and_generated_python_is_not_the_users() {
        let moved_cache = format!("/cache/xy/cxy{}.py", "a".repeat(49));
        let others = [
            "/venv/lib/python3.12/site-packages/torch/nn/functional.py",
            "/tmp/torchinductor_ann/xy/cxy.py",
            "/home/ann/.triton/cache/launcher.py",
            "<eval_with_key>.12",
            "<string>",
            &moved_cache,
        ];
        for path in others {
            assert!(!is_users_python(path), "{path}");
        }
        for path in ["train.py", "/home/ann/triton/add.py", "/src/on/conv.py", "<stdin>", "/tmp/ipykernel_7/123.py"] {
            assert!(is_users_python(path), "{path}");
        }
    }

    #[test]
    fn only_an_installed_package_is_a_launcher() {
        assert!(is_launcher("/venv/lib/python3.12/site-packages/triton/runtime/jit.py"));
        assert!(is_launcher("/usr/lib/python3/dist-packages/numba/cuda/dispatcher.py"));
        assert!(!is_launcher("/home/ann/my-packages/cuda/kernels.py"));
    }
}
