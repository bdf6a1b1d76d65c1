//! What a check that patches the program's kernels is.

use super::sanitizer::{Instruction, Patch, Sanitizer};
use super::selection::{Kernel, Marks, Selection};
use crate::checks::check::Check;
use crate::checks::checked_call::CheckedCall;
use crate::checks::device::scratch::Scratch;
use crate::checks::messages::send;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::Driver;
use crate::cuda::functions::CallResult;
use cutrace_wire::checks::{self, CheckId};
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::Message;
use std::ffi::CString;
use std::ops::Range;

pub type Clients = Vec<(CheckId, Box<dyn Client>)>;

/// The mark of a kernel that the pattern of `check` leaves out, while another client checks it. These marks come first.
pub fn left_out_mark(check: CheckId) -> u8 {
    1 << checks::ALL[..check as usize].iter().filter(|earlier| earlier.spec().patches_kernels).count()
}

/// Fills in which clients check a new kernel, and how closely.
pub fn assess(clients: &Clients, kernel: &mut Kernel, selection: &Selection) {
    let (chosen, left_out): (Vec<_>, Vec<_>) =
        clients.iter().partition(|(id, _)| selection.matches(*id, kernel.name.to_bytes()));
    kernel.is_asked_for = clients.first().is_some_and(|(first, _)| selection.pattern(*first).is_some());
    kernel.hides_writes = !chosen.is_empty() && left_out.iter().any(|(_, client)| client.follows_pointers());
    kernel.marks = Marks([false, true].map(|has_outside_order| {
        let own = chosen.iter().map(|(_, client)| client.marks(kernel, has_outside_order));
        own.chain(left_out.iter().map(|(id, _)| left_out_mark(*id))).fold(0, |all, marks| all | marks)
    }));
    if chosen.is_empty() {
        kernel.coverage = LaunchCoverage::NotChosen;
    } else if kernel.coverage.is_checked() && chosen.iter().any(|(_, client)| client.misses_copies(kernel)) {
        kernel.coverage = LaunchCoverage::CheckedWithoutBulkCopies;
    }
}

/// The Sanitizer API takes one function for each kind of instruction. So where two clients have one, the later client's
/// patches have a function `LATER_and_EARLIER` that calls both.
pub fn joined(patches: impl Iterator<Item = Patch>) -> Vec<(Instruction, CString)> {
    let mut all = Vec::<(Instruction, CString)>::new();
    for (kind, function) in patches {
        match all.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, earlier)) => {
                *earlier =
                    CString::new([function.to_bytes(), b"_and_", earlier.to_bytes()].concat()).unwrap_or_default();
            }
            None => all.push((kind, function.into())),
        }
    }
    all
}

/// A launch of a kernel or a graph that is about to be made with its patches at work.
pub struct CheckedLaunch<'a> {
    pub call: &'a CheckedCall,
    /// A graph has none.
    pub kernel: Option<&'a Kernel>,
    pub context: u64,
    pub stream: u64,
    /// The collector knows the launch by this number.
    pub number: u64,
    /// The address of the client's part of the launch's data.
    pub part: u64,
    /// The bytes of static and of dynamic shared memory. A graph has no such figures.
    pub shared_bytes: Option<(u64, u64)>,
}

/// A client's hooks for calls, pools and ended contexts run once the Sanitizer API has opened, and not in own work.
pub trait Client: Check {
    /// The client's bytes in each launch's data. Its patches get the address of the whole, so the offset is fixed.
    fn part(&self) -> Range<u64>;

    /// The Sanitizer API has opened.
    fn start(&self, _api: &Sanitizer) {}

    /// Loads the client's patches into `context`, which is the current one. It is called again if a later client was busy.
    fn set_up(&'static self, cuda: &DeviceApi, api: &Sanitizer, context: u64, scratch: &mut Scratch) -> CallResult;

    /// The patches for the module of `kernel`, which is the first of that module to be checked.
    fn patches(&self, kernel: &Kernel) -> Vec<Patch>;

    /// Whether those patches miss some of the kernel's bulk or asynchronous copies.
    fn misses_copies(&self, kernel: &Kernel) -> bool;

    /// Bits that the patches find in the low six of their data's address, since a graph's kernels share the data itself.
    /// A launch has an outside order if its blocks are in clusters, or if a graph's loop may repeat it.
    fn marks(&self, _kernel: &Kernel, _has_outside_order: bool) -> u8 {
        0
    }

    /// Tells the collector what has become of so many kernels of the thread's launch.
    fn count(&self, coverage: LaunchCoverage, _marks: u8, kernels: u32) {
        send(Message::KernelsLaunched(coverage, kernels));
    }

    /// Queues on the launch's stream what fills the client's part.
    fn prepare(&self, cuda: &DeviceApi, launch: &CheckedLaunch, scratch: &mut Scratch) -> CallResult;

    /// `call` is putting a kernel that will be checked into a graph. `number` makes the call known to the collector as a
    /// launch, for a client that has something to report about it already.
    fn add_to_graph(&self, _call: &CheckedCall, _kernel: &Kernel, _number: &dyn Fn() -> u64) {}

    /// Sends what the patches have reported. It follows every call. There is no driver after a fault, or at the end.
    fn collect(&self, driver: Option<&Driver>);

    /// Whether the program is warm: so far past its sample that it checks no launches.
    fn set_warm(&self, _is_warm: bool) {}

    /// Kernels run whose accesses no patch sees, and whose arguments are not looked at. This must take no lock.
    fn all_given_unseen(&self) {}

    /// A kernel in `context` has been given these words, and the patches may not see what it does with them.
    fn given_unseen(&self, _words: &[u64], _context: u64) {}

    /// The driver has allocated memory, perhaps for itself, and holds its locks.
    fn driver_allocated(&self, _range: Range<u64>) {}
}
