//! The folders in which cutrace looks for NVIDIA's libraries and for programs, as the environment names them.
//!
//! An empty path would mean the current directory, which may hold anybody's files. So a variable that is unset or empty
//! names no folder here.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

const TOOLKIT_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
const DEFAULT_TOOLKIT: &str = "/usr/local/cuda";

/// The folders in a variable such as `PATH`.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|it| !it.as_os_str().is_empty()).collect()
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    folders_in("PATH").into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The roots of the CUDA toolkits that may be installed, with those that the user has chosen first.
pub fn toolkits() -> impl Iterator<Item = PathBuf> {
    let of_nvcc = on_path("nvcc").and_then(|nvcc| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    named_toolkits(env::var_os).chain(of_nvcc).chain([DEFAULT_TOOLKIT.into()])
}

fn named_toolkits(value_of: impl Fn(&'static str) -> Option<OsString>) -> impl Iterator<Item = PathBuf> {
    TOOLKIT_VARIABLES.into_iter().filter_map(value_of).filter(|root| !root.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_is_unset_or_empty_does_not_name_the_current_directory() {
        assert_eq!(folders_in("CUTRACE_NO_SUCH_VARIABLE"), [] as [PathBuf; 0]);
        let value_of = |name| Some(if name == "CUDA_PATH" { "/opt/cuda" } else { "" }.into());
        assert_eq!(Vec::from_iter(named_toolkits(value_of)), [PathBuf::from("/opt/cuda")]);
    }
}
