//! A call's arguments as the timeline and the dump show them.

use crate::event::{Catalog, Detail, KernelId};
use crate::model::Call;
use crate::text::demangle;
use cutrace_wire::api::{Effect, Field, Role};
use cutrace_wire::nccl;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use std::fmt;

const DIRECTIONS: [&str; 5] = ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"];
/// A longer list of arguments is cut short here, though the trace file keeps all of it.
const ELEMENTS_SHOWN: usize = 16;

pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Hex(u64),
    Shape([u64; 3]),
    Text(&'a str),
    Elements(Vec<Value<'a>>),
    /// One parameter's bytes, shown in little-endian words.
    Bytes(&'a [u8]),
}

/// Demangles each kernel's name once.
#[derive(Default)]
pub struct KernelNames(FxHashMap<KernelId, [String; 2]>);

impl KernelNames {
    fn both(&mut self, catalog: &Catalog, id: KernelId) -> &[String; 2] {
        let whole = || catalog.kernel(id).map(|kernel| demangle(&kernel.name)).unwrap_or_default();
        self.0.entry(id).or_insert_with(|| [whole(), catalog.kernel_name(Some(id))])
    }

    pub fn whole(&mut self, catalog: &Catalog, id: KernelId) -> &str {
        &self.both(catalog, id)[0]
    }

    pub fn short(&mut self, catalog: &Catalog, id: KernelId) -> &str {
        &self.both(catalog, id)[1]
    }
}

impl Value<'_> {
    /// Whether it is an address, a handle or the like.
    pub fn is_address(&self) -> bool {
        matches!(self, Self::Hex(_))
    }
}

pub fn scalar(call: &Call, field: &Field, value: u64) -> Value<'static> {
    use Role::*;
    match field.role {
        Int | Device => Value::Signed((value as i32).into()),
        Long => Value::Signed(value as i64),
        // It has the size of an element. On aarch64, the rest of its register is garbage.
        Uint if call.api.effect == Effect::Memset => {
            Value::Unsigned(value & ((1 << (8 * call.value(ElementSize).unwrap_or(1).min(4))) - 1))
        }
        Pageable => Value::Unsigned(value),
        Direction => DIRECTIONS.get(value as usize).map_or(Value::Unsigned(value), |name| Value::Text(name)),
        NcclType => nccl::data_type(value as u32).map_or(Value::Unsigned(value), |(name, _)| Value::Text(name)),
        Reduction => nccl::reduction(value as u32).map_or(Value::Unsigned(value), Value::Text),
        Size | Bytes | Width | Height | Depth | Pitch(_) | Rows(_) | X(_) | Y(_) | Z(_) => Value::Unsigned(value),
        role if role.is_narrow() => Value::Unsigned(value),
        _ => Value::Hex(value),
    }
}

fn shape(call: &Call, axis: fn(u8) -> Role) -> Value<'static> {
    Value::Shape([0, 1, 2].map(|index| call.value(axis(index)).unwrap_or(1)))
}

fn argument<'a>(call: &'a Call, field: &'static Field, value: u64) -> Option<(&'static str, Value<'a>)> {
    let position = || call.api.fields.element_offset(field);
    Some(match field.role {
        Role::ResultSlot | Role::Params | Role::Extra | Role::Grid(1..) | Role::Block(1..) => return None,
        Role::ScalarFacts => return None,
        // A trace from before these fields were recorded has 0 for them.
        Role::Scalar(_) | Role::LibraryHandle if value == 0 => return None,
        Role::Grid(_) => ("grid", shape(call, Role::Grid)),
        Role::Block(_) => ("block", shape(call, Role::Block)),
        Role::Text => call.details.iter().find_map(|detail| match detail {
            Detail::Text(at, text) if Some(usize::from(*at)) == position() => Some((field.name, Value::Text(text))),
            _ => None,
        })?,
        Role::Array => {
            let list = call.list(call.api.lists.iter().position(|list| Some(list.pointer) == position())?);
            let values = list.take(ELEMENTS_SHOWN).flatten().map(|(field, value)| scalar(call, field, value));
            (field.name, Value::Elements(values.collect()))
        }
        _ => (field.name, scalar(call, field, value)),
    })
}

pub fn arguments<'a>(call: &'a Call, catalog: &Catalog) -> impl Iterator<Item = (&'static str, Value<'a>)> {
    let parameters = call.parameters().filter(|(_, bytes)| !bytes.is_empty()).map(|(id, bytes)| {
        let layout = catalog.kernel(id).map_or(&[][..], |kernel| &kernel.parameters);
        let values = layout.iter().filter_map(|at| bytes.get(at.offset as usize..)?.get(..at.size as usize));
        (
            "parameters",
            if layout.is_empty() { Value::Bytes(bytes) } else { Value::Elements(values.map(Value::Bytes).collect()) },
        )
    });
    call.fields().filter_map(|(field, value)| argument(call, field, value)).chain(parameters)
}

impl fmt::Display for Value<'_> {
    /// A precision limits how many words of each parameter are shown.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => write!(out, "{value}"),
            Self::Unsigned(value) => write!(out, "{value}"),
            Self::Hex(value) => write!(out, "{value:#x}"),
            Self::Shape([x, y, z]) => write!(out, "{x}x{y}x{z}"),
            Self::Text(text) => out.write_str(text),
            Self::Elements(values) => {
                for (at, value) in values.iter().enumerate() {
                    out.write_str(if at == 0 { "[" } else { ", " })?;
                    value.fmt(out)?;
                }
                out.write_str(if values.is_empty() { "[]" } else { "]" })
            }
            Self::Bytes(bytes) => {
                let limit = out.precision().unwrap_or(usize::MAX);
                for (at, chunk) in bytes.chunks(8).take(limit).enumerate() {
                    let word = chunk.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
                    write!(out, "{}{word:#x}", if at == 0 { "" } else { " " })?;
                }
                if bytes.len().div_ceil(8) > limit { write!(out, " ... ({} bytes)", bytes.len()) } else { Ok(()) }
            }
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Signed(value) => serializer.serialize_i64(*value),
            Self::Unsigned(value) => serializer.serialize_u64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            other => serializer.collect_str(&format_args!("{other:.8}")),
        }
    }
}
