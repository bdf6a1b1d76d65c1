//! Counts the kernels of the launch that a thread is making, and tells the clients what became of them.

use super::client::left_out_mark;
use super::shared_state::{CURRENT, CurrentCall, SharedState};
use cutrace_wire::api::Effect;
use cutrace_wire::kernel_check::LaunchCoverage;
use std::cell::RefCell;
use std::mem::ManuallyDrop;

thread_local! {
    /// A coverage, marks, and how many kernels had both. `CurrentCall::kinds` says how many entries are in use.
    /// It is never freed, so that an exit handler's launches count too.
    static KINDS: RefCell<ManuallyDrop<Vec<(LaunchCoverage, u8, u32)>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub fn add(coverage: LaunchCoverage, marks: u8) {
    let (used, marks) = (CURRENT.get().kinds, if coverage.is_checked() { marks } else { 0 });
    KINDS.with_borrow_mut(|kinds| {
        kinds.truncate(used);
        match kinds.iter_mut().find(|(other, its_marks, _)| (*other, *its_marks) == (coverage, marks)) {
            Some((_, _, count)) => *count += 1,
            None => {
                kinds.push((coverage, marks, 1));
                CurrentCall::update(|current| current.kinds += 1);
            }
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
