//! Carries the arguments of a request from where a pool is entered to where it reports its block.

/// What the thread is asking of a memory pool. The size is 0 while it asks for nothing.
#[derive(Clone, Copy, Default)]
#[cfg_attr(windows, allow(dead_code))]
pub struct BlockRequest {
    pub size: u64,
    stream: u64,
    /// The stream is not an `Option`, whose zeroes need not mean `None`.
    names_stream: bool,
}

#[cfg_attr(windows, allow(dead_code))]
impl BlockRequest {
    pub fn new(size: u64, stream: Option<u64>) -> Self {
        Self { size, stream: stream.unwrap_or(0), names_stream: stream.is_some() }
    }

    pub fn stream(self) -> Option<u64> {
        self.names_stream.then_some(self.stream)
    }
}
