//! Recognizes the fills with which PyTorch's deterministic mode puts NaNs into new tensors. Those NaNs are *placeholders*
//! for what nothing has written yet, and not data that the program asked for.
//!
//! The model has no function names, since those are looked up later. So the shape of two stacks has to tell.

use crate::event::{Address, Catalog};
use crate::model::observations::Step;

pub fn are_filled_by(fill: &Step, catalog: &Catalog) -> bool {
    let ([tensor], Some(kernels)) = (&fill.tensors[..], catalog.caller(fill.site.stack)) else { return false };
    let [allocation, fill] = [tensor.created_by, fill.site].map(|site| catalog.own_addresses(site.stack));
    is_filled_by_its_allocation(allocation, fill, |it| {
        catalog.module(it.module).is_some_and(|it| it.path == kernels.path)
    })
}

/// Whether the function that allocated a block has also filled it. Both stacks are innermost first.
///
/// That function is in the library that has the kernels, and calls a helper there. An operator such as `full` is
/// further out, since it reaches the allocator through the dispatcher, which is in another library.
fn is_filled_by_its_allocation(
    allocation: &[Address],
    fill: &[Address],
    is_kernels: impl Fn(&Address) -> bool,
) -> bool {
    let mut allocating = allocation.iter().skip_while(|frame| !is_kernels(frame)).take_while(|frame| is_kernels(frame));
    let shared = allocating.find_map(|caller| fill.iter().position(|frame| frame == caller));
    shared.is_some_and(|at| matches!(&fill[..at], [.., helper, function] if is_kernels(helper) && is_kernels(function)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::ModuleId;

    /// Frames from 100 up are in the library with the kernels.
    fn is_placeholder(allocation: &[u64], fill: &[u64]) -> bool {
        let frame = |&offset: &u64| Address { module: Some(ModuleId((offset / 100) as u32)), offset };
        let [allocation, fill] = [allocation, fill].map(|stack| Vec::from_iter(stack.iter().map(frame)));
        is_filled_by_its_allocation(&allocation, &fill, |frame| frame.module == Some(ModuleId(1)))
    }

    #[test]
    fn only_the_allocating_function_fills_in_placeholders() {
        let allocation = [1, 101, 102, 2, 103, 104, 3];
        assert!(is_placeholder(&allocation, &[110, 10, 111, 112, 102, 2, 103, 104, 3]));
        // An operator that has called `empty`, and one whose wrapper has allocated its result.
        assert!(!is_placeholder(&allocation, &[110, 10, 113, 114, 104, 3]));
        assert!(!is_placeholder(&allocation, &[110, 10, 11, 112, 102, 2, 103, 104, 3]));
        assert!(!is_placeholder(&allocation, &[110, 10, 4]));
    }
}
