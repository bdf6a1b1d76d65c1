//! Counts the kernels of the launch that a thread is making, and tells the clients what became of them.

use super::client::left_out_mark;
use super::shared_state::{CURRENT, CurrentCall, SharedState};
use cutrace_wire::api::Effect;
use cutrace_wire::kernel_check::LaunchCoverage;
use std::cell::RefCell;

/// Only the two coverages of checked kernels come with marks, of which there are six bits.
const MAX_KINDS: usize = LaunchCoverage::ALL.len() + 2 * 64;

thread_local! {
    /// A coverage, marks, and how many kernels had both. `CurrentCall::kinds` says how many entries are in use.
    static KINDS: RefCell<[(LaunchCoverage, u8, u32); MAX_KINDS]> =
        const { RefCell::new([(LaunchCoverage::Checked, 0, 0); MAX_KINDS]) };
}

pub fn add(coverage: LaunchCoverage, marks: u8) {
    let (used, marks) = (CURRENT.get().kinds, if coverage.is_checked() { marks } else { 0 });
    KINDS.with_borrow_mut(|kinds| match kinds[..used].iter_mut().find(|it| (it.0, it.1) == (coverage, marks)) {
        Some((_, _, count)) => *count += 1,
        None => {
            kinds[used] = (coverage, marks, 1);
            CurrentCall::update(|current| current.kinds += 1);
        }
    });
}

/// The launch has succeeded.
pub fn send(state: &SharedState, effect: Effect) {
    let CurrentCall { kinds, outlook: Some(outlook), .. } = CURRENT.get() else { return };
    CurrentCall::update(|current| current.outlook = None);
    let tell = |(of_kernel, marks, count): (LaunchCoverage, u8, u32)| {
        for (id, client) in state.clients {
            let coverage = if marks & left_out_mark(*id) == 0 { of_kernel } else { LaunchCoverage::NotChosen };
            client.count(coverage, marks, count);
            // What a graph's kernels are given is no longer known, and a launch was expected to be checked.
            if coverage != LaunchCoverage::Checked && (effect == Effect::LaunchGraph || of_kernel != outlook) {
                client.all_given_unseen();
            }
        }
    };
    if kinds == 0 && effect == Effect::Launch {
        tell((if outlook.is_checked() { LaunchCoverage::NotPatched } else { outlook }, 0, 1));
    }
    (0..kinds).for_each(|at| tell(KINDS.with_borrow(|kinds| kinds[at])));
}
