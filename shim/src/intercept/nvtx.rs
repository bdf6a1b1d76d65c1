//! Receives the program's NVTX ranges, marks and names.
//!
//! Each copy of NVTX opens the library that `NVTX_INJECTION64_PATH` names, and lets it fill in tables of functions.

use crate::capture::thread_state::ThreadState;
use crate::checks::capture_range;
use crate::record::shield::shielded;
use crate::record::{backlog, session};
use crate::xla::payload::{self, Payload};
use crate::{os, xla};
use cutrace_wire::message::{Action, Annotation, Message};
use cutrace_wire::record::Builder;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Longer texts are cut off in annotations.
const MAX_CHARACTERS: usize = 1024;
/// What a push or a pop returns with no tool attached.
const NOT_TRACKED: i32 = -2;

// The values of `nvtxMessageType_t`.
const MESSAGE_ASCII: u32 = 1;
const MESSAGE_UNICODE: u32 = 2;
const MESSAGE_REGISTERED: u32 = 3;
/// `NVTX_ETID_CALLBACKS`, the id of the export table that is a [`Callbacks`].
const CALLBACKS_TABLE: u32 = 1;

/// A domain and a registered string are both just their text.
type Handle = Option<&'static String>;

/// The start of an `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _head: [u32; 4],
    payload_type: u32,
    _payload_count: u32,
    payload: usize,
    message_type: u32,
    message: usize,
}

#[repr(C)]
struct Callbacks {
    _size: usize,
    get_table: unsafe extern "C" fn(module: u32, table: &mut *const *mut usize, last: &mut u32) -> i32,
}

/// An argument that holds a text. NVTX's callers promise that it is null or valid.
trait Text: Copy {
    fn text(self) -> String;
}

impl Text for *const c_char {
    fn text(self) -> String {
        // SAFETY: see `Text`.
        let text = unsafe { self.as_ref().map(|first| CStr::from_ptr(first)) };
        text.unwrap_or_default().to_string_lossy().chars().take(MAX_CHARACTERS).collect()
    }
}

impl Text for *const os::WideChar {
    fn text(self) -> String {
        // SAFETY: see `Text`. Nothing past the first 0 is read.
        let units = (0..if self.is_null() { 0 } else { MAX_CHARACTERS }).map(|at| unsafe { *self.add(at) });
        os::decode_wide(&units.take_while(|unit| *unit != 0).collect::<Vec<_>>())
    }
}

impl Text for &str {
    fn text(self) -> String {
        self.into()
    }
}

impl Text for Handle {
    fn text(self) -> String {
        self.map(|text| text.chars().take(MAX_CHARACTERS).collect()).unwrap_or_default()
    }
}

impl Text for Option<&Attributes> {
    fn text(self) -> String {
        match self.map(|attributes| (attributes.message_type, attributes.message)) {
            Some((MESSAGE_ASCII, text)) => (text as *const c_char).text(),
            Some((MESSAGE_UNICODE, text)) => (text as *const os::WideChar).text(),
            // SAFETY: a registered string's handle came from `register`.
            Some((MESSAGE_REGISTERED, handle)) => unsafe { (handle as *const String).as_ref() }.text(),
            _ => String::new(),
        }
    }
}

/// Pushes or pops a range that reached the shim in another way than through NVTX.
#[cfg(target_os = "linux")]
pub(super) fn record_range(action: Action, domain: &str, text: &CStr) {
    record(action, domain, text.as_ptr());
}

fn record(action: Action, domain: impl Text, text: impl Text) {
    static EARLY_CALLS: AtomicU64 = AtomicU64::new(0);
    shielded(|| {
        let is_traced = session::existing().is_some();
        let is_kept = is_traced || EARLY_CALLS.fetch_add(1, Relaxed) < Annotation::MAX_EARLY;
        if !is_kept && !capture_range::follows_nvtx() {
            return;
        }
        let (tid, time) = (os::thread::id(), os::monotonic_ns());
        let annotation = Annotation { tid, time, action, domain: domain.text(), text: text.text() };
        capture_range::follow_nvtx(&annotation);
        let message = Message::Annotation(annotation);
        if is_traced {
            ThreadState::get().with_recorder(true, |recorder| recorder.message(&message));
        } else if is_kept && let Some(record) = Builder::default().message(0, &message) {
            backlog::add(record);
        }
    });
}

extern "C" fn mark_in<T: Text>(domain: Handle, text: T) {
    record(Action::Mark, domain, text);
}

extern "C" fn start_in<T: Text>(domain: Handle, text: T) -> u64 {
    static RANGES: AtomicU64 = AtomicU64::new(1);
    let id = RANGES.fetch_add(1, Relaxed);
    record(Action::Start(id), domain, text);
    id
}

extern "C" fn end_in(domain: Handle, id: u64) {
    record(Action::End(id), domain, Handle::None);
}

extern "C" fn push_in<T: Text>(domain: Handle, text: T) -> i32 {
    record(Action::Push, domain, text);
    NOT_TRACKED
}

fn is_xla(domain: Handle) -> bool {
    domain.is_some_and(|name| name == payload::DOMAIN)
}

/// Returns whether the range is to be recorded.
fn push_in_xla(range: &Attributes) -> bool {
    // SAFETY: see `Text`. A registered string's handle came from `register`, in the payload too.
    unsafe {
        let registered =
            if range.message_type == MESSAGE_REGISTERED { (range.message as *const String).as_ref() } else { None };
        let title = match range.message_type {
            MESSAGE_ASCII if range.message != 0 => CStr::from_ptr(range.message as *const c_char).to_bytes(),
            _ => registered.map_or(&[][..], String::as_bytes),
        };
        let payload = (range.payload_type == payload::EXTENDED).then_some(range.payload as *const Payload);
        xla::push(title, registered, payload.and_then(|payload| Some(payload.as_ref()?.fields())).unwrap_or_default())
    }
}

extern "C" fn push_with_attributes(domain: Handle, range: Option<&Attributes>) -> i32 {
    if range.filter(|_| is_xla(domain)).is_none_or(push_in_xla) { push_in(domain, range) } else { NOT_TRACKED }
}

extern "C" fn pop_in(domain: Handle) -> i32 {
    if !is_xla(domain) || xla::pop() {
        record(Action::Pop, domain, Handle::None);
    }
    NOT_TRACKED
}

extern "C" fn mark<T: Text>(text: T) {
    mark_in(None, text);
}

extern "C" fn start<T: Text>(text: T) -> u64 {
    start_in(None, text)
}

extern "C" fn end(id: u64) {
    end_in(None, id);
}

extern "C" fn push<T: Text>(text: T) -> i32 {
    push_in(None, text)
}

extern "C" fn pop() -> i32 {
    pop_in(None)
}

extern "C" fn name_thread<T: Text>(tid: u32, text: T) {
    record(Action::NameThread(tid), Handle::None, text);
}

extern "C" fn name_stream<T: Text>(stream: u64, text: T) {
    record(Action::NameStream(stream), Handle::None, text);
}

extern "C" fn create_domain<T: Text>(text: T) -> Handle {
    Some(Box::leak(Box::new(text.text())))
}

extern "C" fn register_wide(_: Handle, text: *const os::WideChar) -> Handle {
    create_domain(text)
}

/// XLA's strings are kept whole, since they hold a thunk's lines and shapes.
extern "C" fn register(domain: Handle, text: *const c_char) -> Handle {
    if text.is_null() || !is_xla(domain) {
        return create_domain(text);
    }
    // SAFETY: see `Text`.
    Some(Box::leak(Box::new(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())))
}

/// The driver and its debugger have copies of NVTX too. While they write a core dump, they make ranges for each block that
/// was running, which say nothing about the program.
fn is_in_driver(address: usize) -> bool {
    const NAMES: [&[u8]; 3] = [b"libcuda.so", b"libcudadebugger.so", b"nvcuda"];
    os::modules::describe(address).is_some_and(|module| {
        let file = module.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default().to_ascii_lowercase();
        NAMES.iter().any(|name| file.starts_with(name))
    })
}

/// # Safety
/// Only NVTX may call this.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    get_export_table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> i32 {
    type Narrow = *const c_char;
    type Wide = *const os::WideChar;
    type Full = Option<&'static Attributes>;
    /// Each module's number, and the functions in its table by their numbers in `nvtxTypes.h`.
    macro_rules! tables {
        ($($module:literal => [$($id:literal $function:expr),*],)*) => { [$(($module, &[$(($id, $function as *const ())),*][..])),*] };
    }
    if shielded(|| is_in_driver(get_export_table as usize)) == Some(true) {
        return 0;
    }
    // SAFETY: this is NVTX's own function, and that table has this type.
    let Some(callbacks) = (unsafe { get_export_table(CALLBACKS_TABLE) }) else { return 0 };
    for (module, functions) in tables! {
        // NVTX_CB_MODULE_CORE
        1 => [
            1 mark::<Full>, 2 mark::<Narrow>, 3 mark::<Wide>, 4 start::<Full>, 5 start::<Narrow>, 6 start::<Wide>, 7 end,
            8 push::<Full>, 9 push::<Narrow>, 10 push::<Wide>, 11 pop, 14 name_thread::<Narrow>, 15 name_thread::<Wide>
        ],
        // NVTX_CB_MODULE_CUDA
        2 => [5 name_stream::<Narrow>, 6 name_stream::<Wide>],
        // NVTX_CB_MODULE_CUDART
        4 => [3 name_stream::<Narrow>, 4 name_stream::<Wide>],
        // NVTX_CB_MODULE_CORE2
        5 => [
            1 mark_in::<Full>, 2 start_in::<Full>, 3 end_in, 4 push_with_attributes, 5 pop_in,
            10 register, 11 register_wide, 12 create_domain::<Narrow>, 13 create_domain::<Wide>
        ],
    } {
        let (mut table, mut last) = (std::ptr::null(), 0);
        // SAFETY: on success the table has slots up to `last`, each null or the address of a function pointer.
        unsafe {
            if (callbacks.get_table)(module, &mut table, &mut last) != 0 {
                for (id, function) in functions.iter().filter(|(id, _)| *id <= last) {
                    if let Some(slot) = (*table.add(*id as usize)).as_mut() {
                        *slot = *function as usize;
                    }
                }
            }
        }
    }
    1
}
