//! Recognizes the fills of NaNs that PyTorch makes of its own accord. Those of any other fill are the program's data.
//!
//! The model has no function names, since those are looked up later. So it compares the fill's stack with that of the
//! tensor's allocation. Operators that fill in the program's value, such as `full`, serve all devices, and so are not in the
//! library that has the kernels.

use super::kernel::LaunchFacts;
use crate::event::{Address, Catalog};
use crate::frameworks::KernelRole;
use crate::model::observations::{OriginKind, Step};

/// Two stacks have joined where so many frames in a row agree.
const SHARED_FRAMES: usize = 2;

/// What kind of origin the launch is, if it is such a fill.
pub fn origin_kind(launch: &Step, facts: LaunchFacts, catalog: &Catalog) -> Option<OriginKind> {
    let ([tensor], Some(KernelRole::Fills)) = (&launch.tensors[..], facts.role) else { return None };
    // The constant of a complex fill is not recognized as a NaN.
    let is_complex = tensor.element.is_some_and(|element| element.part() != element);
    if !facts.is_given_nan && !is_complex {
        return None;
    }
    let kernels = &catalog.caller(launch.site.stack)?.path;
    let [allocation, fill] = [tensor.created_by, launch.site].map(|site| catalog.own_addresses(site.stack));
    of_stacks(allocation, fill, |frame| catalog.module(frame.module).is_some_and(|it| it.path == *kernels))
}

/// Both stacks are innermost first. `has_kernels` tells whether a frame is in the library that has the kernels.
fn of_stacks(allocation: &[Address], fill: &[Address], has_kernels: impl Fn(&Address) -> bool) -> Option<OriginKind> {
    let (in_allocation, in_fill) = (allocation.windows(SHARED_FRAMES).enumerate())
        .find_map(|(at, frames)| Some((at, fill.windows(SHARED_FRAMES).position(|it| it == frames)?)))?;
    // This function has asked for both the allocation and the fill.
    let [.., callee, function, caller] = &fill[..=in_fill] else { return None };
    // An operator reaches the allocator through another library, which has the dispatcher and the rules for shapes.
    let is_allocating = allocation[..=in_allocation].iter().skip_while(|it| !has_kernels(it)).all(&has_kernels);
    if is_allocating && [callee, function, caller].into_iter().all(&has_kernels) {
        Some(OriginKind::Placeholders)
    } else {
        // The function, or one just outside it, is an operator's version for CUDA.
        fill[in_fill - 1..in_fill + SHARED_FRAMES].iter().any(has_kernels).then_some(OriginKind::UndefinedResult)
    }
}

#[cfg(test)]
mod tests {
    use super::OriginKind::{Placeholders, UndefinedResult};
    use super::*;
    use crate::event::ModuleId;

    /// Frames from 100 up are in the library that has the kernels.
    fn own_fill(fill: &[u64]) -> Option<OriginKind> {
        let frame = |&offset: &u64| Address { module: Some(ModuleId((offset / 100) as u32)), offset };
        let allocation = [1, 101, 102, 2, 3, 103, 4, 5, 6, 7];
        let [allocation, fill] = [&allocation, fill].map(|stack| Vec::from_iter(stack.iter().map(frame)));
        of_stacks(&allocation, &fill, |frame| frame.module == Some(ModuleId(1)))
    }

    #[test]
    fn a_fill_is_told_by_the_function_that_has_also_allocated() {
        assert_eq!(own_fill(&[110, 10, 111, 112, 102, 2, 3, 103, 4, 5, 6, 7]), Some(Placeholders));
        assert_eq!(own_fill(&[110, 10, 111, 112, 103, 4, 5, 6, 7]), Some(UndefinedResult));
        assert_eq!(own_fill(&[110, 10, 11, 103, 4, 5, 6, 7]), Some(UndefinedResult));
        assert_eq!(own_fill(&[110, 10, 11, 113, 4, 5, 6, 7]), Some(UndefinedResult));
        assert_eq!(own_fill(&[110, 10, 11, 3, 103, 4, 5, 6, 7]), Some(UndefinedResult));
        assert_eq!(own_fill(&[110, 10, 12, 6, 7]), None);
        assert_eq!(own_fill(&[110, 10, 13, 14]), None);
    }
}
