//! Which tensors another process may have written, once physical memory has been exported.

use crate::model::script::Script;

const SEGMENT: u64 = 0x7000_0000;
const PAGE: u64 = 2 << 20;
/// The physical memory behind the segment's three pages.
const PHYSICAL: [u64; 3] = [0x100, 0x200, 0x300];

fn export(script: &mut Script, handle: u64) {
    script.call("cuMemExportToShareableHandle", &[("handle", handle)]);
}

/// Downloads a fresh tensor that lies over the first two pages.
fn findings(exported: u64, is_exported_first: bool) -> Vec<String> {
    let mut script = Script::new();
    for (handle, pointer) in PHYSICAL.into_iter().zip((SEGMENT..).step_by(PAGE as usize)) {
        script.call("cuMemCreate", &[("handle", handle), ("size", PAGE)]);
        if handle == exported && is_exported_first {
            export(&mut script, handle);
        }
        script.call("cuMemMap", &[("pointer", pointer), ("size", PAGE), ("handle", handle)]);
    }
    if !is_exported_first {
        export(&mut script, exported);
    }
    script
        .tensor(SEGMENT, 2 * PAGE)
        .call("cuMemcpyDtoH_v2", &[("dst", 0x5000), ("src", SEGMENT), ("size", 8)])
        .findings()
}

#[test]
fn an_export_excuses_only_the_tensors_in_that_memory() {
    for is_exported_first in [true, false] {
        assert_eq!(findings(PHYSICAL[0], is_exported_first), [""; 0]);
        assert_eq!(findings(PHYSICAL[1], is_exported_first), [""; 0]);
        assert_eq!(findings(PHYSICAL[2], is_exported_first), ["uninitialized-read"]);
    }
}
