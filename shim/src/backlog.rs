//! Records that wait for a ring. Making one must not start a collector.

use crate::channel::Channel;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Waiting {
    record: Box<[u64]>,
    earlier: *mut Waiting,
}

/// A stack without a lock, since a lock could be held across a fork.
static LATEST: AtomicPtr<Waiting> = AtomicPtr::new(ptr::null_mut());

pub fn add(record: &[u64]) -> Option<()> {
    let entry = Box::into_raw(Box::new(Waiting { record: record.into(), earlier: ptr::null_mut() }));
    let link = |earlier| {
        // SAFETY: nobody else can see the entry until this has succeeded.
        unsafe { (*entry).earlier = earlier };
        Some(entry)
    };
    LATEST.fetch_update(AcqRel, Acquire, link).ok().map(drop)
}

pub fn send(channel: &mut Channel) {
    // SAFETY: each entry is a box from `add`, and the swap has made the whole stack ours.
    let take = |entry: *mut Waiting| (!entry.is_null()).then(|| unsafe { Box::from_raw(entry) });
    let entries: Vec<_> =
        std::iter::successors(take(LATEST.swap(ptr::null_mut(), AcqRel)), |entry| take(entry.earlier)).collect();
    for entry in entries.iter().rev() {
        channel.send(&entry.record);
    }
}
