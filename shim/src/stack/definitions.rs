//! Defines stacks for the collector, with Python's frames and XLA's thunk merged in.

use super::cells::Cells;
use super::forward::{self, Origin};
use super::python::{Frame, Interpreter, SourceLine};
use super::recent::RecentStacks;
use crate::os;
use crate::record::backlog;
use crate::record::channel::Channel;
use crate::xla::{self, Thunk};
use cutrace_wire::record::{BACKWARD_OF, Builder, MAX_FRAMES, MAX_LOCAL_ID, MAX_TEXT_BYTES, PYTHON_FRAME, Part, Tag};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// Set in the id of a native stack that passes through an interpreter.
const THROUGH_PYTHON: u32 = 1 << 31;
/// Set in the id of a native stack that passes through the function that runs a node of a backward pass.
const IN_BACKWARD_PASS: u32 = 1 << 30;
/// Set in the id of a native stack on which XLA runs a compiled function.
const IN_XLA: u32 = 1 << 29;
/// Set beside the first two if the interpreter runs the backward pass, and the node has not called back into it.
const PYTHON_OUTSIDE_NODE: u32 = 1 << 28;
/// No native stack without one of these pays for Python's frames.
pub const NEEDS_PYTHON: u32 = THROUGH_PYTHON | IN_BACKWARD_PASS | IN_XLA | PYTHON_OUTSIDE_NODE;

#[derive(Default)]
pub struct Definitions {
    interpreter: Option<Interpreter>,
    /// The ids of the stacks with Python's frames in them, by a hash of the native stack's id and those frames.
    merged: FxHashMap<u64, u32>,
    recent: RecentStacks,
    /// The return addresses of the stacks that need Python's frames.
    natives: FxHashMap<u32, Vec<u64>>,
    python_frames: PythonFrames,
    cells: Cells,
    defined: u32,
    announced_modules: Vec<Range<u64>>,
}

impl Definitions {
    pub fn is_full(&self) -> bool {
        (self.defined as usize).max(self.python_frames.count()) + 2 * MAX_FRAMES + 1 >= MAX_LOCAL_ID as usize
    }

    #[cold]
    pub fn define(&mut self, addresses: &[u64], channel: &mut Channel) -> u32 {
        // A call site that uses a variable runs for the first time after that variable was registered.
        backlog::send(channel);
        for &address in addresses {
            if !self.announced_modules.iter().any(|range| range.contains(&address))
                && let Some(module) = os::modules::describe(address as usize)
            {
                let mut builder = Builder::default();
                builder.begin_definition(Tag::Module);
                builder.extend([module.addresses.start, module.addresses.end, module.bias]);
                builder.text(Part::Text, 0, &module.path);
                channel.send(builder.finish());
                self.announced_modules.push(module.addresses);
                self.interpreter = self.interpreter.take().or_else(|| Interpreter::at(address as usize));
            }
        }
        let id = self.send_stack(addresses, channel);
        let is_python = |address| self.interpreter.as_ref().is_some_and(|python| python.module.contains(address));
        let python = addresses.iter().position(is_python);
        let engine = addresses.iter().position(|address| forward::is_in_engine(*address));
        let flags = if python.is_some() { THROUGH_PYTHON } else { 0 }
            | if engine.is_some() { IN_BACKWARD_PASS } else { 0 }
            | if engine.is_some() && engine < python { PYTHON_OUTSIDE_NODE } else { 0 }
            | if xla::current().is_some() { IN_XLA } else { 0 };
        if flags != 0 {
            self.natives.insert(id | flags, addresses.into());
        }
        id | flags
    }

    fn send_stack(&mut self, addresses: &[u64], channel: &mut Channel) -> u32 {
        let mut builder = Builder::default();
        self.defined += 1;
        builder.begin_definition(Tag::Stack);
        builder.push(self.defined.into());
        builder.extend(addresses.iter().copied());
        channel.send(builder.finish());
        self.defined
    }

    /// The id of `native` with the thread's Python frames as they are now, and in a backward pass with the forward ones.
    #[inline(always)]
    pub fn with_python(&mut self, native: u32, channel: &mut Channel) -> u32 {
        let mut hasher = FxHasher::default();
        native.hash(&mut hasher);
        let origin = if native & IN_BACKWARD_PASS == 0 { None } else { forward::current() };
        hasher.write_u32(origin.map_or(0, Origin::number));
        if native & IN_XLA != 0 {
            xla::current().hash(&mut hasher);
        }
        let without_python = hasher.clone();
        if let Some(python) = self.interpreter_of(native, origin) {
            python.hash_addresses(&mut hasher);
        }
        let key = hasher.finish();
        self.recent.get(key).unwrap_or_else(|| {
            let id = self.find_merged(native, origin, without_python, channel);
            self.recent.insert(key, id);
            id
        })
    }

    /// `None` if the stack shows none of the thread's own Python frames. Those of an origin replace all that is outside its node.
    #[inline(always)]
    fn interpreter_of(&self, native: u32, origin: Option<Origin>) -> Option<&Interpreter> {
        let is_replaced = native & PYTHON_OUTSIDE_NODE != 0 && origin.is_some();
        self.interpreter.as_ref().filter(|_| native & THROUGH_PYTHON != 0 && !is_replaced)
    }

    /// `hasher` has been given all that the stack depends on, but for Python's frames.
    #[cold]
    fn find_merged(&mut self, native: u32, origin: Option<Origin>, mut hasher: FxHasher, channel: &mut Channel) -> u32 {
        if let Some(python) = self.interpreter_of(native, origin) {
            python.hash_frames(&mut hasher);
        }
        let key = hasher.finish();
        self.merged.get(&key).copied().unwrap_or_else(|| {
            let id = self.merge(native, origin, channel).unwrap_or(native & !NEEDS_PYTHON);
            self.merged.insert(key, id);
            id
        })
    }

    fn merge(&mut self, native: u32, origin: Option<Origin>, channel: &mut Channel) -> Option<u32> {
        let mut addresses = self.natives.get(&native)?.clone();
        let thunk = xla::current().filter(|thunk| native & IN_XLA != 0 && thunk.id() != 0);
        if self.interpreter_of(native, origin).is_some() {
            self.insert_own_frames(&mut addresses, channel)?;
        } else if thunk.is_none() {
            origin?;
        }
        if let Some(thunk) = thunk {
            let caller = addresses.iter().position(|address| address & PYTHON_FRAME != 0).unwrap_or(addresses.len());
            addresses.insert(caller, self.python_frames.thunk_address(thunk, channel));
            addresses.truncate(2 * MAX_FRAMES);
        }
        if let Some(origin) = origin {
            // The forward operator's frames take the place of whatever runs the backward pass.
            addresses.truncate(addresses.iter().position(|address| forward::is_in_engine(*address))? + 1);
            let marker = || SourceLine { function: BACKWARD_OF.into(), file: String::new(), line: 0 };
            addresses.push(self.python_frames.address(None, marker, channel));
            for (frame, line) in origin.frames() {
                addresses.push(self.python_frames.address(Some(*frame), || line.clone(), channel));
            }
            addresses.truncate(2 * MAX_FRAMES);
        }
        Some(self.send_stack(&addresses, channel))
    }

    /// Each native frame of the interpreter's loop runs one or more Python frames, which go just before it.
    fn insert_own_frames(&mut self, addresses: &mut Vec<u64>, channel: &mut Channel) -> Option<()> {
        let python = self.interpreter.as_ref()?;
        let next_loop =
            |addresses: &[u64], from| (from..addresses.len()).find(|at| python.main_loop.contains(&addresses[*at]));
        let mut at =
            next_loop(addresses, 0).or(addresses.iter().position(|address| python.module.contains(address)))?;
        for (frame, ends_loop) in python.frames() {
            if let Some(frame) = frame {
                let describe = || {
                    let line = python.describe(frame);
                    self.cells.note_file(python.main_loop.start as usize, &line.file);
                    line
                };
                addresses.insert(at, self.python_frames.address(Some(frame), describe, channel));
                at += 1;
            }
            if ends_loop {
                at = next_loop(addresses, at + 1).unwrap_or(at);
            }
        }
        Some(())
    }
}

/// The ids of the Python frames that the thread has defined.
#[derive(Default)]
struct PythonFrames {
    /// `None` is the frame that says [`BACKWARD_OF`].
    frames: FxHashMap<Option<Frame>, u32>,
    /// A thunk stands for the frames that it was traced from.
    thunks: FxHashMap<Thunk, u32>,
    sent_texts: FxHashSet<u64>,
}

impl PythonFrames {
    fn count(&self) -> usize {
        self.frames.len() + self.thunks.len()
    }

    /// What stands for `thunk` among a stack's return addresses. A new thunk is defined first, after its new texts.
    fn thunk_address(&mut self, thunk: Thunk, channel: &mut Channel) -> u64 {
        let next = self.count() as u32 + 1;
        let id = *self.thunks.entry(thunk).or_insert_with(|| {
            let mut builder = Builder::default();
            for text in
                thunk.texts().into_iter().flatten().filter(|text| self.sent_texts.insert(xla::id_of(Some(text))))
            {
                for (index, piece) in text.as_bytes().chunks(MAX_TEXT_BYTES).enumerate() {
                    builder.begin_definition(Tag::Text);
                    builder.extend([xla::id_of(Some(text)), (index * MAX_TEXT_BYTES) as u64]);
                    builder.text(Part::Text, 0, piece);
                    channel.send(builder.finish());
                }
            }
            builder.begin_definition(Tag::Operation);
            builder.push(next.into());
            builder.extend(thunk.texts().map(xla::id_of));
            channel.send(builder.finish());
            next
        });
        PYTHON_FRAME | u64::from(id)
    }

    /// What stands for `frame` among a stack's return addresses. A new frame is defined first.
    fn address(&mut self, frame: Option<Frame>, describe: impl FnOnce() -> SourceLine, channel: &mut Channel) -> u64 {
        let next = self.count() as u32 + 1;
        let id = *self.frames.entry(frame).or_insert_with(|| {
            let (mut builder, SourceLine { function, file, line }) = (Builder::default(), describe());
            builder.begin_definition(Tag::PythonFrame);
            builder.extend([next.into(), line.into()]);
            for text in &[function, file] {
                builder.text(Part::Text, 0, text.as_bytes());
            }
            channel.send(builder.finish());
            next
        });
        PYTHON_FRAME | u64::from(id)
    }
}
