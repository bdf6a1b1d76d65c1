//! The collectives of one communicator, each as the first rank to reach it has called it.

use crate::event::{NcclOperation, StackId, ThreadId};
use crate::model::CallSite;
use cutrace_wire::api::{ApiId, Communication};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// So many of the latest are always in memory.
pub const RECENT: usize = 4096;

#[derive(Clone, Copy)]
pub struct Entry {
    pub rank: u32,
    pub operation: NcclOperation,
    pub site: CallSite,
}

/// An entry in the temporary file, without its NVTX range.
type Spilled = (u32, (u8, u64, u32, Option<u32>, Option<u32>), (u16, Option<u32>, u32, u64));
/// Enough for the longest.
const SPILLED_BYTES: usize = 64;

#[derive(Default)]
pub struct Sequence {
    /// How many collectives come before those in memory.
    older: u64,
    recent: VecDeque<Entry>,
    /// The last of the older ones, and how many come before them.
    file: Option<(File, u64)>,
}

impl Entry {
    fn encode(&self) -> [u8; SPILLED_BYTES] {
        let (NcclOperation { kind, count, data_type, reduction, root }, site) = (self.operation, self.site);
        let site = (site.api.id.0, site.stack.map(|stack| stack.0), site.thread.0, site.time);
        let (spilled, mut bytes): (Spilled, _) =
            ((self.rank, (kind as u8, count, data_type, reduction, root), site), [0; SPILLED_BYTES]);
        postcard::to_slice(&spilled, &mut bytes).expect("the longest fits");
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (rank, (kind, count, data_type, reduction, root), (api, stack, thread, time)): Spilled =
            postcard::from_bytes(bytes).ok()?;
        let operation = NcclOperation { kind: Communication::from_repr(kind)?, count, data_type, reduction, root };
        let site =
            CallSite { api: ApiId(api).get()?, stack: stack.map(StackId), thread: ThreadId(thread), time, range: None };
        Some(Self { rank, operation, site })
    }
}

impl Sequence {
    /// The number of the latest, or 0.
    pub fn last(&self) -> u64 {
        self.older + self.recent.len() as u64
    }

    /// The number of the earliest that is still known.
    pub fn first(&self) -> u64 {
        self.file.as_ref().map_or(self.older, |(_, skipped)| *skipped) + 1
    }

    pub fn has_spilled(&self) -> bool {
        self.file.is_some()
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
        let (mut file, mut bytes) = (&self.file.as_ref()?.0, [0; SPILLED_BYTES]);
        file.seek(SeekFrom::Start(number.checked_sub(self.first())? * SPILLED_BYTES as u64)).ok()?;
        file.read_exact(&mut bytes).ok().and_then(|()| Entry::decode(&bytes))
    }

    /// Forgets those up to `number`, other than the recent ones.
    pub fn forget(&mut self, number: u64) {
        let count = number.saturating_sub(self.older).min(self.recent.len().saturating_sub(RECENT) as u64);
        self.recent.drain(..count as usize);
        self.older += count;
    }

    /// Moves all but the recent ones to a temporary file. If that fails, they are forgotten.
    pub fn spill(&mut self) -> io::Result<()> {
        let (skipped, old) = (self.older, self.recent.len().saturating_sub(RECENT));
        let bytes: Vec<u8> = self.recent.iter().take(old).flat_map(Entry::encode).collect();
        self.forget(u64::MAX);
        let (mut file, skipped) =
            self.file.take().map_or_else(|| io::Result::Ok((tempfile::tempfile()?, skipped)), Ok)?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(&bytes)?;
        self.file = Some((file, skipped));
        Ok(())
    }
}
