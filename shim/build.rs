//! For Linux, lists every call in the table for the `exports!` macro.

use cutrace_wire::api::APIS;
use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        return;
    }
    let rows: String = APIS.iter().map(|api| format!("{} = {},\n", api.symbol, api.id.0)).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), format!("exports! {{\n{rows}}}")).expect("OUT_DIR is writable");
    // Programs keep the addresses of hooks, and exit handlers point here, so the library must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // NVTX opens it by this name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcutrace.so");
}
