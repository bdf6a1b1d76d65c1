//! Decodes one thread's records.

use super::definitions::Definitions;
use super::device_code::DeviceCode;
use super::driver_log::lines_about;
use super::sender::{EventSender, RawCall};
use super::thunks::Thunks;
use crate::event::{
    Address, Detail, Details, Enter, Event, Exit, Kernel, KernelId, Limits, ModuleId, Parameter, PoolEvent, ProcessId,
    StackId, Symbol, ThreadId, Time, Variable,
};
use crate::os::Shared;
use cutrace_wire::api::Api;
use cutrace_wire::message::Message;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::record::{
    Header, MAX_FRAMES, MAX_LOCAL_ID, PYTHON_FRAME, Part, PartView, Tag, read_message, take_part,
};
use cutrace_wire::shared::Control;
use cutrace_wire::status::Status;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A pool's events are timed this coarsely, since the low bits of times are most of a trace.
const POOL_TIME_STEP: Time = 256;

/// The ring holds something that the shim cannot have written.
pub struct InvalidRecord;

pub struct Decoder {
    /// What has been drained from the ring. The words before `next` have been decoded.
    words: Vec<u64>,
    next: usize,
    state: ThreadState,
}

#[derive(Clone, Copy)]
struct Record<'a> {
    header: Header,
    /// The header as it was in the ring.
    packed: u64,
    /// The words after the header and the stamp.
    body: &'a [u64],
}

/// What a thread's earlier records have said, which its later ones refer to.
struct ThreadState {
    thread: ThreadId,
    process: ProcessId,
    control: Arc<Shared<Control>>,
    /// The latest progress mark when this thread last heard of a fault.
    faulted_at: u32,
    /// When the session began, on the monotonic clock.
    start: u64,
    latest_stack: Option<StackId>,
    /// How many stacks and kernels the thread has defined.
    definitions: u64,
    /// The time of the thread's latest event. Most records other than calls are given this time too.
    previous: Time,
    /// What the thread's own numbers and addresses stand for. A module comes with its load bias.
    modules: RangeMap<u64, (ModuleId, u64)>,
    stacks: FxHashMap<u64, StackId>,
    kernels: FxHashMap<u64, KernelId>,
    python_frames: FxHashMap<u64, (Address, Symbol)>,
    thunks: Thunks,
    device_code: DeviceCode,
}

fn text(part: &PartView<'_>) -> String {
    String::from_utf8_lossy(part.bytes).into()
}

fn next_part<'a>(words: &mut &'a [u64]) -> Result<PartView<'a>, InvalidRecord> {
    take_part(words).ok_or(InvalidRecord)
}

fn local_id(words: &[u64]) -> Option<(u64, &[u64])> {
    words.split_first().map(|(id, rest)| (*id, rest)).filter(|(id, _)| (1..=MAX_LOCAL_ID.into()).contains(id))
}

impl Decoder {
    pub fn new(thread: ThreadId, process: ProcessId, control: Arc<Shared<Control>>, start: u64) -> Self {
        let state = ThreadState {
            thread,
            process,
            control,
            faulted_at: 0,
            start,
            latest_stack: None,
            definitions: 0,
            previous: 0,
            modules: RangeMap::new(),
            stacks: FxHashMap::default(),
            kernels: FxHashMap::default(),
            python_frames: FxHashMap::default(),
            thunks: Thunks::default(),
            device_code: DeviceCode::default(),
        };
        Self { words: Vec::new(), next: 0, state }
    }

    pub fn thread(&self) -> ThreadId {
        self.state.thread
    }

    /// Drops the words that have been decoded, and returns the buffer to append new ones to.
    pub fn buffer(&mut self) -> &mut Vec<u64> {
        self.words.drain(..std::mem::take(&mut self.next));
        &mut self.words
    }

    pub fn is_empty(&self) -> bool {
        self.next == self.words.len()
    }

    /// Drops everything drained so far. The next drain starts at a record again.
    pub fn discard(&mut self) {
        self.next = self.words.len();
    }

    /// The stamp of the next record.
    pub fn stamp(&self) -> Option<u64> {
        (!self.is_empty()).then(|| self.words.get(self.next + 1).copied().unwrap_or(0))
    }

    /// Passes on the next record.
    pub fn decode(
        &mut self,
        time: Time,
        definitions: &mut Definitions,
        sender: &mut EventSender,
    ) -> Result<(), InvalidRecord> {
        let packed = self.words[self.next];
        let header = Header::unpack(packed).ok_or(InvalidRecord)?;
        let body = self.words.get(self.next + 2..self.next + header.words as usize).ok_or(InvalidRecord)?;
        self.next += header.words as usize;
        self.state.decode(Record { header, packed, body }, time, definitions, sender)
    }
}

impl ThreadState {
    #[inline(always)]
    fn decode(
        &mut self,
        record: Record<'_>,
        time: Time,
        definitions: &mut Definitions,
        sender: &mut EventSender,
    ) -> Result<(), InvalidRecord> {
        let Record { header, body, .. } = record;
        self.definitions += u64::from(matches!(header.tag, Tag::Stack | Tag::Kernel));
        match header.tag {
            Tag::Enter | Tag::Exit => self.decode_call(record, time, sender)?,
            Tag::Pool => self.decode_pool_change(record, time, sender)?,
            Tag::Module => {
                let (&[start, end, bias], mut rest) =
                    body.split_first_chunk().filter(|([start, end, _], _)| start < end).ok_or(InvalidRecord)?;
                let id = definitions.module(next_part(&mut rest)?.bytes, self.previous, sender);
                self.modules.insert(start..end, (id, bias));
            }
            Tag::Stack => self.define_stack(body, definitions, sender)?,
            Tag::Variable => {
                let (&[file, address, size], mut rest) = body.split_first_chunk().ok_or(InvalidRecord)?;
                let variable = Variable { file, address, size, name: text(&next_part(&mut rest)?) };
                sender.push(self.previous, Event::Variable(self.process, variable));
            }
            Tag::Message => {
                let mut message: Message = read_message(body).ok_or(InvalidRecord)?;
                message.rebase(self.start);
                // The driver's own thread has made no call to take a time from, and a test begins between calls.
                if let Message::DeviceAssertion(_) | Message::TestPhase(_) = message {
                    self.previous = time.max(self.previous);
                }
                self.device_code.add_source(&mut message);
                sender.push(self.previous, Event::Message(self.thread, message));
            }
            Tag::DeviceCode => {
                let (id, mut rest) = body.split_first().ok_or(InvalidRecord)?;
                self.device_code.append(*id, next_part(&mut rest)?.bytes);
            }
            Tag::EarlyAccess => {
                let [stack, copy] = body.first_chunk().ok_or(InvalidRecord)?;
                let (thread, stack) = (self.thread, self.stacks.get(stack).copied());
                self.previous = time.max(self.previous);
                sender.push(self.previous, Event::EarlyAccess { thread, stack, copy: *copy });
            }
            Tag::PythonFrame => self.define_python_frame(body, definitions, sender)?,
            Tag::ArrayScan => {
                let ([stack, kernel], scan) = body.split_first_chunk().ok_or(InvalidRecord)?;
                let (stack, kernel) = (self.stacks.get(stack).copied(), self.kernels.get(kernel).copied());
                let scan = read_message(scan).ok_or(InvalidRecord)?;
                sender.push(self.previous, Event::ArrayScan { thread: self.thread, stack, kernel, scan });
            }
            Tag::Text => {
                let (&[id, offset], mut rest) = body.split_first_chunk().ok_or(InvalidRecord)?;
                self.thunks.add_text(id, offset, next_part(&mut rest)?.bytes);
            }
            Tag::Operation => {
                let (id, texts) = local_id(body).ok_or(InvalidRecord)?;
                self.python_frames.remove(&(PYTHON_FRAME | id));
                self.thunks.define(PYTHON_FRAME | id, *texts.first_chunk().ok_or(InvalidRecord)?);
            }
            Tag::CellLine => {
                let (line, mut rest) = body.split_first().ok_or(InvalidRecord)?;
                let (file, text) = (text(&next_part(&mut rest)?), text(&next_part(&mut rest)?));
                definitions.cells.add_line(
                    (crate::os::portable_path(&file), *line as u32),
                    &text,
                    self.previous,
                    sender,
                );
            }
            Tag::FileGone => {
                sender.push(self.previous, Event::FileGone(self.process, *body.first().ok_or(InvalidRecord)?))
            }
            Tag::Kernel => {
                let (id, mut rest) = local_id(body).ok_or(InvalidRecord)?;
                let (name, layout) = (text(&next_part(&mut rest)?), next_part(&mut rest)?.words);
                let parameters =
                    layout.iter().map(|word| Parameter { offset: *word as u32, size: (word >> 32) as u32 });
                let kernel = Kernel { name, parameters: parameters.collect() };
                self.kernels.insert(id, definitions.kernel(kernel, self.latest_stack, self.previous, sender));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn decode_call(&mut self, record: Record<'_>, time: Time, sender: &mut EventSender) -> Result<(), InvalidRecord> {
        let Record { header, packed, body } = record;
        // Rounding must not make a thread's calls overlap.
        let time = time.max(self.previous + 2);
        let raw = RawCall::new(self.thread, self.definitions, packed, body);
        if let Some(repeated) = sender.repeat(time, raw) {
            self.latest_stack = repeated.stack.or(self.latest_stack);
        } else {
            let (api, depth) = (header.api.get().ok_or(InvalidRecord)?, header.depth);
            let event =
                if header.tag == Tag::Enter { self.enter(api, depth, body) } else { self.exit(api, depth, body) };
            let event = event.ok_or(InvalidRecord)?;
            if let Event::Enter(Enter { stack: Some(stack), .. }) = event {
                self.latest_stack = Some(stack);
            }
            if matches!(event, Event::Exit(Exit { status, .. }) if Status(status).is_sticky()) {
                self.note_fault(sender);
                sender.push(time, event);
            } else {
                sender.push_and_cache(time, event, raw);
            }
        }
        self.previous = time;
        Ok(())
    }

    #[inline(always)]
    fn decode_pool_change(
        &mut self,
        record: Record<'_>,
        time: Time,
        sender: &mut EventSender,
    ) -> Result<(), InvalidRecord> {
        let Record { packed, body, .. } = record;
        let time = self.previous + time.saturating_sub(self.previous) / POOL_TIME_STEP * POOL_TIME_STEP + 1;
        let raw = RawCall::new(self.thread, self.definitions, packed, body);
        if sender.repeat(time, raw).is_none() {
            let (stack, change) = body.split_first().ok_or(InvalidRecord)?;
            let (stack, change) = (self.stacks.get(stack).copied(), PoolChange::decode(change));
            let event = PoolEvent { thread: self.thread, stack, change: change.ok_or(InvalidRecord)? };
            sender.push_and_cache(time, Event::Pool(event), raw);
        }
        self.previous = time;
        Ok(())
    }

    /// Each word of a stack is a native address, a Python frame's id, or the id of one of XLA's thunks.
    fn define_stack(
        &mut self,
        body: &[u64],
        definitions: &mut Definitions,
        sender: &mut EventSender,
    ) -> Result<(), InvalidRecord> {
        let (id, addresses) =
            local_id(body).filter(|(_, addresses)| addresses.len() <= 2 * MAX_FRAMES).ok_or(InvalidRecord)?;
        let mut frames = Vec::with_capacity(addresses.len());
        for &address in addresses {
            let callers = addresses.iter().filter_map(|address| Some(&self.python_frames.get(address)?.1));
            if let Some(&(module, bias)) = self.modules.get(&address) {
                frames.push(Address { module: Some(module), offset: address.wrapping_sub(bias) });
            } else if let Some((frame, _)) = self.python_frames.get(&address) {
                frames.push(*frame);
            } else {
                let thunk = self.thunks.expand((self.process, address), callers, self.previous, definitions, sender);
                frames.extend(thunk.unwrap_or_else(|| vec![Address { module: None, offset: address }]));
            }
        }
        self.stacks.insert(id, definitions.stack(frames, self.previous, sender));
        Ok(())
    }

    fn define_python_frame(
        &mut self,
        body: &[u64],
        definitions: &mut Definitions,
        sender: &mut EventSender,
    ) -> Result<(), InvalidRecord> {
        let (id, rest) = local_id(body).ok_or(InvalidRecord)?;
        let (line, mut rest) = rest.split_first().ok_or(InvalidRecord)?;
        let (function, file) = (text(&next_part(&mut rest)?), text(&next_part(&mut rest)?));
        let symbol = Symbol {
            function: Some(function),
            file: Some(crate::os::portable_path(&file)),
            line: Some(*line as u32).filter(|line| *line != 0),
        };
        let address = definitions.python_frame(symbol.clone(), self.previous, sender);
        self.python_frames.insert(PYTHON_FRAME | id, (address, symbol));
        self.thunks.forget(PYTHON_FRAME | id);
        Ok(())
    }

    fn note_fault(&mut self, sender: &mut EventSender) {
        let marks = &self.control.marks;
        if std::mem::replace(&mut self.faulted_at, marks.latest()) != marks.latest() {
            sender.push(self.previous, Event::Unreached(self.process, marks.unreached()));
        }
    }

    fn enter(&self, api: &Api, depth: u8, body: &[u64]) -> Option<Event> {
        let ([stack, context], inputs) = body.split_first_chunk().filter(|(_, inputs)| inputs.len() == api.inputs)?;
        let stack = self.stacks.get(stack).copied();
        Some(Event::Enter(Enter {
            thread: self.thread,
            api: api.id,
            depth,
            stack,
            context: *context,
            inputs: inputs.into(),
        }))
    }

    fn exit(&self, api: &Api, depth: u8, body: &[u64]) -> Option<Event> {
        let (status, rest) = body.split_first()?;
        let (outputs, mut rest) = rest.split_at_checked(api.fields.len() - api.inputs)?;
        let mut details = Details::new();
        while !rest.is_empty() {
            let part = take_part(&mut rest)?;
            details.extend(match part.part {
                Part::Text => Some(Detail::Text(part.index.try_into().ok()?, text(&part))),
                Part::List => Some(Detail::List(part.index.try_into().ok()?, part.words.into())),
                Part::Parameters => {
                    self.kernels.get(&part.index.into()).map(|id| Detail::Parameters(*id, part.bytes.into()))
                }
                Part::Log => lines_about(&text(&part), api).map(Detail::Log),
                Part::Context => Some(Detail::Context(*part.words.first()?)),
                Part::HostWords => Some(Detail::HostWords(*part.words.first()?)),
                Part::Uploaded => Some(Detail::Uploaded(part.words.as_chunks().0.into(), part.index == 1)),
                Part::Limits => {
                    let &[threads, dynamic_shared_bytes, registers] = part.words.first_chunk()?;
                    Some(Detail::Limits(Limits { threads, dynamic_shared_bytes, registers }))
                }
                Part::Layout => return None,
            });
        }
        let (thread, status) = (self.thread, *status as u32);
        Some(Event::Exit(Exit { thread, api: api.id, depth, status, outputs: outputs.into(), details }))
    }
}
