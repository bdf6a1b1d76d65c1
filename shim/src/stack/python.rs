//! Reads the calling thread's frames out of CPython 3.10 to 3.15.
//!
//! Frameworks call CUDA without the GIL. That is no obstacle: a thread's frames change only when it runs Python itself,
//! they keep their code objects alive, and what is read of those never changes.

use super::{cells, freed_code};
use crate::os;
use crate::record::session;
use cutrace_wire::record::MAX_FRAMES;
use cutrace_wire::shared::HookFailure;
use rustc_hash::FxBuildHasher;
use std::ffi::{CStr, c_char};
use std::hash::{BuildHasher, Hasher};
use std::mem::transmute;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const MAX_CHARACTERS: usize = 4096;
const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Byte offsets in one version's structs, from its headers.
struct Layout {
    version: &'static str,
    /// From the thread's state to its innermost frame, one pointer after another.
    to_frame: &'static [usize],
    // In a frame.
    previous: usize,
    code: usize,
    instruction: usize,
    entry: Entry,
    // In a code object. Without `bytecode`, a frame holds an instruction's index instead of its address.
    first_line: usize,
    file: usize,
    name: usize,
    bytecode: Option<usize>,
    /// Where the characters of an ASCII string begin, and of any other.
    characters: [usize; 2],
    /// Only builds of this version with other layouts export one of these.
    other_builds: &'static [&'static str],
}

/// How to tell where one call of the interpreter's loop began.
enum Entry {
    EachFrame,
    /// This byte of its first frame is set.
    Flag(usize),
    /// The call begins with a stub frame that has no code. This byte has a frame's owner, which for a stub is the C stack
    /// or the interpreter.
    Stub(usize),
}

/// Lower owners are a thread, a generator and a frame object.
const FIRST_STUB_OWNER: u8 = 3;
/// Since 3.14, a frame's reference to its code says in these bits whether it is counted.
const TAG_BITS: usize = 3;

/// A sign of `Py_TRACE_REFS`, except from 3.14 on, where every build exports it.
const TRACES_REFERENCES: &str = "_Py_ForgetReference";
const FREE_THREADED: &str = "_Py_MergeZeroLocalRefcount";
/// With `Py_STACKREF_DEBUG`, a frame holds numbers in place of pointers.
const NUMBERS_REFERENCES: &str = "_Py_stackref_get_object";

const SINCE_3_12: Layout = Layout {
    version: "3.12.",
    to_frame: &[56, 0],
    previous: 8,
    code: 0,
    instruction: 56,
    entry: Entry::Stub(70),
    first_line: 68,
    file: 112,
    name: 128,
    bytecode: Some(192),
    characters: [40, 56],
    other_builds: &[TRACES_REFERENCES],
};

const SINCE_3_14: Layout = Layout {
    version: "3.14.",
    to_frame: &[72],
    entry: Entry::Stub(74),
    bytecode: Some(208),
    other_builds: &[FREE_THREADED, NUMBERS_REFERENCES],
    ..SINCE_3_12
};

static LAYOUTS: [Layout; 6] = [
    Layout {
        version: "3.10.",
        to_frame: &[24],
        previous: 24,
        code: 32,
        instruction: 96,
        entry: Entry::EachFrame,
        first_line: 40,
        file: 104,
        name: 112,
        bytecode: None,
        characters: [48, 72],
        other_builds: &[TRACES_REFERENCES],
    },
    Layout {
        version: "3.11.",
        to_frame: &[56, 8],
        previous: 48,
        code: 32,
        instruction: 56,
        entry: Entry::Flag(68),
        first_line: 72,
        file: 112,
        name: 128,
        bytecode: Some(184),
        characters: [48, 72],
        other_builds: &[TRACES_REFERENCES],
    },
    SINCE_3_12,
    Layout {
        version: "3.13.",
        to_frame: &[72],
        bytecode: Some(200),
        other_builds: &[FREE_THREADED, TRACES_REFERENCES],
        ..SINCE_3_12
    },
    SINCE_3_14,
    Layout { version: "3.15.", ..SINCE_3_14 },
];

pub struct Interpreter {
    layout: &'static Layout,
    this_thread: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> i32,
    line_at: unsafe extern "C" fn(code: usize, offset: i32) -> i32,
    pub module: Range<u64>,
    pub main_loop: Range<u64>,
    /// A frame has been in a notebook's cell.
    has_cells: AtomicBool,
    /// [`freed_code`] covers this interpreter.
    is_watched: AtomicBool,
}

/// A place in Python code. The name, the file and the first line tell a code object from an earlier one at its address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    code: usize,
    offset: i32,
    /// In a notebook, this holds a [`Layout::fingerprint`] instead.
    first_line: u32,
    name: usize,
    file: usize,
}

/// What is known of a [`Frame`] after its code object has gone.
#[derive(Clone)]
pub struct SourceLine {
    pub function: String,
    pub file: String,
    /// It is 0 where there is none.
    pub line: u32,
}

impl Frame {
    /// All its fields in one word.
    pub fn digest(self) -> u64 {
        let numbers = u64::from(self.first_line) << 32 | u64::from(self.offset as u32);
        let objects = self.code as u64 ^ (self.name as u64).rotate_left(21) ^ (self.file as u64).rotate_left(42);
        objects.wrapping_mul(ODD_MULTIPLIER).rotate_left(32) ^ numbers
    }
}

/// # Safety
/// `object` must be a live struct of the interpreter that has a `T` at `offset`.
#[inline(always)]
unsafe fn field<T>(object: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { ((object + offset) as *const T).read() }
}

/// # Safety
/// As for [`field`], with a pointer there.
#[inline(always)]
unsafe fn follow(object: usize, offset: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    Some(unsafe { field(object, offset) }).filter(|next| *next != 0)
}

impl Layout {
    /// Tells a code object from an earlier one at its address with the same name and first line. IPython makes and frees
    /// one for each statement of a cell, and all are `<module>` at line 1. The result is never 0.
    ///
    /// # Safety
    /// `code` must be a live code object.
    #[inline(never)]
    unsafe fn fingerprint(&self, code: usize, first_line: u32) -> u32 {
        // These are offsets in a `str` and in a `bytes`. In every version, a code object's table of lines follows its name.
        const HASH: usize = 24;
        const LENGTH: usize = 16;
        const BYTES: usize = 32;
        // SAFETY: the caller's promise. A code object keeps its file's name and its table alive.
        unsafe {
            let (file, table): (usize, usize) = (field(code, self.file), field(code, self.name + size_of::<usize>()));
            let length = if first_line == 1 { field(table, LENGTH) } else { 0 };
            let lines = std::slice::from_raw_parts((table + BYTES) as *const u8, length);
            (FxBuildHasher.hash_one((first_line, file, field::<u64>(file, HASH), lines)) as u32).max(1)
        }
    }
}

impl Interpreter {
    /// The module at `address`, if it is an interpreter with a known layout. The collector is told of any other.
    pub fn at(address: usize) -> Option<Self> {
        os::modules::with_module_at(address, |module| module.export("Py_GetVersion"))??;
        let interpreter = Self::with_known_layout(address);
        if interpreter.is_none() {
            session::note_hook_failure(HookFailure::PythonUnsupported);
        }
        interpreter
    }

    pub fn with_known_layout(address: usize) -> Option<Self> {
        os::modules::with_module_at(address, |module| {
            let function = |name| module.export(name).map(|address| address as *const ());
            let wide = |range: Range<usize>| range.start as u64..range.end as u64;
            // SAFETY: these are the functions' signatures in every version, and none of them needs the GIL.
            unsafe {
                let version = CStr::from_ptr(transmute::<*const (), unsafe extern "C" fn() -> *const c_char>(
                    function("Py_GetVersion")?,
                )());
                let layout = LAYOUTS.iter().find(|layout| version.to_bytes().starts_with(layout.version.as_bytes()))?;
                if layout.other_builds.iter().any(|name| function(name).is_some()) {
                    return None;
                }
                Some(Self {
                    layout,
                    this_thread: transmute::<*const (), unsafe extern "C" fn() -> usize>(function(
                        "PyGILState_GetThisThreadState",
                    )?),
                    is_finalizing: transmute::<*const (), unsafe extern "C" fn() -> i32>(
                        function("Py_IsFinalizing").or(function("_Py_IsFinalizing"))?,
                    ),
                    line_at: transmute::<*const (), unsafe extern "C" fn(usize, i32) -> i32>(function(
                        "PyCode_Addr2Line",
                    )?),
                    module: wide(module.addresses()),
                    main_loop: wide(module.exported_range("_PyEval_EvalFrameDefault")?),
                    has_cells: false.into(),
                    is_watched: false.into(),
                })
            }
        })?
    }

    /// The addresses of this thread's frames, innermost first.
    #[inline(always)]
    fn raw_frames(&self) -> impl Iterator<Item = usize> {
        let Layout { to_frame, previous, .. } = *self.layout;
        // SAFETY: the state is this thread's, unless the interpreter is shutting down and may have freed it. Each frame
        // is one that the thread is in, and each read follows the layout of this version.
        unsafe {
            let state = ((self.is_finalizing)() == 0).then(|| (self.this_thread)()).filter(|state| *state != 0);
            let first = state.and_then(|state| to_frame.iter().try_fold(state, |object, at| follow(object, *at)));
            std::iter::successors(first, move |frame| follow(*frame, previous)).take(MAX_FRAMES)
        }
    }

    /// Every call of a framework runs this, so it reads no code object. Equal hashes mean equal frames, but the same frames
    /// get another hash whenever the interpreter frees some code.
    #[inline(always)]
    pub fn hash_addresses(&self, hasher: &mut impl Hasher) {
        if !self.is_watched.load(Acquire) {
            self.hash_frames(hasher);
            return;
        }
        let Layout { code, instruction, .. } = *self.layout;
        hasher.write_u64(freed_code::count());
        for frame in self.raw_frames() {
            // SAFETY: the thread is in this frame. The lower half of an instruction's address tells it from the others of its
            // code object.
            let (object, offset): (u64, u32) = unsafe { (field(frame, code), field(frame, instruction)) };
            hasher.write_u64(object.wrapping_mul(ODD_MULTIPLIER).rotate_left(32) ^ u64::from(offset));
        }
    }

    /// Hashes [`Self::frames`], and returns whether there are any.
    #[inline(never)]
    pub fn hash_frames(&self, hasher: &mut impl Hasher) -> bool {
        let last = self.frames().fold(None, |last, (frame, _)| {
            hasher.write_u64(frame.map_or(0, Frame::digest));
            frame.or(last)
        });
        // SAFETY: the thread is in that frame, which keeps its code object alive.
        if last.is_some_and(|frame| !self.is_watched.load(Acquire) && unsafe { freed_code::watch(frame.code) }) {
            self.is_watched.store(true, Release);
        }
        last.is_some()
    }

    /// This thread's frames, innermost first, each with whether it is the outermost in a call of the interpreter's loop.
    pub fn frames(&self) -> impl Iterator<Item = (Option<Frame>, bool)> {
        let (layout, has_cells) = (self.layout, self.has_cells.load(Relaxed));
        // SAFETY: each frame is one that the thread is in, and each read follows the layout of this version.
        unsafe {
            self.raw_frames().map(move |frame| {
                let is_entry = match layout.entry {
                    Entry::EachFrame => true,
                    Entry::Flag(offset) => field::<u8>(frame, offset) != 0,
                    Entry::Stub(offset) if field::<u8>(frame, offset) >= FIRST_STUB_OWNER => return (None, true),
                    Entry::Stub(_) => false,
                };
                let place = follow(frame, layout.code).map(|reference| {
                    let code = reference & !TAG_BITS;
                    let offset = match layout.bytecode {
                        Some(start) => field::<usize>(frame, layout.instruction).wrapping_sub(code + start) as i32,
                        None => field::<i32>(frame, layout.instruction).wrapping_mul(2),
                    };
                    let mut first_line = field(code, layout.first_line);
                    if has_cells && first_line != 0 {
                        first_line = layout.fingerprint(code, first_line);
                    }
                    Frame { code, offset, first_line, name: field(code, layout.name), file: field(code, layout.file) }
                });
                // Since 3.13, a much-used call of a class pushes a frame of `_Py_InitCleanup`, which not every version
                // exports. It has no lines, and one string is both its name and its file.
                let is_helper = |it: &Frame| it.first_line == 0 && it.file == it.name;
                (place.filter(|place| !is_helper(place)), is_entry)
            })
        }
    }

    /// `frame` must be one of [`Self::frames`].
    pub fn describe(&self, frame: Frame) -> SourceLine {
        // SAFETY: the thread is still in that frame, so its code object and that one's strings are alive.
        unsafe {
            let line = (self.line_at)(frame.code, frame.offset).max(0) as u32;
            let file = self.string(frame.file);
            self.has_cells.fetch_or(cells::is_cell(&file), Relaxed);
            SourceLine { function: self.string(frame.name), file, line }
        }
    }

    /// # Safety
    /// `object` must be a live `str`.
    unsafe fn string(&self, object: usize) -> String {
        const LENGTH: usize = 16;
        const STATE: usize = 32;
        // SAFETY: a compact string has its characters right after its header, each as wide as its state says.
        unsafe {
            let state: u8 = field(object, STATE);
            // The state's bits 2 to 4 are its `kind`, bit 5 is `compact` and bit 6 is `ascii`.
            let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 1 << 5 != 0, state & 1 << 6 != 0);
            let first = object + self.layout.characters[usize::from(!is_ascii)];
            let units =
                (0..if is_compact { field::<usize>(object, LENGTH).min(MAX_CHARACTERS) } else { 0 }).map(|at| {
                    match width {
                        1 => field::<u8>(first, at).into(),
                        2 => field::<u16>(first, 2 * at).into(),
                        _ => field::<u32>(first, 4 * at),
                    }
                });
            units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        }
    }
}
