//! The check of imports that `scripts/lint` runs, on small crates of its own.

use crate::lab::{Finished, Lab, finish, tests_path};
use std::fs;

fn check(files: &[(&str, &str)]) -> Finished {
    let lab = Lab::new();
    for (name, text) in files {
        fs::create_dir_all(lab.path(name).parent().unwrap()).unwrap();
        fs::write(lab.path(name), text).unwrap();
    }
    let layers = if lab.path("layers.toml").exists() { "layers.toml" } else { "/dev/null" };
    finish(lab.command("python3").arg(tests_path("tools/check_imports.py")).args(["--layers", layers, "lib.rs"]))
}

fn with_files(one: &str, two: &str, b: &str) -> Finished {
    let folder = "mod one; mod two; pub use one::One;";
    check(&[("lib.rs", "mod a; mod b;"), ("a/mod.rs", folder), ("a/one.rs", one), ("a/two.rs", two), ("b.rs", b)])
}

#[test]
fn a_circle_is_found_between_files_between_folders_and_through_a_parent() {
    for (one, two, b, step) in [
        ("use super::two::{self, Two};", "fn f() { crate::a::one::g() }", "", "crate::a::two uses crate::a::one::g"),
        ("", "use crate::{b::{B as Other}};", "use crate::a::One;", "crate::b uses crate::a::One"),
        ("use super::two::Two;", "use super::One;", "", "crate::a::two uses super::One"),
    ] {
        let found = with_files(one, two, b);
        assert!(found.code == 1 && found.stdout.contains(step), "{found:?}");
    }
}

#[test]
fn comments_strings_and_tests_make_no_circle() {
    let two = "// super::one::One\nconst A: &str = \"crate::b::B\";\n#[cfg(test)]\nmod tests { use crate::b::B; }";
    with_files("use super::two::Two;", two, "use crate::a::One;").assert_success();
}

#[test]
fn a_folder_may_import_only_what_its_layer_allows() {
    let layers = "groups.IO = ['std::fs']\n['.']\na = { uses = ['b'], never = ['IO'] }\nb.uses = []\nc.uses = []";
    let with = |root, a| {
        check(&[("layers.toml", layers), ("lib.rs", root), ("a.rs", a), ("b.rs", ""), ("c.rs", ""), ("d.rs", "")])
    };
    with("mod a; mod b; mod c;", "use crate::b::B; use std::fmt;").assert_success();
    for (root, a, complaint) in [
        ("mod a; mod b; mod c;", "use crate::c::C;", "crate::a uses crate::c::C, which a must never know"),
        ("mod a; mod b; mod c;", "use std::{fmt, fs::File};", "crate::a uses std::fs::File"),
        ("mod a; mod b; mod c; mod d;", "", "d needs an entry"),
    ] {
        let found = with(root, a);
        assert!(found.code == 1 && found.stdout.contains(complaint), "{found:?}");
    }
}
