//! A record is a tag, a length, and that many bytes of fields in postcard's encoding.

use crate::trace::chunk::Skipped;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 2;

/// The rules need the records with lower tags to follow objects. One from here on can be skipped without that harm.
pub const FIRST_OPTIONAL_TAG: Tag = 64;

/// These zeroes stand for the fields that an older cutrace did not write. No record will ever gain more fields than
/// this.
const ZERO_PADDING: [u8; 64] = [0; 64];

pub type Tag = u32;

#[derive(Debug)]
pub enum DecodeError {
    /// The tag, or a variant of an enum, is from a newer cutrace.
    Unknown,
    Malformed,
}

/// The effect of skipping one record with this tag.
pub fn skipped(tag: Tag) -> Skipped {
    Skipped { records: 1, affects_objects: tag < FIRST_OPTIONAL_TAG }
}

#[inline]
pub fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::serialize_with_flavor(value, Append(out)).expect("stored types can always be encoded");
}

/// Lets postcard write to the end of a borrowed `Vec`. Its own ways to do that are slower.
struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most numbers take a byte or two, and a call of `memcpy` would cost more than they do.
        match *bytes {
            [byte] => self.0.push(byte),
            [first, second] => self.0.extend([first, second]),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
pub fn write_record(tag: Tag, fields: &impl Serialize, out: &mut Vec<u8>) {
    // Most lengths fit in one byte, so the fields are written in place after room for that.
    append(&(tag, 0u8), out);
    let start = out.len();
    append(fields, out);
    let (length, mut buffer) = (out.len() - start, [0; 10]);
    match postcard::to_slice(&length, &mut buffer).expect("a number takes ten bytes at most") {
        [byte] => out[start - 1] = *byte,
        bytes => _ = out.splice(start - 1..start, bytes.iter().copied()),
    }
}

/// Takes the first record off `input`, and returns its tag and its fields.
pub fn take_record<'a>(input: &mut &'a [u8]) -> Result<(Tag, &'a [u8]), DecodeError> {
    let (record, rest) = postcard::take_from_bytes(input).map_err(|_| DecodeError::Malformed)?;
    *input = rest;
    Ok(record)
}

/// Decodes a record's fields. Those that an older cutrace did not write read as 0, `None` or empty, and those that a
/// newer one added are ignored.
pub fn read_fields<'a, T: Deserialize<'a>>(fields: &[u8], buffer: &'a mut Vec<u8>) -> Result<T, DecodeError> {
    buffer.clear();
    buffer.extend_from_slice(fields);
    buffer.extend_from_slice(&ZERO_PADDING);
    postcard::from_bytes(buffer).map_err(|error| match error {
        // This is how serde's "no such variant" arrives.
        postcard::Error::SerdeDeCustom => DecodeError::Unknown,
        _ => DecodeError::Malformed,
    })
}
