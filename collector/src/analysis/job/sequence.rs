//! The collectives of one communicator, each as the first rank to reach it has called it.

use crate::event::{NcclOperation, StackId, ThreadId};
use crate::model::CallSite;
use cutrace_wire::api::{ApiId, Communication};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// This many of the latest collectives are always in memory.
pub const RECENT: usize = 4096;

#[derive(Clone, Copy)]
pub struct Entry {
    pub rank: u32,
    pub operation: NcclOperation,
    pub site: CallSite,
}

/// An entry in the temporary file, without its NVTX range.
#[derive(Serialize, Deserialize)]
struct Spilled {
    rank: u32,
    kind: u8,
    count: u64,
    data_type: u32,
    reduction: Option<u32>,
    root: Option<u32>,
    api: u16,
    stack: Option<u32>,
    thread: u32,
    time: u64,
}

/// Each entry is padded to this size, which fits the longest, so that its number gives its place in the file.
const SPILLED_BYTES: usize = 64;

#[derive(Default)]
pub struct Sequence {
    /// How many collectives come before those in memory.
    older: u64,
    recent: VecDeque<Entry>,
    spill: Option<SpillFile>,
}

/// A temporary file with the collectives that come just before those in memory.
struct SpillFile {
    file: File,
    /// How many collectives come before those in the file.
    forgotten: u64,
}

impl Entry {
    fn encode(&self) -> [u8; SPILLED_BYTES] {
        let (NcclOperation { kind, count, data_type, reduction, root }, site) = (self.operation, self.site);
        let spilled = Spilled {
            rank: self.rank,
            kind: kind as u8,
            count,
            data_type,
            reduction,
            root,
            api: site.api.id.0,
            stack: site.stack.map(|stack| stack.0),
            thread: site.thread.0,
            time: site.time,
        };
        let mut bytes = [0; SPILLED_BYTES];
        postcard::to_slice(&spilled, &mut bytes).expect("the longest fits");
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let Spilled { rank, kind, count, data_type, reduction, root, api, stack, thread, time } =
            postcard::from_bytes(bytes).ok()?;
        let operation = NcclOperation { kind: Communication::from_repr(kind)?, count, data_type, reduction, root };
        let site =
            CallSite { api: ApiId(api).get()?, stack: stack.map(StackId), thread: ThreadId(thread), time, range: None };
        Some(Self { rank, operation, site })
    }
}

impl Sequence {
    /// The number of the latest collective, or 0 if there is none.
    pub fn last(&self) -> u64 {
        self.older + self.recent.len() as u64
    }

    /// The number of the earliest collective that is still known.
    pub fn first(&self) -> u64 {
        self.spill.as_ref().map_or(self.older, |spill| spill.forgotten) + 1
    }

    pub fn has_spilled(&self) -> bool {
        self.spill.is_some()
    }

    pub fn in_memory(&self) -> usize {
        self.recent.len()
    }

    /// `number` must be past the last. It is more than one past it where a trace lacks its start.
    pub fn push(&mut self, number: u64, entry: Entry) {
        if number - 1 != self.last() {
            *self = Self { older: number - 1, ..Self::default() };
        }
        self.recent.push_back(entry);
    }

    pub fn get(&self, number: u64) -> Option<Entry> {
        if let Some(at) = number.checked_sub(self.older + 1) {
            return self.recent.get(usize::try_from(at).ok()?).copied();
        }
        let (mut file, mut bytes) = (&self.spill.as_ref()?.file, [0; SPILLED_BYTES]);
        file.seek(SeekFrom::Start(number.checked_sub(self.first())? * SPILLED_BYTES as u64)).ok()?;
        file.read_exact(&mut bytes).ok().and_then(|()| Entry::decode(&bytes))
    }

    /// Forgets the collectives up to `number`, other than the recent ones.
    pub fn forget(&mut self, number: u64) {
        let count = number.saturating_sub(self.older).min(self.recent.len().saturating_sub(RECENT) as u64);
        self.recent.drain(..count as usize);
        self.older += count;
    }

    /// Moves all but the recent ones to a temporary file. If that fails, they are forgotten.
    pub fn spill(&mut self) -> io::Result<()> {
        let (forgotten, old) = (self.older, self.recent.len().saturating_sub(RECENT));
        let bytes: Vec<u8> = self.recent.iter().take(old).flat_map(Entry::encode).collect();
        self.forget(u64::MAX);
        let mut spill = match self.spill.take() {
            Some(spill) => spill,
            None => SpillFile { file: tempfile::tempfile()?, forgotten },
        };
        spill.file.seek(SeekFrom::End(0))?;
        spill.file.write_all(&bytes)?;
        self.spill = Some(spill);
        Ok(())
    }
}
