//! The records in a ring. Each starts with a [`Header`] word and a stamp.
//!
//! | Tag | Words after the stamp |
//! | --- | --- |
//! | `Enter` | stack id (0 in a nested call), current context (0 where it does not matter), the input fields |
//! | `Exit` | status, the output fields (0 after a failure), then parts |
//! | `Stack` | id, return addresses from the innermost out. With [`PYTHON_FRAME`] set, one is a frame's id |
//! | `Module` | first address, end address, load bias, then a `Text` part with its path |
//! | `Kernel` | id, then a `Text` part with its name and a `Layout` part |
//! | `Variable` | its file, the address of its symbol on the host, its size, then a `Text` part with its name |
//! | `FileGone` | the file whose variables are gone |
//! | `PythonFrame` | id, line, then `Text` parts with its function and its file |
//! | `Pool` | stack id (or 0), then an encoded [`PoolChange`](crate::pool::PoolChange) |
//! | `DeviceCode` | id, then a `Text` part with the next bytes of a cubin |
//! | `EarlyAccess` | stack id (or 0), the number of the copy whose target the host has touched |
//! | `Text` | id, the offset of this piece, then a `Text` part with the next bytes of a string that XLA has registered |
//! | `Operation` | an id among those of Python's frames, then the id (or 0) of each [`ThunkText`](crate::hlo::ThunkText) |
//! | `ArrayScan` | stack id (or 0), kernel id (or 0), then an encoded [`ArrayScan`](crate::values::ArrayScan) |
//! | `CellLine` | the line's number, then `Text` parts with the file name of its notebook's cell and with its text |
//! | `Message` | an encoded [`Message`] |
//!
//! Stacks, modules and kernels are defined on each thread before that thread refers to them, with a stamp of 0. Their
//! ids count from 1 and mean nothing on another thread. A later definition replaces an earlier one.

use crate::api::ApiId;
use crate::message::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::FromRepr;

/// Most encoded values fit in this many words.
const SHORT_VALUE_WORDS: usize = 24;
/// Longer lists are cut off.
pub const MAX_LIST_ELEMENTS: usize = 2048;
/// Where the search of an upload for pointers ends.
pub mod upload {
    /// After this many bytes in a row without a pointer, so that plain data has a fixed cost.
    pub const MAX_GAP_BYTES: u64 = 4 << 10;
    pub const MAX_POINTERS: usize = 4096;
    pub const MAX_BYTES: u64 = 1 << 20;
}
/// Longer names, paths and logs are cut off.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
/// CUDA's own limit is 32,764.
pub const MAX_PARAMETER_BYTES: usize = 32 << 10;
/// A stack has at most this many native frames, and as many of Python's.
pub const MAX_FRAMES: usize = 128;
/// Among a stack's return addresses, this bit marks the id of a Python frame or of an XLA operation.
pub const PYTHON_FRAME: u64 = 1 << 63;
/// A Python frame with this function and no file divides a stack in two. The frames before it are in a backward pass, and
/// those after it are the ones that ran the forward operator.
pub const BACKWARD_OF: &str = "backward of";
/// Calls nested deeper than this are not recorded.
pub const MAX_DEPTH: u8 = 16;
/// A thread forgets its stacks, or its kernels, and starts again from id 1 before it passes this id.
pub const MAX_LOCAL_ID: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Tag {
    Enter = 1,
    Exit,
    Stack,
    Module,
    Kernel,
    Variable,
    FileGone,
    Message,
    PythonFrame,
    Pool,
    DeviceCode,
    EarlyAccess,
    Text,
    Operation,
    ArrayScan,
    CellLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub tag: Tag,
    /// How many recorded calls enclose this one.
    pub depth: u8,
    pub api: ApiId,
    /// The length of the whole record.
    pub words: u32,
}

impl Header {
    #[inline(always)]
    pub fn pack(self) -> u64 {
        self.tag as u64 | u64::from(self.depth) << 8 | u64::from(self.api.0) << 16 | u64::from(self.words) << 32
    }

    /// What to add to a packed header to make it that much deeper and longer.
    #[inline(always)]
    pub fn more(depth: u8, words: usize) -> u64 {
        u64::from(depth) << 8 | (words as u64) << 32
    }

    pub fn unpack(word: u64) -> Option<Self> {
        let tag = Tag::from_repr(word as u8)?;
        Some(Self { tag, depth: (word >> 8) as u8, api: ApiId((word >> 16) as u16), words: (word >> 32) as u32 })
    }
}

/// A piece of variable length: one word of kind, index and byte length, then the bytes padded to whole words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Part {
    /// A string. In an `Exit`, the index is that of its field.
    Text = 1,
    /// A kernel's parameter bytes. The index is the kernel's id.
    Parameters,
    /// The fields of each element of the list with that index.
    List,
    /// What the driver logged about a failure.
    Log,
    /// One word for each kernel parameter: its offset in the low half, its size in the high half.
    Layout,
    /// The current context after a driver call has failed.
    Context,
    /// One bit for each word that is an address in ordinary host memory: words of a kernel's parameters, or else fields.
    HostWords,
    /// The offset and the value of each uploaded word that lies among CUDA's allocations. The index is 1 if the whole
    /// upload was searched.
    Uploaded,
    /// After a refused launch: the kernel's most threads in a block, its most dynamic shared memory, and its registers.
    Limits,
}

impl Part {
    #[inline(always)]
    pub fn pack(self, index: u32, bytes: usize) -> u64 {
        self as u64 | u64::from(index) << 8 | (bytes as u64) << 32
    }
}

/// Builds one record at a time in a buffer that is kept, so that a warm hook allocates nothing.
#[derive(Default)]
pub struct Builder {
    words: Vec<u64>,
}

impl Builder {
    #[inline]
    pub fn begin(&mut self, tag: Tag, depth: u8, api: ApiId, stamp: u64) {
        self.words.clear();
        self.words.extend([Header { tag, depth, api, words: 0 }.pack(), stamp]);
    }

    pub fn begin_definition(&mut self, tag: Tag) {
        self.begin(tag, 0, ApiId(0), 0);
    }

    #[inline]
    pub fn extend(&mut self, words: impl IntoIterator<Item = u64>) {
        self.words.extend(words);
    }

    #[inline]
    pub fn push(&mut self, word: u64) {
        self.words.push(word);
    }

    #[inline]
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Starts a part of `bytes` bytes, and returns its zeroed words to be filled in.
    #[inline]
    pub fn part_words(&mut self, part: Part, index: u32, bytes: usize) -> &mut [u64] {
        self.words.push(part.pack(index, bytes));
        let start = self.words.len();
        self.words.resize(start + bytes.div_ceil(8), 0);
        &mut self.words[start..]
    }

    #[inline]
    pub fn part_bytes(&mut self, part: Part, index: u32, bytes: usize) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(self.part_words(part, index, bytes))[..bytes]
    }

    /// Starts a part whose length is not known yet. Its words are whatever is pushed before [`Self::close_part`].
    pub fn open_part(&mut self, part: Part) -> usize {
        self.words.push(part as u64);
        self.words.len()
    }

    pub fn close_part(&mut self, opened: usize, index: u32) {
        self.words[opened - 1] |= u64::from(index) << 8 | (8 * (self.words.len() - opened) as u64) << 32;
    }

    pub fn text(&mut self, part: Part, index: u32, text: &[u8]) {
        let kept = text.len().min(MAX_TEXT_BYTES);
        self.part_bytes(part, index, kept).copy_from_slice(&text[..kept]);
    }

    /// Builds a whole record.
    pub fn message(&mut self, stamp: u64, message: &Message) -> Option<&[u64]> {
        self.begin(Tag::Message, 0, ApiId(0), stamp);
        self.finish_with(message)
    }

    /// Ends the record with an encoded value.
    pub fn finish_with(&mut self, value: &impl Serialize) -> Option<&[u64]> {
        let start = self.words.len();
        let mut write = |words: usize| {
            self.words.truncate(start);
            self.words.resize(start + words, 0);
            postcard::to_slice(value, bytemuck::cast_slice_mut(&mut self.words[start..])).ok().map(|bytes| bytes.len())
        };
        // Most values are short, and need not be measured first.
        let bytes = write(SHORT_VALUE_WORDS);
        let bytes = bytes.or_else(|| write(postcard::experimental::serialized_size(value).ok()?.div_ceil(8)))?;
        self.words.truncate(start + bytes.div_ceil(8));
        Some(self.finish())
    }

    #[inline]
    pub fn finish(&mut self) -> &[u64] {
        self.words[0] |= (self.words.len() as u64) << 32;
        &self.words
    }
}

pub fn read_message<T: DeserializeOwned>(words: &[u64]) -> Option<T> {
    postcard::from_bytes(bytemuck::cast_slice(words)).ok()
}

pub struct PartView<'a> {
    pub part: Part,
    pub index: u32,
    pub words: &'a [u64],
    pub bytes: &'a [u8],
}

/// Takes the first part off `words`. `None` means that they hold no whole part.
pub fn take_part<'a>(words: &mut &'a [u64]) -> Option<PartView<'a>> {
    let (head, rest) = words.split_first()?;
    let part = Part::from_repr(*head as u8)?;
    let length = (head >> 32) as usize;
    let (body, rest) = rest.split_at_checked(length.div_ceil(8))?;
    *words = rest;
    Some(PartView { part, index: *head as u32 >> 8, words: body, bytes: &bytemuck::cast_slice(body)[..length] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_as_built() {
        let mut builder = Builder::default();
        builder.begin(Tag::Exit, 2, ApiId(700), 99);
        builder.text(Part::Log, MAX_LOCAL_ID, b"nine byte");
        let record = builder.finish();
        assert_eq!(Header::unpack(record[0]), Some(Header { tag: Tag::Exit, depth: 2, api: ApiId(700), words: 5 }));
        let mut rest = &record[2..];
        let part = take_part(&mut rest).unwrap();
        assert_eq!((part.part, part.index, part.bytes, rest.len()), (Part::Log, MAX_LOCAL_ID, &b"nine byte"[..], 0));
        assert!(take_part(&mut &record[2..4]).is_none());
    }
}
