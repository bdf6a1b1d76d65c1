//! The system unwinder, and its tables.

use crate::stack::{Rule, Step};
use cutrace_wire::record::MAX_FRAMES;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};
use std::ffi::{c_int, c_void};

/// Our own frames come first.
const MAX_BACKTRACE: usize = MAX_FRAMES + 32;

#[expect(improper_ctypes, reason = "the unwinder only passes the state on")]
unsafe extern "C" {
    fn _Unwind_Find_FDE(address: u64, bases: *mut [usize; 3]) -> *const u32;
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Vec<u64>) -> c_int, state: &mut Vec<u64>) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
}

/// The unwind entry for the code at `address`: a stretch of `.eh_frame` from the common entry that it refers to, and
/// its own offset in that. The bytes last for as long as the code.
fn find_entry(address: u64) -> Option<(&'static [u8], usize)> {
    // SAFETY: an entry starts with its length, and then the distance from that second field back to its common entry.
    unsafe {
        let entry = _Unwind_Find_FDE(address, &mut [0; 3]);
        if entry.is_null() {
            return None;
        }
        let (length, offset) =
            (entry.read_unaligned() as usize, (entry.add(1).read_unaligned() as usize).checked_sub(4)?);
        Some((std::slice::from_raw_parts(entry.cast::<u8>().sub(offset), offset + 4 + length), offset))
    }
}

pub fn step(return_address: u64) -> Step {
    // The return address itself may belong to the next function.
    let address = return_address.wrapping_sub(1);
    find_entry(address)
        .map_or(Step::Last, |(bytes, offset)| from_table(bytes, offset, address).unwrap_or(Step::Unusual))
}

/// The default storage takes more than a small thread's whole stack.
struct OnHeap;

impl UnwindContextStorage<usize> for OnHeap {
    type Rules = Vec<(Register, RegisterRule<usize>)>;
    type Stack = Vec<UnwindTableRow<usize, Self>>;
}

fn from_table(bytes: &[u8], offset: usize, address: u64) -> Option<Step> {
    let section = EhFrame::new(bytes, NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr() as u64);
    let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return None;
    }
    let mut context = UnwindContext::<usize, OnHeap>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    match row.register(X86_64::RA) {
        Some(RegisterRule::Offset(-8)) => {}
        None | Some(RegisterRule::Undefined) => return Some(Step::Last),
        Some(_) => return None,
    }
    let &CfaRule::RegisterAndOffset { register: base @ (X86_64::RSP | X86_64::RBP), offset } = row.cfa() else {
        return None;
    };
    let saved_frame_pointer = match row.register(X86_64::RBP) {
        None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => None,
        Some(RegisterRule::Offset(offset @ ..0)) => Some(offset.try_into().ok()?),
        Some(_) => return None,
    };
    Some(Step::Simple(Rule {
        offset: offset.try_into().ok()?,
        from_frame_pointer: base == X86_64::RBP,
        saved_frame_pointer,
    }))
}

/// This thread's return addresses, innermost first.
pub fn backtrace() -> Vec<u64> {
    extern "C" fn visit(context: *mut c_void, addresses: &mut Vec<u64>) -> c_int {
        // SAFETY: the unwinder passes a valid context.
        addresses.extend(Some(unsafe { _Unwind_GetIP(context) }).filter(|address| *address != 0));
        (addresses.len() == MAX_BACKTRACE).into()
    }
    let mut addresses = Vec::with_capacity(MAX_BACKTRACE);
    // SAFETY: `visit` gets the state that is passed here.
    unsafe { _Unwind_Backtrace(visit, &mut addresses) };
    addresses
}
