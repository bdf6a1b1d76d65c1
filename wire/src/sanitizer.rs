//! Finds the library of NVIDIA's Sanitizer API. The collector looks before the program starts, and the shim loads it.

use crate::search_paths::{folders_in, on_path, toolkits};
use std::env;
use std::path::{Path, PathBuf};

pub const LIBRARY: &str = "libsanitizer-public.so";
/// Holds the library's path. `run` sets it for the program.
pub const VARIABLE: &str = "CUTRACE_SANITIZER_LIBRARY";
/// The version that `cuDriverGetVersion` gives for CUDA 13.0.
pub const CUDA_13: u32 = 13_000;

/// The library's folder in three wheels: `nvidia-cuda-sanitizer-api` from 13.4.92 on, its earlier releases, and the `-cu12` one.
const IN_WHEELS: [&str; 3] = ["nvidia/cu13/compute-sanitizer", "nvidia/cu13/lib", "nvidia/cuda_sanitizer_api/lib"];

/// The folders of packages in the Python environment at `prefix`. Debian's Python has `dist-packages`, and installs
/// under `local`.
fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    let libraries = ["lib", "lib64", "local/lib"].map(|folder| prefix.join(folder));
    let pythons = libraries.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let pythons = pythons.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name))).collect()
}

/// Looks in Python's packages, then in toolkits, and then on `LD_LIBRARY_PATH`. `own_file` is cutrace's program or library,
/// which may be installed in a Python environment.
pub fn find(own_file: Option<&Path>) -> Option<PathBuf> {
    if let Some(named) = env::var_os(VARIABLE) {
        return Path::new(&named).canonicalize().ok().filter(|path| path.is_file());
    }
    let prefix = |file: &Path| file.ancestors().nth(2).map(Path::to_owned);

    // The last is where `pip install --user` puts packages.
    let environments = [
        own_file.and_then(prefix),
        on_path("python3").as_deref().and_then(prefix),
        env::home_dir().map(|home| home.join(".local")),
    ];
    let packages = environments.into_iter().flatten().flat_map(|prefix| package_folders(&prefix));
    let wheels = packages.chain(folders_in("PYTHONPATH").into_iter().filter(|folder| folder.is_absolute()));
    let wheels = wheels.flat_map(|packages| IN_WHEELS.map(|folder| packages.join(folder)));
    let in_toolkits = toolkits().flat_map(|root| ["compute-sanitizer", "lib"].map(|folder| root.join(folder)));
    let mut all = wheels.chain(in_toolkits).chain(folders_in("LD_LIBRARY_PATH"));
    all.find_map(|folder| folder.join(LIBRARY).canonicalize().ok())
}

/// A library of CUDA 13 needs a driver of CUDA 13. For an older driver, this is the `-cu12` wheel's library, if that is
/// installed beside the wheel that has `found`.
pub fn for_driver(found: PathBuf, driver_version: u32) -> PathBuf {
    let [.., older] = IN_WHEELS;
    let packages = found.parent().filter(|folder| IN_WHEELS.iter().any(|wheel| folder.ends_with(wheel)));
    let beside = packages.and_then(|folder| folder.ancestors().nth(3)).map(|it| it.join(older).join(LIBRARY));
    beside.filter(|path| driver_version < CUDA_13 && path.is_file()).unwrap_or(found)
}
