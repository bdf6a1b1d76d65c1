//! Says when a forked child may have called a static runtime that has no hooks.
//!
//! In a child of a process that has used CUDA, the runtime refuses each call without asking the driver. So nothing of that
//! mistake shows at the driver layer.

use crate::os::modules::Module;
use crate::record::session;
use cutrace_wire::shared::HookFailure;
use memchr::memmem;
use std::ops::Range;
use std::sync::OnceLock;

/// A runtime has the names of its errors, even when it is stripped.
const SIGN_OF_RUNTIME: &[u8] = b"cudaErrorCudartUnloading";

static CONSTANTS: OnceLock<Vec<Range<usize>>> = OnceLock::new();

/// `executable` has no runtime that can be patched. It is searched for another only if a child ever needs the answer.
pub fn suspect(executable: &Module<'_>) {
    if !executable.imports("libcudart.so") {
        let segments = executable.read_only_segments().map(|bytes| bytes.as_ptr_range());
        CONSTANTS.get_or_init(|| segments.map(|bytes| bytes.start as usize..bytes.end as usize).collect());
    }
}

/// A child that has called `exec` does not get here. It takes no lock and allocates nothing.
pub fn at_exit() {
    let has_runtime = |segment: &Range<usize>| {
        // SAFETY: the executable is never unloaded.
        let bytes = unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
        memmem::find(bytes, SIGN_OF_RUNTIME).is_some()
    };
    if let Some(parent) = session::of_parent_with_driver()
        && CONSTANTS.get().is_some_and(|segments| segments.iter().any(has_runtime))
    {
        parent.note_hook_failure(HookFailure::ForkedWithStrippedRuntime);
    }
}
