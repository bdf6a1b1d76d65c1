//! The bytes of a launch's parameters.

use std::ops::Deref;
use std::sync::Arc;

const INLINE_BYTES: usize = 46;

/// Cheap to make and to clone, since short parameters are kept inline and long ones are shared.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterBytes(Storage);

#[derive(Clone, Debug, PartialEq)]
enum Storage {
    Inline(u8, [u8; INLINE_BYTES]),
    Shared(Arc<[u8]>),
}

impl From<&[u8]> for ParameterBytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE_BYTES];
        let Some(used) = inline.get_mut(..bytes.len()) else { return Self(Storage::Shared(bytes.into())) };
        used.copy_from_slice(bytes);
        Self(Storage::Inline(bytes.len() as u8, inline))
    }
}

impl Default for ParameterBytes {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl Deref for ParameterBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Storage::Shared(bytes) => bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_comes_back_as_it_went_in() {
        let all = Vec::from_iter(1..=2 * INLINE_BYTES as u8);
        for length in 0..all.len() {
            assert_eq!(*ParameterBytes::from(&all[..length]), all[..length]);
        }
    }
}
