//! Gets the source of a notebook's cells, which IPython keeps in `linecache` and never writes to disk.
//!
//! Reading it needs the GIL, and a hook that took that could deadlock. So the interpreter is asked to call back, which
//! its main thread does between two bytecodes.

use crate::os;
use crate::record::backlog;
use crate::record::shield::shielded;
use cutrace_wire::record::{Builder, Part, Tag};
use rustc_hash::FxHashSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

/// The rest of a longer cell is left out, since such a cell holds data and not code.
const MAX_LINES: isize = 4096;

/// Sends the backlog on the calling thread. The layer that owns the threads' rings sets it.
pub static SEND_BACKLOG: OnceLock<fn()> = OnceLock::new();

type Object = Option<NonNull<u8>>;

struct Request {
    file: CString,
    attribute_of_sys: unsafe extern "C" fn(*const c_char) -> Object,
    dictionary_of: unsafe extern "C" fn(NonNull<u8>) -> Object,
    dictionary_item: unsafe extern "C" fn(NonNull<u8>, *const c_char) -> Object,
    tuple_item: unsafe extern "C" fn(NonNull<u8>, isize) -> Object,
    list_item: unsafe extern "C" fn(NonNull<u8>, isize) -> Object,
    to_text: unsafe extern "C" fn(NonNull<u8>, *mut isize) -> *const c_char,
    clear_error: unsafe extern "C" fn(),
}

pub(super) fn is_cell(file: &str) -> bool {
    file.contains("/ipykernel_") && !file.contains("-packages/") || file.contains("ipython-input-")
}

/// The file names of the cells that a thread has asked for.
#[derive(Default)]
pub(super) struct Cells(FxHashSet<String>);

impl Cells {
    /// A frame is in `file`. IPython's names for cells end in a hash of their text, so one never stands for two versions.
    pub fn note_file(&mut self, interpreter: usize, file: &str) {
        if is_cell(file) && self.0.insert(file.into()) {
            request(interpreter, file);
        }
    }
}

/// Has the interpreter that is loaded at `address` send the cell's lines.
fn request(address: usize, file: &str) -> Option<()> {
    type AddPendingCall = unsafe extern "C" fn(unsafe extern "C" fn(*mut Request) -> c_int, *mut Request) -> c_int;
    let (add_pending_call, request) = os::modules::with_module_at(address, |python| {
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each field has that function's signature in Python's stable ABI.
                unsafe { std::mem::transmute_copy(&python.export($name)?) }
            };
        }
        let add_pending_call: AddPendingCall = function!("Py_AddPendingCall");
        let request = Request {
            file: CString::new(file).ok()?,
            attribute_of_sys: function!("PySys_GetObject"),
            dictionary_of: function!("PyModule_GetDict"),
            dictionary_item: function!("PyDict_GetItemString"),
            tuple_item: function!("PyTuple_GetItem"),
            list_item: function!("PyList_GetItem"),
            to_text: function!("PyUnicode_AsUTF8AndSize"),
            clear_error: function!("PyErr_Clear"),
        };
        Some((add_pending_call, Box::into_raw(Box::new(request))))
    })??;
    // SAFETY: this needs no GIL. `answer` takes the box, which is still ours if the interpreter's queue is full.
    unsafe { (add_pending_call(answer, request) != 0).then(|| drop(Box::from_raw(request))) }
}

unsafe extern "C" fn answer(request: *mut Request) -> c_int {
    // SAFETY: the box is from `request`. A pending call has the GIL, and no exception is set.
    shielded(|| unsafe {
        let request = Box::from_raw(request);
        request.add_lines();
        (request.clear_error)();
        SEND_BACKLOG.get().inspect(|send| send());
    });
    0
}

impl Request {
    /// The lines are `linecache.cache[file][2]`. Each reference is borrowed, and no Python code runs.
    ///
    /// # Safety
    /// The thread must have the GIL. An exception may be left set.
    unsafe fn add_lines(&self) -> Option<()> {
        // SAFETY: the caller's promise. Each function checks its object's type.
        unsafe {
            let module = (self.dictionary_item)((self.attribute_of_sys)(c"modules".as_ptr())?, c"linecache".as_ptr())?;
            let cache = (self.dictionary_item)((self.dictionary_of)(module)?, c"cache".as_ptr())?;
            let lines = (self.tuple_item)((self.dictionary_item)(cache, self.file.as_ptr())?, 2)?;
            let mut builder = Builder::default();
            for at in 0..MAX_LINES {
                let text = CStr::from_ptr((self.to_text)((self.list_item)(lines, at)?, ptr::null_mut()).as_ref()?);
                builder.begin_definition(Tag::CellLine);
                builder.push(at as u64 + 1);
                [&*self.file, text].iter().for_each(|text| builder.text(Part::Text, 0, text.to_bytes()));
                backlog::add(builder.finish());
            }
        }
        Some(())
    }
}
