//! The kernels and modules that have been launched, and which launches are to be checked.

use super::code::{Code, Copies};
use crate::checks::launch::Shape;
use crate::cuda::driver::{Driver, KernelInfo};
use crate::cuda::functions::result_of;
use crate::os;
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::libraries::{LibraryRole, is_library_kernel};
use rangemap::RangeMap;
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Past this many kernels and shapes, the sample starts again.
const MAX_SHAPES: usize = 1 << 20;
/// A module is unpatched after this many unchecked launches in a row. Each time, it takes twice as many as the last.
const FIRST_PATIENCE: u32 = 16;
const MOST_PATIENCE: u32 = 1024;
/// After this many launches in a row that are past the sample, the program counts as warm.
const WARM_AFTER: u32 = 256;

pub struct Module {
    pub handle: u64,
    pub context: u64,
    pub code: Option<Arc<Code>>,
    /// Its first kernel is a library's own.
    pub is_from_library: bool,
    pub is_patched: AtomicBool,
    pub was_refused: AtomicBool,
    /// An executable graph may hold the module's patched code.
    pub is_in_graph: AtomicBool,
    unchecked_launches: AtomicU32,
    patience: AtomicU32,
}

pub struct Kernel {
    pub name: CString,
    function: u64,
    pub module: Arc<Module>,
    pub is_from_library: bool,
    pub is_from_cublas: bool,
    /// The user has given the first client a pattern for the kernels to be checked.
    pub is_asked_for: bool,
    pub marks: Marks,
    /// A client that follows what kernels write leaves this one out, while another checks it.
    pub hides_writes: bool,
    /// What the kernel's launches get, unless the sample or an obstacle says otherwise.
    pub coverage: LaunchCoverage,
    pub static_shared_bytes: u64,
    /// The offset and the size of each parameter.
    pub parameters: Vec<(usize, usize)>,
    /// `None` if the driver did not show the kernel's code.
    pub copies: Option<Copies>,
    /// The addresses of the kernel's code are in the [`Selection`].
    pub is_located: AtomicBool,
}

impl Kernel {
    pub fn has(&self, kind: Copies) -> bool {
        self.copies.is_some_and(|copies| copies.has(kind))
    }

    pub fn may_store_tiles(&self) -> bool {
        self.copies.is_none_or(|copies| copies.has(Copies::TILE_STORES))
    }
}

/// The clients' marks for a kernel, without an outside order and with one.
#[derive(Clone, Copy, Default)]
pub struct Marks(pub [u8; 2]);

impl Marks {
    pub fn of(self, has_outside_order: bool) -> u8 {
        self.0[usize::from(has_outside_order)]
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Kernel {}

/// What the driver and the launch's stack say about a kernel.
pub struct Description {
    name: CString,
    function: u64,
    module: u64,
    static_shared_bytes: u64,
    parameters: Vec<(usize, usize)>,
    launcher: String,
}

pub struct Selection {
    /// Of the clients that have one.
    patterns: Vec<(CheckId, Regex)>,
    sample: Option<u32>,
    /// Each kernel is entered under its context, once for each of its handles.
    kernels: FxHashMap<(u64, u64), Arc<Kernel>>,
    modules: FxHashMap<u64, Arc<Module>>,
    code: FxHashMap<u64, Arc<Code>>,
    by_address: RangeMap<u64, Arc<Kernel>>,
    launches: FxHashMap<(u64, Shape), u32>,
    past_sample_in_a_row: u32,
}

impl Module {
    /// Counts a launch. Returns whether the module has long been patched for nothing.
    pub fn is_idle_after(&self, is_checked: bool) -> bool {
        if is_checked || !self.is_patched.load(Relaxed) || self.is_in_graph.load(Relaxed) {
            self.unchecked_launches.store(0, Relaxed);
            return false;
        }
        self.unchecked_launches.fetch_add(1, Relaxed) >= self.patience.load(Relaxed)
    }

    pub fn was_never_unpatched(&self) -> bool {
        self.patience.load(Relaxed) == FIRST_PATIENCE
    }

    pub fn note_unpatched(&self) {
        self.is_patched.store(false, Relaxed);
        self.patience.store((self.patience.load(Relaxed) * 2).min(MOST_PATIENCE), Relaxed);
    }
}

impl Description {
    /// `known_name` is for a driver that tells none.
    ///
    /// # Safety
    /// The program must be launching `handle`, or putting it in a graph.
    pub unsafe fn ask(driver: &Driver, handle: u64, known_name: Option<Vec<u8>>) -> Option<Self> {
        const STATIC_SHARED_BYTES: u32 = 1;
        let cuda = &driver.device_api;
        // SAFETY: the program's own call is about to use the handle in the same way.
        let KernelInfo { name, parameters } = unsafe { driver.kernel(handle) };
        let name = CString::new(known_name.unwrap_or(name)).ok();
        let function = result_of(|function| cuda.get_kernels_function(function, handle)).unwrap_or(handle);
        let module = result_of(|module| cuda.get_module(module, function));
        let shared = result_of(|bytes| cuda.get_function_attribute(bytes, STATIC_SHARED_BYTES, function));
        // These questions end in errors, which must not be taken for the program's.
        driver.new_log();
        let (name, static_shared_bytes) = (name.filter(|name| !name.is_empty())?, shared.ok()?.into());
        Some(Self { name, function, module: module.ok()?, static_shared_bytes, parameters, launcher: launcher() })
    }
}

/// The path of the module that is making the call, apart from the runtime.
fn launcher() -> String {
    let outside = os::unwind::backtrace().into_iter().filter(|address| !os::modules::is_ours(*address as usize));
    let paths = outside.filter_map(|address| os::modules::describe(address as usize));
    let mut paths = paths.map(|module| String::from_utf8_lossy(&module.path).into_owned());
    paths.find(|path| !LibraryRole::Runtime.fits(path)).unwrap_or_default()
}

impl Selection {
    pub fn new(patterns: Vec<(CheckId, Regex)>, sample: Option<u32>) -> Self {
        Self {
            patterns,
            sample,
            kernels: FxHashMap::default(),
            modules: FxHashMap::default(),
            code: FxHashMap::default(),
            by_address: RangeMap::new(),
            launches: FxHashMap::default(),
            past_sample_in_a_row: 0,
        }
    }

    pub fn kernel(&self, context: u64, handle: u64) -> Option<&Arc<Kernel>> {
        self.kernels.get(&(context, handle))
    }

    /// `assess` fills in what the clients make of the kernel.
    pub fn add_kernel(
        &mut self,
        context: u64,
        handle: u64,
        description: Description,
        assess: impl FnOnce(&mut Kernel, &Self),
    ) -> Arc<Kernel> {
        let Description { name, function, module, static_shared_bytes, parameters, launcher } = description;
        let is_from_library = is_library_kernel(&launcher, name.to_bytes());
        let module = self.modules.entry(module).or_insert_with(|| {
            Arc::new(Module {
                handle: module,
                context,
                code: self.code.get(&module).cloned(),
                is_from_library,
                is_patched: false.into(),
                was_refused: false.into(),
                is_in_graph: false.into(),
                unchecked_launches: 0.into(),
                patience: FIRST_PATIENCE.into(),
            })
        });
        let (module, bytes) = (module.clone(), name.to_bytes());
        let coverage = if LibraryRole::Communication.fits(&launcher) {
            LaunchCoverage::Communication
        } else {
            LaunchCoverage::Checked
        };
        let mut kernel = Kernel {
            copies: module.code.as_ref().map(|code| code.copies_of(bytes)),
            parameters,
            name,
            function,
            module,
            is_from_library,
            is_from_cublas: LibraryRole::Cublas.fits(&launcher),
            is_asked_for: false,
            marks: Marks::default(),
            hides_writes: false,
            coverage,
            static_shared_bytes,
            is_located: false.into(),
        };
        assess(&mut kernel, self);
        let kernel = Arc::new(kernel);
        self.kernels.extend([handle, function].map(|key| ((context, key), kernel.clone())));
        kernel
    }

    pub fn pattern(&self, check: CheckId) -> Option<&Regex> {
        self.patterns.iter().find_map(|(id, pattern)| (*id == check).then_some(pattern))
    }

    /// A pattern may be written for the mangled name or for the one in the source.
    pub fn matches(&self, check: CheckId, name: &[u8]) -> bool {
        let Some(pattern) = self.pattern(check) else { return true };
        let plain = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with(b"_Z"));
        let demangled = symbol.and_then(|symbol| symbol.demangle_with_options(&plain).ok());
        pattern.is_match(&String::from_utf8_lossy(name)) || demangled.is_some_and(|name| pattern.is_match(&name))
    }

    /// Counts a launch towards the sample.
    pub fn choose(&mut self, kernel: &Kernel, shape: Shape) -> LaunchCoverage {
        let Some(sample) = self.sample.filter(|_| kernel.coverage.is_checked()) else { return kernel.coverage };
        if self.launches.len() == MAX_SHAPES {
            self.launches.clear();
        }
        let launches = self.launches.entry((kernel.function, shape)).or_default();
        if *launches == sample {
            self.past_sample_in_a_row = self.past_sample_in_a_row.saturating_add(1);
            return LaunchCoverage::PastSample;
        }
        (*launches, self.past_sample_in_a_row) = (*launches + 1, 0);
        kernel.coverage
    }

    pub fn is_warm(&self) -> bool {
        self.past_sample_in_a_row > WARM_AFTER
    }

    pub fn locate(&mut self, kernel: &Arc<Kernel>, code: Range<u64>) {
        if !code.is_empty() {
            self.by_address.insert(code, kernel.clone());
        }
    }

    /// The kernel that has an instruction, and the instruction's offset.
    pub fn kernel_at(&self, pc: u64) -> Option<(Arc<Kernel>, u64)> {
        self.by_address.get_key_value(&pc).map(|(code, kernel)| (kernel.clone(), pc - code.start))
    }

    pub fn load_module(&mut self, module: u64, code: Option<Code>) {
        self.code.extend(code.map(|code| (module, Arc::new(code))));
    }

    pub fn unload_module(&mut self, module: u64) {
        self.code.remove(&module);
        self.forget(|known| known.handle == module);
    }

    /// Forgets modules, whose handles may be reused. Their addresses are kept, for the reports that have not been read yet.
    pub fn forget(&mut self, is_gone: impl Fn(&Module) -> bool) {
        if self.modules.extract_if(|_, module| is_gone(module)).count() > 0 {
            let gone = self.kernels.extract_if(|_, kernel| is_gone(&kernel.module));
            let functions: Vec<_> = gone.map(|(_, kernel)| kernel.function).collect();
            self.launches.retain(|(function, _), _| !functions.contains(function));
        }
    }
}
