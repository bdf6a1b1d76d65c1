//! The host's stand-ins for `__device__` and `__constant__` variables.
//!
//! They are registered at start-up, also in programs that never go on to use CUDA, so they wait here until there is a
//! collector to tell.

use crate::channel::Channel;
use crate::hook::Call;
use cutrace_wire::api::Effect;
use cutrace_wire::record::{Builder, Part, Tag};
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Waiting {
    record: Box<[u64]>,
    earlier: *mut Waiting,
}

/// A stack without a lock, since a lock could be held across a fork.
static LATEST: AtomicPtr<Waiting> = AtomicPtr::new(ptr::null_mut());

#[cold]
pub fn note(call: Call) -> Option<()> {
    let (mut builder, word) = (Builder::default(), |index| call.frame.word(index));
    if call.binding.plan.effect == Effect::RegisterVariable {
        // Template libraries define thousands of empty tag objects.
        let (file, stand_in, name, size) = (word(0), word(1), word(3), Some(word(5)).filter(|size| *size > 1)?);
        builder.begin_definition(Tag::Variable);
        builder.extend([file, stand_in, size]);
        // SAFETY: the compiler generates this call, with a string literal.
        builder.text(Part::Text, 0, unsafe { CStr::from_ptr((name as *const c_char).as_ref()?) }.to_bytes());
    } else {
        builder.begin_definition(Tag::FileGone);
        builder.push(word(0));
    }
    let entry = Box::into_raw(Box::new(Waiting { record: builder.finish().into(), earlier: ptr::null_mut() }));
    let link = |earlier| {
        // SAFETY: nobody else can see the entry until this has succeeded.
        unsafe { (*entry).earlier = earlier };
        Some(entry)
    };
    LATEST.fetch_update(AcqRel, Acquire, link).ok().map(drop)
}

pub fn announce(channel: &mut Channel) {
    // SAFETY: each entry is a box from `note`, and the swap has made the whole stack ours.
    let take = |entry: *mut Waiting| (!entry.is_null()).then(|| unsafe { Box::from_raw(entry) });
    let entries: Vec<_> =
        std::iter::successors(take(LATEST.swap(ptr::null_mut(), AcqRel)), |entry| take(entry.earlier)).collect();
    entries.iter().rev().for_each(|entry| channel.send(&entry.record));
}
