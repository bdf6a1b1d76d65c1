//! Names the folder of the target's device code. For Linux, lists the calls in the table for the `exports!` macro,
//! but for the one whose export is written by hand.

use cutrace_wire::api::{APIS, Api};
use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [shim, processor] =
        ["CARGO_MANIFEST_DIR", "CARGO_CFG_TARGET_ARCH"].map(|name| env::var(name).expect("cargo sets it"));
    println!("cargo::rustc-env=DEVICE_CODE={shim}/device/{processor}");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        return;
    }
    let by_hand = Api::find(b"cudaGetDevice").expect("the table has it").id;
    let rows: String =
        APIS.iter().filter(|api| api.id != by_hand).map(|api| format!("{} = {},\n", api.symbol, api.id.0)).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), format!("exports! {{\n{rows}}}")).expect("OUT_DIR is writable");
    fs::write(out.join("current_device_id.rs"), by_hand.0.to_string()).expect("OUT_DIR is writable");
    // Programs keep the addresses of hooks, and exit handlers point here, so the library must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // NVTX opens it by this name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcutrace.so");
}
