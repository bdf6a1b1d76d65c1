//! Joins the lines of notebook cells to the frames that are at them. Either may come first.
//!
//! A cell may hold a password, so its other lines never reach the trace.

use super::sender::EventSender;
use crate::event::{Address, Event, Symbol, Time};
use rustc_hash::FxHashMap;

const MAX_LINES: usize = 1 << 17;
const MAX_LINE_CHARACTERS: usize = 400;

/// A file's name and a line's number.
type Place = (String, u32);

#[derive(Default)]
pub struct Cells {
    lines: FxHashMap<Place, String>,
    /// The frames whose lines have not come.
    waiting: FxHashMap<Place, Vec<Address>>,
}

impl Cells {
    pub fn add_frame(&mut self, symbol: &Symbol, address: Address, time: Time, sender: &mut EventSender) {
        let Some(place) = symbol.file.clone().zip(symbol.line) else { return };
        match self.lines.get(&place) {
            Some(text) => sender.push(time, Event::SourceLine(address, text.clone())),
            None => self.waiting.entry(place).or_default().push(address),
        }
    }

    pub fn add_line(&mut self, place: Place, text: &str, time: Time, sender: &mut EventSender) {
        let text: String = text.trim_end().chars().take(MAX_LINE_CHARACTERS).collect();
        for address in self.waiting.remove(&place).unwrap_or_default() {
            sender.push(time, Event::SourceLine(address, text.clone()));
        }
        if self.lines.len() < MAX_LINES {
            self.lines.insert(place, text);
        }
    }
}
