//! Defines stacks for the collector, with Python's frames merged in.

use super::merged::MergedStacks;
use super::python::{Frame, Interpreter};
use crate::os;
use crate::record::backlog;
use crate::record::channel::Channel;
use cutrace_wire::record::{Builder, MAX_FRAMES, MAX_LOCAL_ID, PYTHON_FRAME, Part, Tag};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// Set in the id of a native stack that passes through an interpreter. No other pays for Python's frames.
pub const THROUGH_PYTHON: u32 = 1 << 31;

#[derive(Default)]
pub struct Definitions {
    interpreter: Option<Interpreter>,
    merged: MergedStacks,
    /// The return addresses of the stacks that pass through the interpreter.
    natives: FxHashMap<u32, Vec<u64>>,
    python_frames: FxHashMap<Frame, u32>,
    defined: u32,
    announced_modules: Vec<Range<u64>>,
}

impl Definitions {
    pub fn is_full(&self) -> bool {
        (self.defined as usize).max(self.python_frames.len()) + MAX_FRAMES >= MAX_LOCAL_ID as usize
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
        if !self
            .interpreter
            .as_ref()
            .is_some_and(|python| addresses.iter().any(|address| python.module.contains(address)))
        {
            return id;
        }
        self.natives.insert(id | THROUGH_PYTHON, addresses.into());
        id | THROUGH_PYTHON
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

    /// The id of `native` with the thread's Python frames as they are now.
    #[inline(always)]
    pub fn with_python(&mut self, native: u32, channel: &mut Channel) -> u32 {
        let mut hasher = FxHasher::default();
        native.hash(&mut hasher);
        if let Some(python) = &self.interpreter {
            python.frames().for_each(|(frame, _)| hasher.write_u64(frame.map_or(0, Frame::digest)));
        }
        let key = hasher.finish();
        self.merged.get(key).unwrap_or_else(|| {
            let id = self.merge(native, channel).unwrap_or(native & !THROUGH_PYTHON);
            self.merged.insert(key, id);
            id
        })
    }

    /// Each native frame of the interpreter's loop runs one or more Python frames, which go just before it.
    #[cold]
    fn merge(&mut self, native: u32, channel: &mut Channel) -> Option<u32> {
        let (python, mut addresses) = (self.interpreter.as_ref()?, self.natives.get(&native)?.clone());
        let next_loop =
            |addresses: &[u64], from| (from..addresses.len()).find(|at| python.main_loop.contains(&addresses[*at]));
        let mut at =
            next_loop(&addresses, 0).or(addresses.iter().position(|address| python.module.contains(address)))?;
        for (frame, ends_loop) in python.frames() {
            if let Some(frame) = frame {
                let next = self.python_frames.len() as u32 + 1;
                let id = *self.python_frames.entry(frame).or_insert_with(|| {
                    let (mut builder, (function, file, line)) = (Builder::default(), python.describe(frame));
                    builder.begin_definition(Tag::PythonFrame);
                    builder.extend([next.into(), line.into()]);
                    for text in &[function, file] {
                        builder.text(Part::Text, 0, text.as_bytes());
                    }
                    channel.send(builder.finish());
                    next
                });
                addresses.insert(at, PYTHON_FRAME | u64::from(id));
                at += 1;
            }
            if ends_loop {
                at = next_loop(&addresses, at + 1).unwrap_or(at);
            }
        }
        Some(self.send_stack(&addresses, channel))
    }
}
