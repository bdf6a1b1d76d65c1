//! Which thunk of XLA's each thread is running, as XLA tells NVTX in its domain.
//!
//! A range encloses each run of a compiled function, and another each thunk in it. Entering one only copies a few pointers.
//! What they point to is read when a stack or a scan first needs it.

pub mod payload;

use cutrace_wire::hlo::ThunkText;
use payload::Registered;
use std::cell::{Cell, OnceCell};
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Each loop or branch takes a level or two. Deeper ranges count as a part of the last one that fitted.
const MAX_DEPTH: usize = 48;
/// How the titles of the compiler's ranges begin. A range with the first of these encloses a whole compilation.
const COMPILING: [&[u8]; 4] = [b"XlaCompile:", b"XlaCompile", b"XlaPass", b"XlaAutotun"];

/// How many threads are in the compiler's ranges.
static COMPILATIONS: AtomicUsize = AtomicUsize::new(0);

/// A thunk and its module. Between thunks, only the module's texts are there.
#[derive(Clone, Copy)]
pub struct Thunk([Registered; ThunkText::COUNT]);

#[derive(Clone, Copy)]
struct Range {
    thunk: Option<Thunk>,
    is_compiling: bool,
    is_recorded: bool,
}

struct Ranges {
    depth: Cell<usize>,
    /// The open ranges, by their depth. The one at depth 0 stands for being in no range.
    open: Vec<Cell<Range>>,
    calls: Cell<u64>,
    /// The thread has done a part of another thread's compilation, and has run no function of the program's since.
    serves_compiler: Cell<bool>,
}

thread_local! {
    /// They are on the heap, since the library's thread-locals take room from the stack of each of the program's threads.
    static RANGES: OnceCell<Box<Ranges>> = const { OnceCell::new() };
}

/// `None` if the thread has never entered a range of XLA's, or is exiting.
#[inline]
fn with_ranges<T>(work: impl FnOnce(&Ranges) -> T) -> Option<T> {
    RANGES.try_with(|ranges| ranges.get().map(|ranges| work(ranges))).ok()?
}

/// Gives the thread its ranges, unless it has them.
fn prepare() {
    #[cold]
    fn new() -> Box<Ranges> {
        let open = vec![Cell::new(Range { thunk: None, is_compiling: false, is_recorded: true }); MAX_DEPTH];
        Box::new(Ranges { depth: Cell::new(0), open, calls: Cell::new(0), serves_compiler: Cell::new(false) })
    }
    let _ = RANGES.try_with(|ranges| _ = ranges.get_or_init(new));
}

impl Ranges {
    fn innermost(&self) -> &Cell<Range> {
        &self.open[self.depth.get().min(MAX_DEPTH - 1)]
    }
}

pub fn id_of(text: Registered) -> u64 {
    text.map_or(0, |text| std::ptr::from_ref(text).addr() as u64)
}

impl Thunk {
    pub fn texts(&self) -> [Registered; ThunkText::COUNT] {
        self.0
    }

    #[cfg(target_os = "linux")]
    pub fn text(&self, which: ThunkText) -> &'static str {
        self.0[which as usize].map_or("", String::as_str)
    }

    #[cfg(target_os = "linux")]
    pub fn module(&self) -> u64 {
        id_of(self.0[ThunkText::ModuleTitle as usize])
    }

    /// No other thunk of the process has this id. It is 0 if XLA has not registered the titles.
    pub fn id(&self) -> u64 {
        id_of(self.0[ThunkText::Title as usize].or(self.0[ThunkText::ModuleTitle as usize]))
    }
}

impl PartialEq for Thunk {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Thunk {}

impl Hash for Thunk {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

/// Enters a range. `registered` is its title as a registered string, if it is one.
///
/// Returns whether the range is to be recorded as any other is. Modules and thunks are not, since stacks tell of them.
pub fn push(title: &[u8], registered: Registered, fields: payload::Fields) -> bool {
    prepare();
    with_ranges(|ranges| {
        let mut range = Range { is_recorded: false, ..ranges.innermost().get() };
        let mut texts = fields;
        if title.starts_with(b"Thunk:") {
            if let Some(outer) = range.thunk {
                texts[..ThunkText::Title as usize].copy_from_slice(&outer.0[..ThunkText::Title as usize]);
            }
            texts[ThunkText::Title as usize] = registered;
            range.thunk = Some(Thunk(texts));
        } else if title.starts_with(b"XlaModule:") {
            texts[ThunkText::ModuleTitle as usize] = registered;
            range.thunk = Some(Thunk(texts));
            ranges.calls.update(|calls| calls + 1);
            if ranges.serves_compiler.get() && COMPILATIONS.load(Relaxed) == 0 {
                ranges.serves_compiler.set(false);
            }
        } else {
            range.is_recorded = true;
            if !range.is_compiling
                && COMPILING.iter().any(|start| title.starts_with(start))
                && ranges.depth.get() + 1 < MAX_DEPTH
            {
                range.is_compiling = true;
                let is_helping = COMPILATIONS.fetch_add(1, Relaxed) > 0;
                ranges.serves_compiler.set(is_helping && !title.starts_with(COMPILING[0]));
            }
        }
        ranges.depth.update(|depth| depth + 1);
        let slot = ranges.open.get(ranges.depth.get());
        slot.inspect(|slot| slot.set(range)).is_some() && range.is_recorded
    })
    .unwrap_or(true)
}

/// Leaves a range, and returns what [`push`] did for it.
pub fn pop() -> bool {
    with_ranges(|ranges| {
        let depth = ranges.depth.replace(ranges.depth.get().saturating_sub(1));
        let Some(range) = ranges.open.get(depth).map(Cell::get) else { return false };
        if range.is_compiling && !ranges.innermost().get().is_compiling {
            COMPILATIONS.fetch_sub(1, Relaxed);
        }
        range.is_recorded
    })
    .unwrap_or(true)
}

#[inline]
pub fn current() -> Option<Thunk> {
    with_ranges(|ranges| ranges.innermost().get().thunk)?
}

/// Whether the thread's work is the compiler's own. The autotuner times its candidates on the threads that compiled them,
/// outside any range.
#[cfg(target_os = "linux")]
pub fn is_compiling() -> bool {
    COMPILATIONS.load(Relaxed) > 0
        && with_ranges(|it| it.innermost().get().is_compiling || it.serves_compiler.get()) == Some(true)
}

/// How many calls of compiled functions the thread has begun.
#[cfg(target_os = "linux")]
pub fn calls() -> u64 {
    with_ranges(|ranges| ranges.calls.get()).unwrap_or(0)
}

/// Runs `work` with the stack that the thread would have inside `thunk`. XLA enters no thunk when it launches a graph.
#[cfg(target_os = "linux")]
pub fn as_if_in(thunk: Thunk, work: impl FnOnce()) {
    prepare();
    with_ranges(|ranges| {
        let outer = ranges.innermost().replace(Range { thunk: Some(thunk), ..ranges.innermost().get() });
        work();
        ranges.innermost().set(outer);
    });
}
