//! The file that takes a timeline's entries, up to a size limit.

use super::chrome;
use super::entry::{Entry, EntryKind, NoArgs, Track};
use super::format::Format;
use super::protobuf::Protobuf;
use crate::event::Time;
use serde::Serialize;
use std::io::{self, Write};

/// Kept back for the marker that says where the timeline stops, and for the end of the file.
const TAIL_BYTES: u64 = 1024;

pub struct TimelineFile<'a> {
    out: &'a mut dyn Write,
    /// `None` for JSON.
    protobuf: Option<Protobuf>,
    /// The entries that go in together or not at all.
    group: Vec<u8>,
    room: u64,
    /// The bytes that are kept for the traces that are still to come.
    reserved: u64,
    ids: u64,
    pub is_full: bool,
    pub result: io::Result<()>,
}

impl<'a> TimelineFile<'a> {
    pub fn new(out: &'a mut dyn Write, format: Format, limit: u64) -> Self {
        let protobuf = (format == Format::Perfetto).then(Protobuf::default);
        let result = out.write_all(if protobuf.is_some() { b"" } else { chrome::OPENING });
        Self {
            out,
            protobuf,
            group: Vec::new(),
            room: limit.saturating_sub(TAIL_BYTES),
            reserved: 0,
            ids: 0,
            is_full: false,
            result,
        }
    }

    /// Gives the next trace its part of the room that is left, so that the last rank is not crowded out by the first.
    pub fn share_among(&mut self, traces: usize) {
        let left = self.room + self.reserved;
        self.room = left / traces as u64;
        (self.reserved, self.is_full) = (left - self.room, false);
    }

    /// Returns a number that ties the two ends of a span or an arrow together.
    pub fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    /// Adds an entry to the group that the next commit writes.
    pub fn add(
        &mut self,
        kind: EntryKind,
        category: &'static str,
        name: &str,
        (track, time): (Track, Time),
        args: impl Serialize,
    ) {
        // Perfetto takes an empty name for an error.
        let name = if name.is_empty() { "unnamed" } else { name };
        let entry = Entry { kind, name, category, track, time, args };
        match &mut self.protobuf {
            Some(protobuf) => protobuf.encode(&entry, &mut self.group),
            None => chrome::encode(&entry, &mut self.group),
        }
    }

    /// Viewers take arrows only forwards in time.
    pub fn arrow(&mut self, category: &'static str, mut ends: [(Track, Time); 2]) {
        ends.sort_by_key(|(_, time)| *time);
        let id = self.new_id();
        self.add(EntryKind::ArrowStart(id), category, category, ends[0], NoArgs {});
        self.add(EntryKind::ArrowEnd(id), category, category, ends[1], NoArgs {});
    }

    /// Writes the entries that were added since the last commit, and returns whether they fitted. Once one group has not
    /// fitted, none does.
    pub fn commit(&mut self) -> bool {
        self.commit_and_promise(0)
    }

    /// Commits the group only if `promised` bytes are left after it, and sets those aside for [`Self::commit_promised`].
    pub fn commit_and_promise(&mut self, promised: u64) -> bool {
        let left = self.room.checked_sub(self.group.len() as u64 + promised).filter(|_| !self.is_full);
        self.is_full = left.is_none();
        match left {
            Some(left) => {
                self.room = left;
                self.write_group();
            }
            None => {
                self.group.clear();
                self.protobuf.iter_mut().for_each(Protobuf::forget_names);
            }
        }
        !self.is_full
    }

    /// Writes the group even to a full file, into bytes that were set aside for it. What it leaves of those is free again.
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

    pub fn finish(mut self, is_truncated: bool) -> io::Result<()> {
        if self.protobuf.is_none() {
            self.group.extend(chrome::closing(is_truncated).as_bytes());
        }
        self.write_group();
        self.result.and_then(|()| self.out.flush())
    }
}
