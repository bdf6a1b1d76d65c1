//! Builds the shim for the `cutrace` program to carry, so that the program alone is a full install.
//!
//! Stable Cargo cannot depend on another package's `cdylib`, so this runs a second build.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Names a library that is built already, for a packager who links in a way that the second build would not.
const PREBUILT: &str = "CUTRACE_EMBED";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let out = PathBuf::from(variable("OUT_DIR"));
    let library = match env::var(PREBUILT) {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            path.into()
        }
        // OUT_DIR is PROFILE/build/PACKAGE/out. One folder for the profile lets checks, tests and builds share the work.
        Err(_) => build(out.join("../../embedded-shim")),
    };
    std::fs::write(out.join("shim"), std::fs::read(library).expect("the shim was built")).expect("OUT_DIR is writable");
}

fn build(folder: PathBuf) -> PathBuf {
    for path in ["../shim", "../wire", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let (target, profile) = (variable("TARGET"), if variable("PROFILE") == "release" { "release" } else { "quick" });
    let status = Command::new(variable("CARGO"))
        .args(["build", "--profile", profile, "--package", "cutrace-shim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the shim did not build");
    folder.join(target).join(profile).join(if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        "cutrace.dll"
    } else {
        "libcutrace.so"
    })
}
