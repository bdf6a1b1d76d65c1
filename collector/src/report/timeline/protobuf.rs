//! Perfetto's own format, which takes less room than JSON and which its viewer opens at several times the size.

use super::entry::{Entry, EntryKind, Track};
use super::messages::{Argument, Counter, Event, Legacy, Name, Names, Packet, Process, Thread, Trace, TrackDescriptor};
use crate::event::Time;
use prost::Message;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

// Values of Perfetto's `TrackEvent.Type`.
const BEGIN: i32 = 1;
const END: i32 = 2;
const INSTANT: i32 = 3;
const COUNTER: i32 = 4;
/// A value of `CounterDescriptor.Unit`.
const BYTES: i32 = 3;
// Bits of `TracePacket.sequence_flags`.
const NAMES_START_AFRESH: u32 = 1;
const NEEDS_NAMES: u32 = 2;
/// Past this many, texts are spelled out each time.
const MAX_TEXTS: usize = 1 << 16;

/// A string is written once into one of these tables, and later packets refer to it by its number there.
#[derive(Clone, Copy)]
enum Table {
    Categories,
    Events,
    Arguments,
    Texts,
}

#[derive(Default)]
pub struct Protobuf {
    /// The numbers of the strings in each `Table`.
    known: [FxHashMap<String, u64>; 4],
    /// The strings that the next packet has to define.
    fresh: Names,
    has_begun: bool,
    counters: FxHashMap<(u32, String), u64>,
}

// Each kind of track has its own quarter of the numbers.
fn process_track(track: Track) -> u64 {
    u64::from(track.pid) << 2
}

fn thread_track(track: Track) -> u64 {
    u64::from(track.tid) << 2 | 1
}

fn span_track(id: u64) -> u64 {
    id << 2 | 2
}

impl Protobuf {
    /// Call this after dropping packets, since they may have defined strings that later ones would refer to.
    pub fn forget_names(&mut self) {
        (self.known, self.has_begun) = Default::default();
    }

    fn name(&mut self, table: Table, text: &str) -> u64 {
        let known = &mut self.known[table as usize];
        known.get(text).copied().unwrap_or_else(|| {
            let id = known.len() as u64 + 1;
            known.insert(text.into(), id);
            let fresh = match table {
                Table::Categories => &mut self.fresh.categories,
                Table::Events => &mut self.fresh.events,
                Table::Arguments => &mut self.fresh.arguments,
                Table::Texts => &mut self.fresh.texts,
            };
            fresh.push(Name { id: Some(id), text: Some(text.into()) });
            id
        })
    }

    fn packet(&mut self, packet: Packet, out: &mut Vec<u8>) {
        let flags =
            if std::mem::replace(&mut self.has_begun, true) { NEEDS_NAMES } else { NAMES_START_AFRESH | NEEDS_NAMES };
        let names = Some(std::mem::take(&mut self.fresh)).filter(|names| *names != Names::default());
        let packet = Some(Packet { sequence: Some(1), flags: Some(flags), names, ..packet });
        Trace { packet }.encode(out).expect("a vector has room");
    }

    fn track(&mut self, uuid: u64, track: TrackDescriptor, out: &mut Vec<u8>) {
        self.packet(Packet { track: Some(TrackDescriptor { uuid: Some(uuid), ..track }), ..Packet::default() }, out);
    }

    fn event(&mut self, track: u64, time: Time, event: Event, out: &mut Vec<u8>) {
        self.packet(
            Packet { timestamp: Some(time), event: Some(Event { track: Some(track), ..event }), ..Packet::default() },
            out,
        );
    }

    fn argument(&mut self, name: &str, value: Value) -> Argument {
        let mut argument = Argument { name: Some(self.name(Table::Arguments, name)), ..Argument::default() };
        let texts = &self.known[Table::Texts as usize];
        match value {
            Value::Number(number) if number.is_u64() => argument.unsigned = number.as_u64(),
            Value::Number(number) => argument.signed = number.as_i64(),
            Value::String(text) if texts.len() < MAX_TEXTS || texts.contains_key(&text) => {
                argument.known_text = Some(self.name(Table::Texts, &text));
            }
            Value::String(text) => argument.text = Some(text),
            other => argument.text = Some(other.to_string()),
        }
        argument
    }

    fn described(&mut self, entry: &Entry<'_, impl Serialize>, kind: Option<i32>) -> Event {
        let Ok(Value::Object(args)) = serde_json::to_value(&entry.args) else { unreachable!("arguments are a map") };
        let arguments = args.into_iter().map(|(name, value)| self.argument(&name, value)).collect();
        Event {
            kind,
            arguments,
            category: Some(self.name(Table::Categories, entry.category)),
            name: Some(self.name(Table::Events, entry.name)),
            ..Event::default()
        }
    }

    pub fn encode(&mut self, entry: &Entry<'_, impl Serialize>, out: &mut Vec<u8>) {
        let Entry { track, time, .. } = *entry;
        let (pid, name) = (Some(track.pid as i32), || Some(entry.name.to_owned()));
        let child = |name| TrackDescriptor { name, parent: Some(process_track(track)), ..TrackDescriptor::default() };
        let (uuid, kind) = match entry.kind {
            EntryKind::Process(_) => {
                return self.track(
                    process_track(track),
                    TrackDescriptor { process: Some(Process { pid, name: name() }), ..TrackDescriptor::default() },
                    out,
                );
            }
            EntryKind::Thread => {
                let thread = Some(Thread { pid, tid: Some(track.tid as i32), name: name() });
                return self.track(thread_track(track), TrackDescriptor { thread, ..TrackDescriptor::default() }, out);
            }
            EntryKind::Counter(bytes) => {
                let new = (self.counters.len() as u64) << 2 | 3;
                let uuid = *self.counters.entry((track.pid, entry.name.into())).or_insert(new);
                if uuid == new {
                    self.track(
                        uuid,
                        TrackDescriptor {
                            counter: Some(Counter { unit: Some(BYTES) }),
                            ..child(Some(format!("{} in bytes", entry.name)))
                        },
                        out,
                    );
                }
                return self.event(
                    uuid,
                    time,
                    Event { kind: Some(COUNTER), value: Some(bytes as i64), ..Event::default() },
                    out,
                );
            }
            EntryKind::ArrowStart(id) | EntryKind::ArrowEnd(id) => {
                // Only this older kind of arrow can start at a slice that has been written already.
                let phase = if let EntryKind::ArrowStart(_) = entry.kind { b's' } else { b'f' };
                let legacy = Some(Legacy { phase: Some(phase.into()), id: Some(id), binds_to_enclosing: Some(true) });
                let event = Event { legacy, ..self.described(entry, None) };
                return self.event(thread_track(track), time, event, out);
            }
            EntryKind::Slice(_) => (thread_track(track), BEGIN),
            EntryKind::Instant => (thread_track(track), INSTANT),
            EntryKind::GlobalInstant => (0, INSTANT),
            EntryKind::Begin(id) => {
                self.track(span_track(id), child(name()), out);
                (span_track(id), BEGIN)
            }
            EntryKind::End(id) => (span_track(id), END),
        };
        let event = self.described(entry, Some(kind));
        self.event(uuid, time, event, out);
        if let EntryKind::Slice(end) = entry.kind {
            self.event(uuid, end.max(time), Event { kind: Some(END), ..Event::default() }, out);
        }
    }
}
