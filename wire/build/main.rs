//! Compiles `calls/*.calls` into the static table `api::APIS`. `calls/README.md` describes the notation.

mod emit;
mod layout;
mod parse;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Each layer has a file in `calls/`, with its name in lower case.
const LAYERS: [&str; 6] = ["Driver", "Runtime", "Blas", "Sparse", "Nccl", "Profiler"];

fn read(path: &str) -> String {
    println!("cargo::rerun-if-changed={path}");
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// Hashes every source file, so that nobody has to decide which of them the two sides must agree on.
fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) {
    let entries = fs::read_dir(folder).expect("the sources are readable");
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("the sources are readable").path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_folder(&path, hasher);
        } else if path.extension().is_some_and(|extension| extension == "rs" || extension == "calls") {
            fs::read(path).expect("the sources are readable").hash(hasher);
        }
    }
}

fn main() {
    let structs = parse::structs(&read("calls/structs.calls"));
    let mut calls = Vec::new();
    for layer in LAYERS {
        calls.extend(parse::calls(&read(&format!("calls/{}.calls", layer.to_lowercase())), layer));
    }
    calls.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    for pair in calls.windows(2) {
        assert_ne!(pair[0].symbol, pair[1].symbol, "described twice");
    }
    let table = emit::table(&calls, &structs);

    let mut fingerprint = DefaultHasher::new();
    // The table's sources are hashed instead of the table. That also says where each argument is passed, which differs
    // between processors and concerns only the shim.
    for folder in ["build", "calls", "src"] {
        hash_folder(Path::new(folder), &mut fingerprint);
    }
    println!("cargo::rerun-if-changed=src");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("table.rs"), table).expect("OUT_DIR is writable");
    let untraced = Vec::from_iter(parse::untraced(&read("calls/untraced.txt")));
    fs::write(out.join("untraced.rs"), format!("&{untraced:?}")).expect("OUT_DIR is writable");
    fs::write(out.join("fingerprint.rs"), fingerprint.finish().to_string()).expect("OUT_DIR is writable");
}
