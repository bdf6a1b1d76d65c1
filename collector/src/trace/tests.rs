use super::*;
use crate::analysis::Analysis;
use crate::event::{Detail, Time};
use crate::model::script::Script;
use cutrace_wire::api::{APIS, Api};
use proptest::prelude::*;
use std::ops::ControlFlow;

fn events() -> Vec<(Time, Event)> {
    let mut script = Script::new();
    script.allocate(0x1000, 100).free(0x1000).enter("cuMemcpyBatchAsync_v2", &[("count", 1)]);
    script.exit(1, &[], vec![Detail::List(1, vec![0x1000]), Detail::Log("why".into())]);
    script.events.extend_from_within(4..);
    script.events.push(Event::End);
    (0..).map(|at: u64| at * 1000 + at % 3 * 1500).zip(script.events).collect()
}

/// With five events to a chunk.
fn written(events: &[(Time, Event)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    for chunk in events.chunks(5) {
        for (time, event) in chunk {
            writer.push(*time, event).unwrap();
        }
        writer.flush().unwrap();
    }
    bytes
}

type Events = Vec<(Time, Event)>;

fn read(bytes: &[u8]) -> Option<(Events, Option<String>)> {
    let mut events = Vec::new();
    let incomplete = Reader::new(bytes).ok()?.for_each(|time, event| {
        events.push((time, event.clone()));
        ControlFlow::Continue(())
    });
    Some((events, incomplete))
}

#[test]
fn events_read_back_as_written() {
    assert_eq!(read(&written(&events())), Some((events(), None)));
}

#[test]
fn a_file_that_is_cut_or_damaged_at_any_byte_gives_its_whole_chunks_and_says_so() {
    let (events, bytes) = (events(), written(&events()));
    for at in 12..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x55;
        for (found, incomplete) in [read(&bytes[..at]).unwrap(), read(&damaged).unwrap()] {
            assert!(events.starts_with(&found));
            assert_eq!(incomplete.is_none(), found == events);
        }
    }
    assert_eq!(read(&bytes[..bytes.len() - 1]).unwrap().0.len(), (events.len() - 1) / 5 * 5);
}

#[test]
fn a_call_from_an_older_table_is_read_by_the_names_of_its_fields() {
    let api = Api::find(b"cuMemsetD8_v2").unwrap();
    let older = Signature { id: 0, inputs: ["size", "retired", "dst"].map(Into::into).into(), ..Signature::of(api) };
    let mut script = Script::new();
    let Some(Event::Enter(mut enter)) = script.enter("cuInit", &[]).events.pop() else { unreachable!() };
    enter.inputs = [100, 7, 0x1000][..].into();
    let mut event = Event::Enter(enter);
    older.translate(api, &mut event);
    assert!(matches!(event, Event::Enter(enter) if enter.api == api.id && enter.inputs[..] == [0x1000, 0, 100]));
}

proptest! {
    /// Files are not trusted, so the model has to survive calls that no driver would allow.
    #[test]
    fn any_calls_with_any_values_are_counted_without_a_panic(calls in prop::collection::vec(
        (0..APIS.len(), prop::collection::vec(prop::sample::select(vec![0, 1, 2, 4, 64, 4096, u64::MAX - 1, u64::MAX]), 64), 0..8u32),
        0..300,
    )) {
        let mut script = Script::new();
        for (at, values, status) in &calls {
            let fields = APIS[*at].fields.iter().zip(values);
            let fields: Vec<_> = fields.map(|(field, value)| (field.name, *value)).collect();
            let details = vec![Detail::List(0, values[..8].to_vec())];
            script.enter(APIS[*at].symbol, &fields).exit(status.saturating_sub(6), &fields, details);
        }
        let mut analysis = Analysis::new(Default::default());
        for event in &script.events { analysis.apply(0, event); }
        prop_assert_eq!(analysis.finish().totals.calls, calls.len() as u64 + 1);
    }
}
