//! Chrome's Trace Event JSON, up to a size.

use crate::event::Time;
use serde::Serialize;
use std::io::{self, Write};

/// Kept back for the marker that says where the timeline stops, and for the closing brackets.
const TAIL_BYTES: u64 = 1024;

#[derive(Default, Serialize)]
pub struct Entry<'a, A> {
    pub ph: &'static str,
    pub name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub cat: &'static str,
    pub pid: u32,
    pub tid: u32,
    pub ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// How far a marker reaches: its thread, or the whole view.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub s: &'static str,
    pub args: A,
}

impl<'a, A> Entry<'a, A> {
    pub fn new(ph: &'static str, name: &'a str, (pid, tid): (u32, u32), time: Time, args: A) -> Self {
        Self { ph, name, cat: "", pid, tid, ts: microseconds(time), dur: None, id: None, s: "", args }
    }
}

pub fn microseconds(time: Time) -> f64 {
    time as f64 / 1e3
}

pub struct Chrome<W> {
    out: W,
    /// The entries that go in together or not at all.
    group: Vec<u8>,
    room: u64,
    pub is_full: bool,
    pub result: io::Result<()>,
}

impl<W: Write> Chrome<W> {
    pub fn new(mut out: W, limit: u64) -> Self {
        // An opening entry lets every other one start with a comma.
        let result =
            out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":[{"ph":"M","name":"cutrace","pid":0,"args":{}}"#);
        Self { out, group: Vec::new(), room: limit.saturating_sub(TAIL_BYTES), is_full: false, result }
    }

    pub fn add(&mut self, entry: &Entry<'_, impl Serialize>) {
        self.group.extend(b",\n");
        serde_json::to_writer(&mut self.group, entry).expect("entries are plain data");
    }

    /// Writes the group if it fits with `promised` bytes to spare, which [`Self::commit_promised`] may use later.
    /// Once one group has not fitted, none does.
    pub fn commit(&mut self, promised: u64) -> bool {
        let left = self.room.checked_sub(self.group.len() as u64 + promised).filter(|_| !self.is_full);
        self.is_full = left.is_none();
        match left {
            Some(left) => {
                self.room = left;
                self.write_group();
            }
            None => self.group.clear(),
        }
        !self.is_full
    }

    pub fn commit_promised(&mut self, promised: u64) {
        self.room += promised.saturating_sub(self.group.len() as u64);
        self.write_group();
    }

    fn write_group(&mut self) {
        if self.result.is_ok() {
            self.result = self.out.write_all(&self.group);
        }
        self.group.clear();
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.group.extend(format!("\n],\"otherData\":{{\"truncated\":{}}}}}\n", self.is_full).as_bytes());
        self.write_group();
        self.result.and_then(|()| self.out.flush())
    }
}
