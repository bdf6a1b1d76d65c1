//! Decodes one thread's records.

use super::{Definitions, Outbox};
use crate::event::{
    Address, Detail, Enter, Event, Exit, Kernel, KernelId, ModuleId, Parameter, StackId, ThreadId, Time,
};
use cutrace_wire::api::Api;
use cutrace_wire::record::{Header, MAX_FRAMES, MAX_LOCAL_ID, Part, PartView, Tag, take_part};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

/// The most lines of the driver's log that are kept with one failure.
const LOG_LINES: usize = 4;

pub struct Decoder {
    pub thread: ThreadId,
    tid: u32,
    words: Vec<u64>,
    next: usize,
    previous: Time,
    /// What the thread's own numbers and addresses stand for. A module comes with its load bias.
    modules: RangeMap<u64, (ModuleId, u64)>,
    stacks: FxHashMap<u64, StackId>,
    kernels: FxHashMap<u64, KernelId>,
}

fn text(part: &PartView<'_>) -> String {
    String::from_utf8_lossy(part.bytes).into()
}

fn local_id(words: &[u64]) -> Option<(u64, &[u64])> {
    words.split_first().map(|(id, rest)| (*id, rest)).filter(|(id, _)| (1..=MAX_LOCAL_ID.into()).contains(id))
}

impl Decoder {
    pub fn new(thread: ThreadId, tid: u32) -> Self {
        let (words, modules, stacks, kernels) = Default::default();
        Self { thread, tid, words, next: 0, previous: 0, modules, stacks, kernels }
    }

    /// Where to append new words.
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

    /// Passes on the next record. `None` means that it is not one that the shim writes.
    pub fn decode(&mut self, time: Time, definitions: &mut Definitions, outbox: &mut Outbox) -> Option<()> {
        let header = Header::unpack(self.words[self.next])?;
        let mut body = self.words.get(self.next + 2..self.next + header.words as usize)?;
        self.next += header.words as usize;
        match header.tag {
            Tag::Enter | Tag::Exit => {
                let api = header.api.get()?;
                let decode = if header.tag == Tag::Enter { Self::enter } else { Self::exit };
                let event = decode(self, api, header.depth, body)?;
                // Rounding must not make a thread's calls overlap.
                self.previous = time.max(self.previous + 2);
                outbox.push(self.previous, event);
            }
            Tag::Module => {
                let (&[start, end, bias], mut rest) =
                    body.split_first_chunk().filter(|([start, end, _], _)| start < end)?;
                let id = definitions.module(take_part(&mut rest)?.bytes, self.previous, outbox);
                self.modules.insert(start..end, (id, bias));
            }
            Tag::Stack => {
                let (id, addresses) = local_id(body).filter(|(_, addresses)| addresses.len() <= MAX_FRAMES)?;
                let addresses = addresses.iter().map(|&address| match self.modules.get(&address) {
                    Some(&(module, bias)) => Address { module: Some(module), offset: address.wrapping_sub(bias) },
                    None => Address { module: None, offset: address },
                });
                self.stacks.insert(id, definitions.stack(addresses.collect(), self.previous, outbox));
            }
            Tag::Kernel => {
                let id;
                (id, body) = local_id(body)?;
                let (name, layout) = (text(&take_part(&mut body)?), take_part(&mut body)?.words);
                let parameters =
                    layout.iter().map(|word| Parameter { offset: *word as u32, size: (word >> 32) as u32 });
                let kernel = Kernel { name, parameters: parameters.collect() };
                self.kernels.insert(id, definitions.kernel(kernel, self.previous, outbox));
            }
        }
        Some(())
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
        let mut details = Vec::new();
        while !rest.is_empty() {
            let part = take_part(&mut rest)?;
            details.extend(match part.part {
                Part::Text => Some(Detail::Text(part.index.try_into().ok()?, text(&part))),
                Part::List => Some(Detail::List(part.index.try_into().ok()?, part.words.into())),
                Part::Parameters => {
                    self.kernels.get(&part.index.into()).map(|id| Detail::Parameters(*id, part.bytes.into()))
                }
                Part::Log => own_log(&text(&part), self.tid).map(Detail::Log),
                Part::Layout => return None,
            });
        }
        let (thread, status) = (self.thread, *status as u32);
        Some(Event::Exit(Exit { thread, api: api.id, depth, status, outputs: outputs.into(), details }))
    }
}

/// The last of one thread's lines in the driver's log, without their `[time][thread][CUDA][level]` prefix.
fn own_log(log: &str, tid: u32) -> Option<String> {
    let marker = format!("][{tid}][CUDA][");
    let lines: Vec<&str> =
        log.lines().filter_map(|line| Some(line.split_once(&marker)?.1.split_once(']')?.1.trim())).collect();
    let _ = lines;
    let lines: Vec<&str> = log.lines().collect();
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(LOG_LINES)..].join("\n"))
}
