//! What one thread has asked of NCCL and has not yet seen finished.

const MAX_BACKGROUND_SPLITS: usize = 256;

/// A split is known by its *slot*, the address at which NCCL is to store the new handle.
#[derive(Default)]
pub struct NcclState {
    group_depth: u32,
    /// The splits that the end of the thread's group will finish.
    grouped_splits: Vec<u64>,
    /// The splits that a thread of NCCL's is working on.
    pub background_splits: Vec<u64>,
    /// The communicators that the thread has recorded as ready, since the process had this many calls in progress.
    ready: Vec<u64>,
    calls_in_progress: u64,
}

impl NcclState {
    pub fn begin_group(&mut self) {
        self.group_depth += 1;
    }

    /// Returns the splits that have finished.
    pub fn end_group(&mut self, is_accepted: bool, is_in_progress: bool) -> Vec<u64> {
        self.group_depth = self.group_depth.saturating_sub(1);
        if self.group_depth > 0 {
            return Vec::new();
        }
        let mut splits = std::mem::take(&mut self.grouped_splits);
        if is_in_progress {
            splits.drain(..).for_each(|slot| self.add_split(slot));
        }
        splits.retain(|_| is_accepted);
        splits
    }

    pub fn add_split(&mut self, slot: u64) {
        self.background_splits.retain(|other| *other != slot);
        if self.group_depth > 0 {
            return self.grouped_splits.push(slot);
        }
        if self.background_splits.len() == MAX_BACKGROUND_SPLITS {
            self.background_splits.remove(0);
        }
        self.background_splits.push(slot);
    }

    /// Whether a call may have been in progress since this thread last found the communicator ready.
    pub fn is_news(&mut self, handle: u64, calls_in_progress: u64) -> bool {
        if std::mem::replace(&mut self.calls_in_progress, calls_in_progress) != calls_in_progress {
            self.ready.clear();
        }
        let is_news = calls_in_progress > 0 && !self.ready.contains(&handle);
        self.ready.extend(is_news.then_some(handle));
        is_news
    }
}
