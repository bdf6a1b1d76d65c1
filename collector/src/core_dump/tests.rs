//! The dumps are real ones of `tests/programs/faults.cu`, cut down by `scripts/record`.

use super::*;
use proptest::prelude::*;

fn tests_path(relative: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join(relative)
}

fn dump(kind: &str) -> Vec<u8> {
    let folder = if kind == "spin" { "jobs" } else { "faults" };
    std::fs::read(tests_path(&format!("recorded/{folder}/{kind}.nvcudmp"))).unwrap()
}

#[test]
fn each_fault_is_found_in_its_kernel_on_its_marked_line() {
    let source = std::fs::read_to_string(tests_path("programs/faults.cu")).unwrap();
    for kind in ["local", "inlined", "store", "assertion", "spin"] {
        let found = parse(&dump(kind)).unwrap();
        let marked = source.lines().position(|line| line.ends_with(&format!("// {kind}"))).unwrap() as u32 + 1;
        let own = found.source.iter().find(|symbol| symbol.file.as_ref().unwrap().ends_with("faults.cu"));
        assert_eq!(own.unwrap().line, Some(marked), "{found:?}");
        assert_eq!(crate::text::demangle(&found.kernel.unwrap()), format!("faulty_{kind}"));
    }
}

#[test]
fn the_block_and_the_thread_are_those_that_faulted() {
    let found = parse(&dump("inlined")).unwrap();
    assert_eq!((found.block, found.threads), (Some([2, 0, 0]), Some([[37, 0, 0]; 2])));
}

proptest! {
    #[test]
    fn a_damaged_dump_gives_an_answer_or_a_reason(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..200)) {
        let mut bytes = dump("inlined");
        prop_assert_eq!(parse(&bytes[..changes[0].0.index(bytes.len())]), Err("it is cut short or damaged"));
        for (at, byte) in &changes { *at.get_mut(&mut bytes) = *byte; }
        prop_assert!(parse(&bytes).map_or_else(|reason| !reason.is_empty(), |found| found.exception.is_some() || found.threads.is_some()));
    }
}
