//! Finds the registered strings in the payloads of XLA's ranges, by the names that its schemas give them.

use cutrace_wire::hlo::ThunkText;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

/// A registered string. It is never freed, so its address identifies it.
pub type Registered = Option<&'static String>;

pub const DOMAIN: &str = "TSL";
/// The id and the version of NVTX's payload extension.
pub const MODULE_ID: u16 = 2;
pub const MAJOR_VERSION: u16 = 1;
/// The type of a range's payload that points to a [`Payload`].
pub const EXTENDED: u32 = 0xdfbd_0009;

/// The type of a schema's entry that holds the handle of a registered string.
const REGISTERED_STRING: u64 = 80;
/// Lower ids are NVTX's own, or chosen by the program.
const FIRST_SCHEMA_ID: u64 = 1 << 32;
const NAMES: [(&CStr, ThunkText); 4] = [
    (c"Common source locations", ThunkText::CommonLines),
    (c"Source locations", ThunkText::Lines),
    (c"HLO", ThunkText::Hlo),
    (c"Called HLO", ThunkText::CalledHlo),
];

pub type Fields = [Registered; ThunkText::COUNT];
type Offsets = [Option<usize>; ThunkText::COUNT];

/// Each copy of XLA in the process registers up to four.
static SCHEMAS: [OnceLock<Offsets>; 32] = [const { OnceLock::new() }; _];

/// The start of an `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
pub struct Schema {
    _head: [u64; 4],
    entries: *const Entry,
    entry_count: usize,
    _sizes: [usize; 2],
}

/// An `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    _flags: u64,
    kind: u64,
    name: *const c_char,
    _details: [u64; 2],
    offset: usize,
    _rest: [u64; 2],
}

/// An `nvtxPayloadData_t`.
#[repr(C)]
pub struct Payload {
    schema: u64,
    size: usize,
    bytes: *const u8,
}

/// `nvtxPayloadSchemaRegister`. Other domains get 0, as they do without a tool.
pub extern "C" fn register_schema(domain: Registered, schema: Option<&Schema>) -> u64 {
    let is_wanted = |schema: &&Schema| domain.is_some_and(|name| name == DOMAIN) && !schema.entries.is_null();
    let Some(schema) = schema.filter(is_wanted) else { return 0 };
    // SAFETY: NVTX's callers promise that many entries.
    let entries = unsafe { std::slice::from_raw_parts(schema.entries, schema.entry_count) };
    let mut offsets = Offsets::default();
    // To NVTX, an offset of 0 after the first entry asks the tool to work it out. But the releases of XLA that give one
    // really mean 0.
    for entry in entries.iter().filter(|entry| entry.kind == REGISTERED_STRING && !entry.name.is_null()) {
        // SAFETY: they also promise that a name ends with a 0.
        let name = unsafe { CStr::from_ptr(entry.name) };
        if let Some((_, field)) = NAMES.iter().find(|(known, _)| *known == name) {
            offsets[*field as usize] = Some(entry.offset);
        }
    }
    SCHEMAS.iter().position(|slot| slot.set(offsets).is_ok()).map_or(0, |at| FIRST_SCHEMA_ID + at as u64)
}

impl Payload {
    /// # Safety
    /// The payload must be as its schema describes it, with strings that the shim has registered.
    pub unsafe fn fields(&self) -> Fields {
        let schema = SCHEMAS.get(self.schema.wrapping_sub(FIRST_SCHEMA_ID) as usize).and_then(OnceLock::get);
        let offsets = schema.filter(|_| !self.bytes.is_null()).copied().unwrap_or_default();
        offsets.map(|offset| {
            let offset = offset.filter(|offset| offset.saturating_add(size_of::<Registered>()) <= self.size)?;
            // SAFETY: the caller's promise.
            unsafe { self.bytes.add(offset).cast::<Registered>().read_unaligned() }
        })
    }
}
