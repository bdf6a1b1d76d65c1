//! Finds CUPTI: in the program, beside the libraries of a wheel or a toolkit that it uses, or in an installed toolkit.

use super::modules;
use cutrace_wire::search_paths::toolkits;
use libloading::Library;
use std::path::{Path, PathBuf};

/// From a folder that holds CUDA's libraries, or a toolkit's root, to the folders that may hold CUPTI.
const NEARBY: [&str; 6] = [
    ".",
    "lib64",
    "extras/CUPTI/lib64",
    "../../cuda_cupti/lib",
    "../extras/CUPTI/lib64",
    "../../../extras/CUPTI/lib64",
];

/// `major` is the driver's CUDA version. A CUPTI that is newer than the driver does not work.
pub fn open(major: u32) -> Option<Library> {
    let (loaded, folders) = modules::with_all(|all| {
        let loaded = all.iter().find_map(|module| module.export("cuptiActivityEnable"));
        let cuda = all
            .iter()
            .filter(|module| ["cudaMalloc", "cublasCreate_v2"].iter().any(|name| module.export(name).is_some()));
        let folders =
            cuda.filter(|module| !module.is_ours()).filter_map(|module| module.path().parent().map(Path::to_owned));
        Some((loaded, folders.collect::<Vec<_>>()))
    })?;
    if let Some((library, _)) = loaded.and_then(modules::reopen) {
        return Some(library);
    }
    let roots = folders.into_iter().chain(wheel_folders()).chain(toolkits());
    // With no folder, the loader searches its own.
    let folders: Vec<PathBuf> =
        roots.flat_map(|root| NEARBY.map(|nearby| root.join(nearby))).chain([PathBuf::new()]).collect();
    let names = file_names(major);
    let mut paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    // SAFETY: CUPTI is made to be loaded into a running program.
    let found = paths.find_map(|path| unsafe { Library::new(&path) }.ok());
    super::loader::clear_error();
    found
}

/// What CUPTI is called in this major version of CUDA and the one before, newest first.
fn file_names(major: u32) -> Vec<String> {
    let names_in = |major| match major {
        // Before CUDA 12, the name had the minor version too.
        11 => (0..=8).rev().map(|minor| format!("libcupti.so.11.{minor}")).chain(["libcupti.so.11".into()]).collect(),
        _ => vec![format!("libcupti.so.{major}")],
    };
    (major.saturating_sub(1)..=major).rev().flat_map(names_in).collect()
}

/// Where NVIDIA's wheels go in the Python installation that the program has loaded a package from.
fn wheel_folders() -> Vec<PathBuf> {
    let packages = modules::with_all(|all| {
        all.iter().find_map(|module| {
            let is_packages = |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
            module.path().ancestors().find(is_packages).map(Path::to_owned)
        })
    });
    packages
        .iter()
        .flat_map(|packages| ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|folder| packages.join(folder)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::file_names;

    #[test]
    fn cupti_11_is_looked_for_by_its_minor_version() {
        assert_eq!(file_names(13), ["libcupti.so.13", "libcupti.so.12"]);
        assert_eq!(file_names(12)[..3], ["libcupti.so.12", "libcupti.so.11.8", "libcupti.so.11.7"]);
        assert_eq!(file_names(11)[0], "libcupti.so.11.8");
    }
}
