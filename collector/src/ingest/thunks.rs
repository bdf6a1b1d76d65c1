//! Turns each of XLA's thunks in a thread's stacks into its operation and the frames of its line.

use super::definitions::Definitions;
use super::sender::EventSender;
use crate::event::{Address, ProcessId, Symbol, Time};
use crate::symbols::xla;
use cutrace_wire::hlo::ThunkText;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Thunks {
    texts: FxHashMap<u64, Vec<u8>>,
    /// The ids of each thunk's texts, by the word that stands for the thunk in a stack.
    defined: FxHashMap<u64, [u64; ThunkText::COUNT]>,
}

impl Thunks {
    /// A text that has lost a piece ends there.
    pub fn add_text(&mut self, id: u64, offset: u64, piece: &[u8]) {
        let text = self.texts.entry(id).or_default();
        if offset <= text.len() as u64 {
            text.truncate(offset as usize);
            text.extend(piece);
        }
    }

    pub fn define(&mut self, address: u64, texts: [u64; ThunkText::COUNT]) {
        self.defined.insert(address, texts);
    }

    /// The thread has given the address to a Python frame.
    pub fn forget(&mut self, address: u64) {
        self.defined.remove(&address);
    }

    /// What `address` stands for, if it is a thunk's. `callers` are the Python frames of its stack.
    pub fn expand<'a>(
        &mut self,
        (process, address): (ProcessId, u64),
        callers: impl Iterator<Item = &'a Symbol>,
        time: Time,
        definitions: &mut Definitions,
        sender: &mut EventSender,
    ) -> Option<Vec<Address>> {
        let ids = *self.defined.get(&address)?;
        // The frames of the first call show best which of the thunk's own are those of a caller.
        if !definitions.thunks.contains_key(&(process, ids)) {
            let texts = ids.map(|id| String::from_utf8_lossy(self.texts.get(&id).map_or(&[], Vec::as_slice)));
            let (operation, frames) = xla::describe(texts.each_ref().map(|text| &**text), &Vec::from_iter(callers));
            let mut addresses = vec![definitions.operation(operation, time, sender)];
            addresses.extend(frames.into_iter().map(|frame| definitions.python_frame(frame, time, sender)));
            definitions.thunks.insert((process, ids), addresses);
        }
        // Only the module's texts serve other thunks too.
        ids[ThunkText::Title as usize..].iter().for_each(|id| drop(self.texts.remove(id)));
        definitions.thunks.get(&(process, ids)).cloned()
    }
}
