//! A segment can be read without those before it.

use super::helpers::{Events, SEGMENT_FOR_EACH_CHUNK, pack, read, recorded_path, unpack, write};
use super::samples;
use crate::analysis::analyze_file;
use crate::event::{Address, Catalog, Detail, Event, Module, ModuleId, StackId, Symbol, ThreadId};
use crate::report::{Policy, Report};
use crate::trace::{RecordCache, Writer};
use cutrace_wire::message::{Activity, Message, Timed};
use std::fs;

const NO_START: &str = "it lacks the start of the run, so objects were not checked";

/// Each call and each timed kernel, with everything that its ids stand for in their place.
fn describe(events: &Events) -> Vec<String> {
    let mut catalog = Catalog::default();
    for (_, event) in events {
        catalog.learn(event);
    }
    let thread = |id: ThreadId| {
        let process = catalog.thread(id).unwrap().process;
        format!(
            "{} {} {:?} {:?}",
            catalog.host,
            catalog.session.start_unix_ns,
            catalog.pid_and_tid(id),
            catalog.rank(process)
        )
    };
    let frame = |address: &Address| (catalog.module(address.module), address.offset, catalog.symbols(*address));
    let detail = |detail: &Detail| match detail {
        Detail::Parameters(id, bytes) => {
            format!("{:?}", (catalog.kernel(*id).unwrap(), catalog.kernel_types(*id), bytes))
        }
        other => format!("{other:?}"),
    };
    let lines = events.iter().filter_map(|(time, event)| match event {
        Event::Enter(call) => {
            let stack: Vec<_> = catalog.addresses(call.stack).iter().map(frame).collect();
            Some(format!("{:?}", (time, thread(call.thread), call.api, &call.inputs, stack)))
        }
        Event::Exit(call) => {
            let details: Vec<_> = call.details.iter().map(detail).collect();
            Some(format!("{:?}", (time, thread(call.thread), call.api, &call.outputs, details)))
        }
        Event::Message(_, Message::Timed(Timed { activity: Activity::Kernel(name), .. })) => {
            Some(catalog.timed_kernel(*name).into())
        }
        _ => None,
    });
    lines.collect()
}

#[test]
fn segments_of_any_size_read_back_exactly_as_written() {
    let events = samples::version_2();
    for chunk_events in 1..=events.len() {
        for segment_bytes in [SEGMENT_FOR_EACH_CHUNK, 500] {
            assert_eq!(read(&write(&events, chunk_events, segment_bytes)), (events.clone(), None));
        }
    }
}

#[test]
fn a_repeat_in_a_later_segment_still_brings_its_definitions() {
    let mut events = samples::version_2();
    events.pop();
    let call = events.iter().find(|(_, event)| matches!(event, Event::Enter(_))).unwrap().clone();
    let (mut file, mut cache) = (Vec::new(), RecordCache::default());
    let mut writer = Writer::with_limits(
        &mut file,
        crate::trace::Limits { segment_bytes: SEGMENT_FOR_EACH_CHUNK, ..Default::default() },
    )
    .unwrap();
    for (time, event) in &events {
        writer.push(*time, event).unwrap();
    }
    for _ in 0..2 {
        writer.push_cached(call.0, &call.1, Some(&mut cache)).unwrap();
        writer.push_cached(call.0, &call.1, Some(&mut cache)).unwrap();
        writer.flush().unwrap();
    }
    let first_call = &describe(&events)[0];
    assert_eq!(describe(&read(&pack(2, &unpack(&file)[1..])).0), [first_call.clone(), first_call.clone()]);
}

#[test]
fn symbols_that_overtake_their_module_are_not_lost() {
    let address = Address { module: Some(ModuleId(0)), offset: 16 };
    let symbols = vec![Symbol { line: Some(7), ..Symbol::default() }];
    let later = [
        Event::Symbols(address, symbols.clone()),
        Event::Module(Module { path: "app".into() }),
        Event::Stack(vec![address]),
    ];
    let events: Events = [const { Event::Interrupt }; 3].into_iter().chain(later).map(|event| (0, event)).collect();
    let mut catalog = Catalog::default();
    for (_, event) in read(&pack(2, &unpack(&write(&events, 3, SEGMENT_FOR_EACH_CHUNK))[1..])).0 {
        catalog.learn(&event);
    }
    assert_eq!(catalog.symbols(catalog.addresses(Some(StackId(0)))[0]), symbols);
}

#[test]
fn the_last_segments_of_a_training_run_hold_the_same_calls_and_raise_no_false_alarm() {
    let (events, _) = read(&fs::read(recorded_path("frameworks/training.cutrace")).unwrap());
    let chunks = unpack(&write(&events, events.len().div_ceil(4), SEGMENT_FOR_EACH_CHUNK));
    let all_calls = describe(&events);
    let stacks = |events: &Events| events.iter().filter(|(_, event)| matches!(event, Event::Stack(_))).count();
    for first in [2, 3] {
        let file = pack(2, &chunks[first..]);
        let (later, incomplete) = read(&file);
        assert_eq!(incomplete.unwrap(), NO_START);
        let calls = describe(&later);
        assert!(calls.len() > 100 && all_calls.ends_with(&calls));
        assert!(stacks(&later) < stacks(&events), "a segment carries only the stacks that it needs");

        let saved = tempfile::NamedTempFile::new().unwrap();
        fs::write(&saved, file).unwrap();
        let report = Report::new(&[analyze_file(saved.path(), Default::default()).unwrap()], &Policy::default());
        assert_eq!((report.summary.errors, report.summary.warnings), (0, 0));
        assert!(report.render().contains(NO_START));
    }
}
