//! Records that wait until some thread has a ring, because they are no reason to start a collector.

use super::channel::Channel;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Waiting {
    record: Box<[u64]>,
    earlier: *mut Waiting,
}

/// A stack without a lock, since a lock could be held across a fork.
#[derive(Default)]
struct Backlog(AtomicPtr<Waiting>);

static BACKLOG: Backlog = Backlog(AtomicPtr::new(ptr::null_mut()));

pub fn add(record: &[u64]) {
    BACKLOG.add(record);
}

pub fn send(channel: &mut Channel) {
    for record in BACKLOG.take() {
        channel.send(&record);
    }
}

impl Backlog {
    fn add(&self, record: &[u64]) {
        let entry = Box::into_raw(Box::new(Waiting { record: record.into(), earlier: ptr::null_mut() }));
        let _ = self.0.fetch_update(AcqRel, Acquire, |earlier| {
            // SAFETY: nobody else can see the entry until this has succeeded.
            unsafe { (*entry).earlier = earlier };
            Some(entry)
        });
    }

    /// All the records, oldest first.
    fn take(&self) -> Vec<Box<[u64]>> {
        let (mut next, mut records) = (self.0.swap(ptr::null_mut(), AcqRel), Vec::new());
        while !next.is_null() {
            // SAFETY: each entry is a box from `add`, and the swap has made the whole stack ours.
            let entry = unsafe { Box::from_raw(next) };
            next = entry.earlier;
            records.push(entry.record);
        }
        records.reverse();
        records
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_s_records_come_out_once_and_in_order_while_others_are_added() {
        let (backlog, mut taken) = (&Backlog::default(), Vec::new());
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || (0..1000).for_each(|number| backlog.add(&[thread, number])));
                taken.extend(backlog.take());
            }
        });
        taken.extend(backlog.take());
        for thread in 0..4 {
            assert!(taken.iter().filter(|record| record[0] == thread).map(|record| record[1]).eq(0..1000));
        }
        assert!(backlog.take().is_empty());
    }
}
