//! What a launch's kernel and arguments say about the NaNs and infinities that it leaves.

use crate::event::{Catalog, CompiledOperation, KernelId, ThreadId};
use crate::frameworks::{self, KernelRole};
use crate::model::calls::Call;
use crate::model::observations::OriginKind;
use rustc_hash::FxHashMap;

/// The constants as programs write them, without their signs: in 16 bits of both kinds, in 32 and in 64.
const NANS: [(usize, u64); 4] = [(2, 0x7e00), (2, 0x7fc0), (4, 0x7fc0_0000), (8, 0x7ff8 << 48)];
const INFINITIES: [(usize, u64); 4] = [(2, 0x7c00), (2, 0x7f80), (4, 0x7f80_0000), (8, 0x7ff0 << 48)];

#[derive(Clone, Copy, Default)]
pub struct LaunchFacts {
    pub kernel: Option<KernelId>,
    pub role: Option<KernelRole>,
    /// One of the kernel's arguments is a NaN, or an infinity.
    pub is_given_nan: bool,
    pub is_given_infinity: bool,
    pub is_in_backward_pass: bool,
    /// What its NaNs are, if PyTorch has filled them in of its own accord.
    pub own_fill: Option<OriginKind>,
}

impl LaunchFacts {
    pub fn of_operation(operation: &CompiledOperation) -> Self {
        Self {
            role: operation.decides.then_some(KernelRole::Decides),
            is_given_nan: operation.writes_nan,
            is_given_infinity: operation.writes_infinity,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct KernelRoles(FxHashMap<KernelId, Option<KernelRole>>);

impl KernelRoles {
    pub fn facts(&mut self, launch: &Call, thread: ThreadId, catalog: &Catalog) -> LaunchFacts {
        let Some((id, bytes)) = launch.parameters() else { return LaunchFacts::default() };
        let Some(kernel) = catalog.kernel(id) else { return LaunchFacts::default() };
        let arguments = kernel.parameters.iter().filter(|parameter| matches!(parameter.size, 2 | 4 | 8));
        let arguments = arguments.filter_map(|it| bytes.get(it.offset as usize..)?.get(..it.size as usize));
        let magnitudes = arguments.map(|bytes| {
            let bits = bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
            (bytes.len(), bits & !(1 << (8 * bytes.len() - 1)))
        });
        let thread_name = catalog.thread(thread).map(|thread| thread.name.as_str());
        LaunchFacts {
            kernel: Some(id),
            role: *self.0.entry(id).or_insert_with(|| frameworks::kernel_role(&kernel.name)),
            is_in_backward_pass: thread_name.is_some_and(frameworks::is_backward_thread),
            own_fill: None,
            is_given_nan: magnitudes.clone().any(|it| NANS.contains(&it)),
            is_given_infinity: magnitudes.clone().any(|it| INFINITIES.contains(&it)),
        }
    }
}
