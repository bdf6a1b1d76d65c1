//! How a stored type converts to and from a type in memory, and those conversions for numbers, text, lists and ids.

use super::framing::DecodeError;
use super::ids::{IdKind, Reference, Renumbering};
use crate::event::{KernelId, ModuleId, ParameterBytes, ProcessId, StackId, ThreadId};
use crate::trace::chunk::Skipped;
use cutrace_wire::api::ApiId;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::{Deref, Range};

/// What storing a record finds out: everything that it refers to.
pub type References = Vec<Reference>;

#[derive(Default)]
pub struct LoadContext {
    /// `None` if the file starts where the run did.
    pub renumbering: Option<Renumbering>,
    /// The unknown details of the record that is being loaded.
    pub skipped: Skipped,
}

/// A type in the file that stands for `M` in memory. It may borrow from that, so that writing copies nothing.
pub trait Stored<'a, M> {
    fn store(value: &'a M, references: &mut References) -> Self;
    fn load(self, context: &mut LoadContext) -> Result<M, DecodeError>;
}

macro_rules! stored_unchanged {
    ($($plain:ty),*) => {$(
        impl Stored<'_, Self> for $plain {
            fn store(value: &Self, _: &mut References) -> Self {
                Clone::clone(value)
            }

            fn load(self, _: &mut LoadContext) -> Result<Self, DecodeError> {
                Ok(self)
            }
        }
    )*};
}
stored_unchanged!(bool, u8, u32, u64, f64, String, [u64; 3], [u32; 2], [u32; 3], [[u32; 3]; 2], Range<u64>, Range<i64>);

impl<'a> Stored<'a, String> for &'a str {
    fn store(value: &'a String, _: &mut References) -> Self {
        value
    }

    fn load(self, _: &mut LoadContext) -> Result<String, DecodeError> {
        Ok(self.into())
    }
}

pub type Bytes<'a> = &'a serde_bytes::Bytes;

impl<'a> Stored<'a, ParameterBytes> for Bytes<'a> {
    fn store(value: &'a ParameterBytes, _: &mut References) -> Self {
        serde_bytes::Bytes::new(value)
    }

    fn load(self, _: &mut LoadContext) -> Result<ParameterBytes, DecodeError> {
        Ok(self[..].into())
    }
}

/// A list of plain numbers.
pub type Numbers<'a, T> = Cow<'a, [T]>;

impl<'a, T: Copy, M: Deref<Target = [T]> + From<Vec<T>>> Stored<'a, M> for Numbers<'a, T> {
    fn store(value: &'a M, _: &mut References) -> Self {
        Cow::Borrowed(value)
    }

    fn load(self, _: &mut LoadContext) -> Result<M, DecodeError> {
        Ok(self.into_owned().into())
    }
}

impl<'a, M, S: Stored<'a, M>> Stored<'a, Vec<M>> for Vec<S> {
    fn store(values: &'a Vec<M>, references: &mut References) -> Self {
        values.iter().map(|value| S::store(value, references)).collect()
    }

    fn load(self, context: &mut LoadContext) -> Result<Vec<M>, DecodeError> {
        self.into_iter().map(|stored| stored.load(context)).collect()
    }
}

impl<'a, M, S: Stored<'a, M>> Stored<'a, Option<M>> for Option<S> {
    fn store(value: &'a Option<M>, references: &mut References) -> Self {
        value.as_ref().map(|value| S::store(value, references))
    }

    fn load(self, context: &mut LoadContext) -> Result<Option<M>, DecodeError> {
        self.map(|stored| stored.load(context)).transpose()
    }
}

impl<'a, M, S: Stored<'a, M>> Stored<'a, Box<M>> for Box<S> {
    fn store(value: &'a Box<M>, references: &mut References) -> Self {
        Box::new(S::store(value, references))
    }

    fn load(self, context: &mut LoadContext) -> Result<Box<M>, DecodeError> {
        S::load(*self, context).map(Box::new)
    }
}

/// The id of a process, thread, module, stack or kernel. Storing one makes the segment carry its definition.
#[derive(Serialize, Deserialize)]
pub struct Id(u32);

macro_rules! stored_as_id {
    ($($id:ident: $kind:ident),*) => {$(
        impl Stored<'_, $id> for Id {
            fn store(id: &$id, references: &mut References) -> Self {
                references.push(Reference::Id(IdKind::$kind, id.0));
                Self(id.0)
            }

            fn load(self, context: &mut LoadContext) -> Result<$id, DecodeError> {
                Ok($id(context.renumbering.as_ref().map_or(self.0, |ids| ids.get(IdKind::$kind, self.0))))
            }
        }
    )*};
}
stored_as_id!(ProcessId: Process, ThreadId: Thread, ModuleId: Module, StackId: Stack, KernelId: Kernel);

/// 0 for none, and otherwise the id plus 1.
#[derive(Serialize, Deserialize)]
pub struct OptionalId(u64);

impl<'a, M> Stored<'a, Option<M>> for OptionalId
where
    Id: Stored<'a, M>,
{
    fn store(id: &'a Option<M>, references: &mut References) -> Self {
        Self(id.as_ref().map_or(0, |id| u64::from(Id::store(id, references).0) + 1))
    }

    fn load(self, context: &mut LoadContext) -> Result<Option<M>, DecodeError> {
        let Some(id) = self.0.checked_sub(1) else { return Ok(None) };
        Id(id.try_into().map_err(|_| DecodeError::Malformed)?).load(context).map(Some)
    }
}

/// The number in a call's signature record. The decoder replaces it with this build's.
#[derive(Serialize, Deserialize)]
pub struct CallNumber(u16);

impl Stored<'_, ApiId> for CallNumber {
    fn store(api: &ApiId, _: &mut References) -> Self {
        Self(api.0)
    }

    fn load(self, _: &mut LoadContext) -> Result<ApiId, DecodeError> {
        Ok(ApiId(self.0))
    }
}
