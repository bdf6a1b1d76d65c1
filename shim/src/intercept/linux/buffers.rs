//! Exports the functions that give the system a buffer to read or fill.
//!
//! The system takes no fault on a page that `--verify` has protected, but fails with `EFAULT`. So each export treats such
//! a buffer as touched, and then jumps to the real function.

use crate::arch::exports::{WatchedCall, define_watching_export};
use crate::checks::early_access;
use crate::os;
use crate::os::loader::{hidden_function, hidden_functions};
use crate::os::thread::with_signals_blocked;
use crate::record::shield::shielded;
use std::mem::offset_of;

/// Where a function's buffers are, by the positions of its arguments.
#[derive(Clone, Copy)]
enum Buffers {
    /// The second is the address, and the third the size.
    One,
    /// The first is the address. The size is the product of this one and the next.
    Items(usize),
    /// The second and third are an array of `iovec` and its length.
    Vector,
    /// The second is a `msghdr`.
    Message,
}

macro_rules! exports {
    ($($buffers:expr => $($name:ident),*;)*) => {
        hidden_functions! { $($(fn $name() -> ();)*)* }
        $($(const _: () = {
            // A thread that waits in such a call is often cancelled asynchronously, which unwinds from anywhere.
            extern "C-unwind" fn watch(call: &WatchedCall) -> usize {
                if early_access::is_watching() {
                    shielded(|| touch_all($buffers, call));
                }
                next::address::$name()
            }
            define_watching_export!($name, watch);
        };)*)*
    };
}

exports! {
    Buffers::One => write, pwrite, pwrite64, send, sendto, read, pread, pread64, recv, recvfrom,
        __read_chk, __pread_chk, __pread64_chk, __recv_chk, __recvfrom_chk;
    Buffers::Items(1) => fwrite, fwrite_unlocked, fread, fread_unlocked;
    Buffers::Items(2) => __fread_chk, __fread_unlocked_chk;
    Buffers::Vector => writev, pwritev, pwritev64, pwritev2, pwritev64v2, readv, preadv, preadv64, preadv2, preadv64v2;
    Buffers::Message => sendmsg, recvmsg;
}

pub fn prepare() {
    next::find_all();
}

/// A bad address is left for the system to refuse.
fn word(base: u64, offset: usize) -> Option<u64> {
    let address = base.checked_add(offset as u64).filter(|address| *address != 0 && os::is_readable(*address))?;
    // SAFETY: it is readable.
    Some(unsafe { (address as *const u64).read_unaligned() })
}

#[cold]
fn touch_all(buffers: Buffers, call: &WatchedCall) -> Option<()> {
    let touch = |start: u64, size: u64| {
        let range = start..start.saturating_add(size);
        if early_access::is_protected(&range) {
            with_signals_blocked(|| early_access::touch(range, call.caller()));
        }
    };
    let touch_each = |vector: u64, length: u64| {
        (0..(length as u32).min(libc::UIO_MAXIOV as u32) as usize).try_for_each(|at| {
            let entry = at * size_of::<libc::iovec>();
            touch(word(vector, entry)?, word(vector, entry + offset_of!(libc::iovec, iov_len))?);
            Some(())
        })
    };
    let [first, second, third, ..] = call.arguments;
    match buffers {
        Buffers::One => touch(second, third),
        Buffers::Items(at) => touch(first, call.arguments[at].saturating_mul(call.arguments[at + 1])),
        Buffers::Vector => touch_each(second, third)?,
        Buffers::Message => touch_each(
            word(second, offset_of!(libc::msghdr, msg_iov))?,
            word(second, offset_of!(libc::msghdr, msg_iovlen))?,
        )?,
    }
    Some(())
}
