//! Python itself, its test runners, and the packages that need no file of their own.

use super::facts::Facts;
use crate::text::file_name;

pub const FACTS: Facts = Facts { launchers: &["pycuda/"], has_generated: |path| path.contains(TEXT), ..Facts::NONE };

/// The file name of code that was given to `exec` or to `python -c`.
pub const TEXT: &str = "<string>";

/// The functions of pytest and unittest that call a test or a fixture.
const TEST_CALLERS: [&str; 6] = [
    "pytest_pyfunc_call",
    "call_fixture_func",
    "_teardown_yield_fixture",
    "_callTestMethod",
    "_callSetUp",
    "_callTearDown",
];

/// Whether the file came with Python or with a package, and so is not the user's own.
pub fn is_installed(path: &str) -> bool {
    let is_in_library_on_windows = path.contains("/Lib/") && !path.starts_with('/');
    let parts = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen "];
    is_in_library_on_windows || parts.iter().any(|part| path.contains(part))
}

/// Whether the file name is that of an interpreter's executable or library.
pub fn is_interpreter(name: &str) -> bool {
    name.trim_start_matches("lib").starts_with("python")
}

/// What follows `site-packages/` or `dist-packages/`, or nothing for a file that is in neither.
pub fn path_in_packages(path: &str) -> &str {
    path.rsplit_once("site-packages/").or_else(|| path.rsplit_once("dist-packages/")).map_or("", |(_, rest)| rest)
}

pub struct PythonFrame<'a> {
    pub function: &'a str,
    pub file: &'a str,
}

impl PythonFrame<'_> {
    pub fn is_in_test_runner(&self) -> bool {
        self.file.contains("/_pytest/")
    }

    pub fn calls_test(&self) -> bool {
        let name = self.function.rsplit('.').next().unwrap_or_default();
        TEST_CALLERS.contains(&name) && (self.is_in_test_runner() || self.file.contains("/unittest/"))
    }

    pub fn is_in_test_file(&self) -> bool {
        let name = file_name(self.file);
        name.starts_with("test_") || name.ends_with("_test.py") || name == "conftest.py"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_named_lib_is_pythons_own_only_on_windows() {
        assert!(is_installed("C:/Python313/Lib/threading.py"));
        assert!(!is_installed("/home/me/Lib/model.py"));
    }
}
