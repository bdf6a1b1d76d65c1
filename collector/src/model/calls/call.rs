//! One call, with the objects that its arguments named.

use super::field_index::FieldIndex;
use crate::event::{Detail, Ending, KernelId, Limits, ParameterBytes, Time, status_name};
use crate::model::objects::{ObjectId, Release};
use crate::model::order::StreamId;
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::{Api, Effect, Field, Layer, Role};
use cutrace_wire::message::CallInfo;
use cutrace_wire::status::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Returned(Status),
    /// The process ended inside the call.
    Interrupted(Ending),
    /// The call is in progress, was left by a jump or an exception, or has its exit among lost records.
    Unknown,
}

/// An argument that names an object, and the state of that object when the call began.
#[derive(Clone, Debug)]
pub struct Use {
    pub name: &'static str,
    pub role: Role,
    pub value: u64,
    pub object: Option<ObjectId>,
    pub release: Option<Release>,
}

/// How a call ties in with the work on streams.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamLinks {
    /// The stream that the call put a launch or a transfer on, and that stream's context.
    pub queued_on: Option<(StreamId, u64)>,
    /// The call that recorded the event that this one waited for.
    pub awaited_record: Option<CallSite>,
    /// The transfer that the call queued may have held up the host.
    pub may_block: bool,
}

/// A buffer that a cuBLAS or cuSPARSE operation was given.
#[derive(Clone, Copy, Debug)]
pub struct LibraryOperand {
    pub address: u64,
    pub is_written: bool,
    /// No earlier work was given its object.
    pub is_first: bool,
}

impl Use {
    /// Whether the call frees or destroys what this argument names.
    pub fn releases(&self) -> bool {
        matches!(self.role, Role::Destroy(_) | Role::Free(_))
    }
}

pub struct Call {
    pub api: &'static Api,
    pub field_index: &'static FieldIndex,
    pub depth: u8,
    /// The sequence number of the call's entry.
    pub seq: Seq,
    pub begin: Time,
    pub end: Time,
    pub context: u64,
    /// There is a value for each field so far: the inputs, and after the exit the outputs.
    pub values: Vec<u64>,
    pub details: Vec<Detail>,
    /// What the shim has said about the call, in order. Each check may add to it.
    pub info: Vec<CallInfo>,
    pub streams: StreamLinks,
    pub outcome: Outcome,
    pub uses: Vec<Use>,
    pub operands: Vec<LibraryOperand>,
    /// What counts as dead since the entry, unless the call fails.
    pub releasing: Vec<ObjectId>,
}

fn applicable<'a>(fields: &'static [Field], values: &'a [u64]) -> impl Iterator<Item = (&'static Field, u64)> + 'a {
    fields.iter().zip(values).filter(|(field, _)| field.applies(values)).map(|(field, value)| (field, *value))
}

impl Outcome {
    pub fn describe(self, layer: Layer) -> String {
        match self {
            Self::Returned(status) => format!("returned {}", status_name(layer, status)),
            Self::Interrupted(Ending::Killed(signal)) => format!("the program died of {signal} inside this call"),
            Self::Interrupted(Ending::Vanished) => "the program died inside this call".into(),
            Self::Interrupted(Ending::Exited(_) | Ending::Replaced) => "the program ended during this call".into(),
            Self::Interrupted(Ending::Untraced) | Self::Unknown => "the trace does not show this call return".into(),
        }
    }
}

impl Call {
    pub fn new(api: &'static Api, seq: Seq, begin: Time) -> Self {
        Self {
            api,
            field_index: FieldIndex::of(api),
            depth: 0,
            seq,
            begin,
            end: begin,
            context: 0,
            values: Vec::new(),
            details: Vec::new(),
            info: Vec::new(),
            streams: StreamLinks::default(),
            outcome: Outcome::Unknown,
            uses: Vec::new(),
            operands: Vec::new(),
            releasing: Vec::new(),
        }
    }

    /// Starts another call in a cleared one, whose lists keep their capacity.
    pub fn restart(&mut self, api: &'static Api, seq: Seq, begin: Time) {
        (self.api, self.field_index, self.seq, self.begin, self.end) = (api, FieldIndex::of(api), seq, begin, begin);
        (self.streams, self.outcome) = (StreamLinks::default(), Outcome::Unknown);
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.details.clear();
        self.info.clear();
        self.uses.clear();
        self.operands.clear();
        self.releasing.clear();
    }

    /// The fields that apply, with their values. Some only apply when another field has a certain value.
    pub fn fields(&self) -> impl Iterator<Item = (&'static Field, u64)> {
        applicable(self.api.fields, &self.values)
    }

    /// The value of the field at this position, if it applies.
    pub fn field(&self, at: usize) -> Option<u64> {
        self.values.get(at).copied().filter(|_| self.api.fields[at].applies(&self.values))
    }

    /// The fields of every element of every list.
    pub fn elements(&self) -> impl Iterator<Item = (&'static Field, u64)> {
        (0..self.api.lists.len()).flat_map(|index| self.list(index).flatten())
    }

    pub fn list(&self, index: usize) -> impl Iterator<Item = impl Iterator<Item = (&'static Field, u64)>> {
        let element = self.api.lists[index].element;
        let words = self.details.iter().find_map(|detail| match detail {
            Detail::List(at, words) if usize::from(*at) == index => Some(words.as_slice()),
            _ => None,
        });
        words.unwrap_or_default().chunks_exact(element.len()).map(move |values| applicable(element, values))
    }

    pub fn value(&self, role: Role) -> Option<u64> {
        self.fields().find(|(field, _)| field.role == role).map(|(_, value)| value)
    }

    /// The value of the field that the table of calls gives this name.
    pub fn named(&self, name: &str) -> Option<u64> {
        self.fields().find(|(field, _)| field.name == name).map(|(_, value)| value)
    }

    /// The latest of the call's infos that `pick` takes.
    pub fn find_info<T>(&self, pick: impl Fn(CallInfo) -> Option<T>) -> Option<T> {
        self.info.iter().rev().copied().find_map(pick)
    }

    /// CUPTI's numbers for the work that the call queued.
    pub fn correlations(&self) -> impl Iterator<Item = u32> {
        self.info.iter().filter_map(|info| if let CallInfo::Correlation(number) = info { Some(*number) } else { None })
    }

    pub fn status(&self) -> Option<Status> {
        match self.outcome {
            Outcome::Returned(status) => Some(status),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Returned(Status::SUCCESS)
    }

    pub fn parameters(&self) -> Option<(KernelId, &ParameterBytes)> {
        self.details.iter().find_map(|detail| match detail {
            Detail::Parameters(kernel, bytes) => Some((*kernel, bytes)),
            _ => None,
        })
    }

    /// The object of the first argument with `role`.
    pub fn object(&self, role: Role) -> Option<ObjectId> {
        self.uses.iter().find(|found| found.role == role)?.object
    }

    /// The objects of all the arguments with `role`.
    pub fn objects(&self, role: Role) -> impl Iterator<Item = ObjectId> {
        self.uses.iter().filter(move |found| found.role == role).filter_map(|found| found.object)
    }

    pub fn host_words(&self) -> u64 {
        let mask = |detail: &Detail| if let Detail::HostWords(mask) = detail { Some(*mask) } else { None };
        self.details.iter().find_map(mask).unwrap_or(0)
    }

    pub fn uploaded(&self) -> Option<(&[[u64; 2]], bool)> {
        self.details.iter().find_map(|detail| match detail {
            Detail::Uploaded(words, is_whole) => Some((words.as_slice(), *is_whole)),
            _ => None,
        })
    }

    pub fn limits(&self) -> Option<Limits> {
        self.details.iter().find_map(|detail| if let Detail::Limits(limits) = detail { Some(*limits) } else { None })
    }

    /// Whether the call is a copy or a memset of nothing, which touches no memory.
    pub fn is_empty_transfer(&self) -> bool {
        let sizes = [Role::Bytes, Role::Width, Role::Height, Role::Depth];
        matches!(self.api.effect, Effect::Copy | Effect::Memset)
            && self.fields().any(|(field, value)| value == 0 && sizes.contains(&field.role))
    }
}
