//! Builds the shim for the `cutrace` program to carry, so that the program alone is a full install.
//!
//! Stable Cargo cannot depend on another package's `cdylib`, so this runs a second build.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    for path in ["../shim", "../wire", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
    }
    // OUT_DIR is PROFILE/build/PACKAGE/out. One folder for the profile lets checks, tests and builds share the work.
    let out = PathBuf::from(variable("OUT_DIR"));
    let (folder, target) = (out.join("../../embedded-shim"), variable("TARGET"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "cutrace-shim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the shim did not build");
    std::fs::copy(folder.join(target).join("release/libcutrace.so"), out.join("shim")).expect("the shim was built");
}
