//! Which of the functions in `device/patch.cu` a module gets, and what that leaves unseen.

use crate::checks::instrument::code::Copies;
use crate::checks::instrument::sanitizer::{Instruction, Patch, Sanitizer};
use crate::checks::instrument::selection::Kernel;

/// What this release of the Sanitizer API can show.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// It has all directions of bulk copies from 12.9 on.
    bulk_copies: bool,
    /// From 13.3 on.
    pub tile_loads: bool,
    /// From 13.5 on, it says how much of a `cp.async` is filled with zeroes.
    async_copy_lengths: bool,
}

impl Abilities {
    /// Each name is that of a class which came with the same release.
    pub fn of(api: &Sanitizer) -> Self {
        Self {
            bulk_copies: api.has_class("BulkCopySharedToGlobalGenerator"),
            tile_loads: api.has_class("TmaLoadGenerator"),
            async_copy_lengths: api.is_at_least_13_5(),
        }
    }

    pub fn patches(self, kernel: &Kernel) -> Vec<Patch> {
        let copies = kernel.module.code.as_ref().filter(|_| checks_bulk_copies(kernel)).map(|code| code.all_copies());
        let has = |kind| copies.is_some_and(|copies| copies.has(kind));
        let watches_global = has(Copies::TILE_LOADS);
        // Shared memory shows the results that leave in a copy, and the maps that are made for tiles that no patch sees.
        let watches_shared = has(Copies::TILE_STORES) || watches_global && (has(Copies::BULK) || !self.tile_loads);
        let global = if watches_global { c"cutrace_global_watched" } else { c"cutrace_global" };
        let mut patches = vec![(Instruction::GlobalAccess, global)];
        if checks_async_copies(kernel) {
            let function = if self.async_copy_lengths { c"cutrace_async_copy" } else { c"cutrace_async_copy_start" };
            patches.push((Instruction::AsyncCopy, function));
        }
        if !kernel.is_from_library {
            let [shared, matrices] = match watches_shared {
                true => [c"cutrace_shared_watched", c"cutrace_matrices_watched"],
                false => [c"cutrace_shared", c"cutrace_matrices"],
            };
            patches.extend([
                (Instruction::SharedAccess, shared),
                (Instruction::RemoteSharedAccess, c"cutrace_shared"),
                (Instruction::MatrixAccess, matrices),
            ]);
        }
        if self.bulk_copies && has(Copies::BULK) {
            patches.extend([
                (Instruction::BulkLoad, c"cutrace_bulk_load"),
                (Instruction::BulkStore, c"cutrace_bulk_store"),
                (Instruction::BulkReduction, c"cutrace_bulk_reduction"),
                (Instruction::BulkCopyInShared, c"cutrace_bulk_shared"),
                (Instruction::BulkReductionInShared, c"cutrace_bulk_shared"),
            ]);
        }
        if self.tile_loads && has(Copies::TILE_LOADS) {
            patches.push((Instruction::TileLoad, c"cutrace_tile_load"));
        }
        if has(Copies::TILE_LOADS) && has(Copies::SUMS_OF_ROWS) {
            patches.push((Instruction::WarpGroupProduct, c"cutrace_product"));
        }
        patches
    }

    pub fn misses_copies(self, kernel: &Kernel) -> bool {
        let Some(copies) = kernel.copies else { return kernel.is_from_library || !checks_async_copies(kernel) };
        let misses = |kind, is_able: bool| copies.has(kind) && !(is_able && checks_bulk_copies(kernel));
        !checks_async_copies(kernel)
            || misses(Copies::BULK, self.bulk_copies)
            || misses(Copies::TILE_LOADS, self.tile_loads)
            || copies.has(Copies::TILE_STORES.or(Copies::GATHERED_LOADS))
    }
}

/// Moving tiles is nearly all that a library's matrix product does. The collector checks the extents of cuBLAS's operands
/// anyway, and its reads draw only notes.
fn checks_async_copies(kernel: &Kernel) -> bool {
    kernel.is_asked_for || !kernel.is_from_cublas
}

/// One thread checks all of such a copy, which is too slow for the libraries' products and convolutions.
pub fn checks_bulk_copies(kernel: &Kernel) -> bool {
    kernel.is_asked_for || !kernel.is_from_library
}
