//! A stream and device memory that are the shim's own.

use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallResult, result_of};
use std::ops::Range;

const NON_BLOCKING: u32 = 1;
/// The driver is asked for at least this much at a time.
const LEAST_ALLOCATION: u64 = 4 << 20;
/// Small pieces are cut from slabs of this size.
const SLAB_BYTES: u64 = 256 << 10;

/// The memory is zeroed, and lasts as long as its context, which must be the current one in every call.
#[derive(Default)]
pub struct Scratch {
    stream: Option<u64>,
    spare: Range<u64>,
    slab: Range<u64>,
}

impl Scratch {
    /// A stream that waits for none of the program's.
    pub fn stream(&mut self, cuda: &DeviceApi) -> CallResult<u64> {
        let stream = self.stream.map_or_else(|| result_of(|stream| cuda.create_stream(stream, NON_BLOCKING)), Ok)?;
        Ok(*self.stream.insert(stream))
    }

    /// Makes sure that taking so many bytes will succeed.
    pub fn reserve(&mut self, cuda: &DeviceApi, bytes: u64) -> CallResult {
        if self.spare.end - self.spare.start < bytes {
            let (stream, bytes) = (self.stream(cuda)?, bytes.max(LEAST_ALLOCATION));
            let start = result_of(|address| cuda.allocate(address, bytes))?;
            cuda.fill(start, 0, bytes, stream)?;
            cuda.wait_for_stream(stream)?;
            self.spare = start..start + bytes;
        }
        Ok(())
    }

    pub fn take(&mut self, cuda: &DeviceApi, bytes: u64) -> CallResult<u64> {
        if bytes >= SLAB_BYTES {
            self.reserve(cuda, bytes)?;
            self.spare.start += bytes;
            return Ok(self.spare.start - bytes);
        }
        if self.slab.end - self.slab.start < bytes {
            let start = self.take(cuda, SLAB_BYTES)?;
            self.slab = start..start + SLAB_BYTES;
        }
        self.slab.start += bytes;
        Ok(self.slab.start - bytes)
    }
}
