//! Tells which kernels can hold an assertion, from the function and the file that the driver names.

use super::work::Work;
use crate::event::Catalog;
use crate::frameworks::{is_asserting_launcher, is_generated_kernel};
use crate::text::{demangle, file_name};
use cutrace_wire::message::DeviceAssertion;

#[derive(Debug, PartialEq)]
pub enum AssertionSite {
    /// The parts of a function's name, such as `at`, `native`, `gather`. It may be a kernel or a device function.
    Function(Vec<String>),
    /// A lambda in this function, or the call operator of this class. The kernel has it among its template arguments.
    CallableOf(String),
    /// A lambda or a call operator, with only its file to go by: `scattergather` for `ScatterGatherKernel.cu`.
    CallableIn(String),
    /// A line of Python that a compiler has turned into a kernel.
    Python,
}

impl AssertionSite {
    /// The driver's name for the function is `__PRETTY_FUNCTION__` or `__func__`.
    pub fn of(assertion: &DeviceAssertion) -> Self {
        let DeviceAssertion { function, file, .. } = assertion;
        if file.ends_with(".py") {
            return Self::Python;
        }
        let mut parts = name_parts(function);
        if !function.contains("operator()") && !function.contains("lambda(") {
            return Self::Function(parts);
        }
        parts.retain(|part| !["operator", "lambda"].contains(&part.as_str()));
        match parts.pop() {
            Some(owner) => Self::CallableOf(owner),
            None => {
                let stem = letters(file_name(file).split('.').next().unwrap_or_default());
                Self::CallableIn(stem.trim_end_matches("kernels").trim_end_matches("kernel").into())
            }
        }
    }

    pub fn is_in(&self, work: &Work, catalog: &Catalog) -> bool {
        let mut callers = catalog.addresses(work.site.stack).iter().flat_map(|address| catalog.symbols(*address));
        work.kernel.and_then(|id| catalog.kernel(id)).is_some_and(|kernel| self.is_in_kernel(&kernel.name))
            || *self == Self::Python && callers.any(|caller| caller.file.as_deref().is_some_and(is_asserting_launcher))
    }

    fn is_in_kernel(&self, mangled: &str) -> bool {
        match self {
            Self::Function(parts) => !parts.is_empty() && name_parts(&demangle(mangled)).ends_with(parts),
            Self::CallableOf(owner) => mangled.contains(&format!("{}{owner}", owner.len())),
            // Only a template can be given a lambda.
            Self::CallableIn(stem) => {
                !stem.is_empty() && letters(mangled).contains(stem) && demangle(mangled).contains('<')
            }
            Self::Python => is_generated_kernel(mangled),
        }
    }
}

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The parts of a function's name: `a` and `b` for `void a::b<int>(float) [with T = int]`.
fn name_parts(function: &str) -> Vec<String> {
    let (mut depth, mut name) = (0, String::new());
    for c in function.replace("(anonymous namespace)", "").chars() {
        match c {
            '<' => depth += 1,
            '>' => depth -= 1,
            '(' | '[' if depth == 0 => break,
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    let name = name.trim_end().rsplit([' ', '*', '&']).next().unwrap_or_default();
    name.split("::").filter(|part| !part.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GATHER: &str = "_ZN2at6native24vectorized_gather_kernelILi16ElEEvPcS2_PT0_illllb";
    const INDEX: &str = "_ZN2at6native24index_elementwise_kernelILi128ELi4EZNS0_16gpu_index_kernelEvEUliE_EEvlT1_";
    const ANONYMOUS: &str = "_ZN2at12_GLOBAL__N_16selectEPi";
    const KERNELS: [&str; 6] = [GATHER, INDEX, ANONYMOUS, "gather", "index_rows", "triton_poi_fused_embedding_0"];

    fn kernels(file: &str, function: &str) -> Vec<&'static str> {
        let (file, function) = (file.into(), function.into());
        let assertion = DeviceAssertion { file, line: 1, function, block: [0; 3], thread: [0; 3], text: String::new() };
        KERNELS.into_iter().filter(|name| AssertionSite::of(&assertion).is_in_kernel(name)).collect()
    }

    #[test]
    fn a_kernel_is_known_by_its_plain_and_by_its_pretty_name() {
        assert_eq!(kernels("k.cu", "vectorized_gather_kernel"), [GATHER]);
        assert_eq!(kernels("k.cu", "void at::native::vectorized_gather_kernel(char *, T) [with T = long]"), [GATHER]);
        assert_eq!(kernels("k.cu", "void at::<unnamed>::select(int *)"), [ANONYMOUS]);
        assert_eq!(kernels("k.cu", "void gather(int *)"), ["gather"]);
    }

    #[test]
    fn a_lambda_is_known_by_its_function_or_else_by_its_file() {
        assert_eq!(kernels("k.cu", "auto at::native::gpu_index_kernel()::<lambda(int)>::operator()(int)"), [INDEX]);
        for function in ["operator()", "lambda [](int)->auto::operator()(int)->auto"] {
            assert_eq!(kernels("/pytorch/IndexKernel.cu", function), [INDEX]);
            assert!(kernels("/src/kernel.cu", function).is_empty());
        }
    }

    #[test]
    fn tritons_assertion_is_in_one_of_tritons_kernels() {
        assert_eq!(kernels("/tmp/torchinductor_ann/xy/cxy.py", "unknown"), ["triton_poi_fused_embedding_0"]);
    }

    #[test]
    fn a_device_function_names_no_kernel() {
        for function in ["int Table::gather(int) const", "float &Table::at(int)", "native", ""] {
            assert!(kernels("gather.cu", function).is_empty(), "{function}");
        }
    }
}
