//! The ring against a plain queue, and under real threads.

use cutrace_wire::ring::{Overwritten, Positions, Reader, Ring, Writer};
use proptest::prelude::*;
use std::sync::atomic::AtomicU64;

fn memory(words: usize) -> (Positions, Vec<AtomicU64>) {
    (Positions::default(), (0..words).map(|_| AtomicU64::new(0)).collect())
}

proptest! {
    #[test]
    fn behaves_as_a_bounded_queue(steps in prop::collection::vec(prop::option::weighted(0.8, prop::collection::vec(any::<u64>(), 1..20)), 0..200)) {
        let (positions, words) = memory(16);
        let ring = Ring { positions: &positions, words: &words };
        let (mut writer, mut reader, mut queued) = (Writer::default(), Reader::default(), Vec::new());
        for step in steps {
            if let Some(record) = step {
                let fits = queued.len() + record.len() <= 16;
                prop_assert_eq!(writer.try_push(ring, &record[..1], record[1..].iter().copied()), fits);
                if fits {
                    queued.extend(record);
                }
            } else {
                let mut out = Vec::new();
                reader.drain(ring, &mut out).unwrap();
                prop_assert_eq!(out, std::mem::take(&mut queued));
            }
        }
    }
}

#[test]
fn a_reader_on_another_thread_sees_whole_records_in_order() {
    let (positions, words) = memory(256);
    let ring = Ring { positions: &positions, words: &words };
    let (mut reader, mut out) = (Reader::default(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = Writer::default();
            for n in 0..20_000 {
                while !writer.try_push(ring, &[3 * n, 3 * n + 1], [3 * n + 2].into_iter()) {
                    std::thread::yield_now();
                }
            }
        });
        while out.len() < 60_000 {
            reader.drain(ring, &mut out).unwrap();
            assert_eq!(out.len() % 3, 0);
            std::thread::yield_now();
        }
    });
    assert!(out.into_iter().eq(0..60_000));
}

#[test]
fn an_impossible_position_is_refused() {
    let (positions, words) = memory(32);
    assert!(Writer::default().try_push(Ring { positions: &positions, words: &words }, &[0; 17], [].into_iter()));
    let mut out = Vec::new();
    assert_eq!(
        Reader::default().drain(Ring { positions: &positions, words: &words[..16] }, &mut out),
        Err(Overwritten)
    );
    assert!(out.is_empty());
}
