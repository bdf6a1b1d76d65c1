//! What can be known about a framework. Each framework's file fills in the part that applies to it.

use super::kernel_role::KernelRole;
use cutrace_wire::libraries::Framework;
use cutrace_wire::pool::Pool;

type Texts = &'static [&'static str];

/// A remedy that each framework spells in its own way.
#[derive(Clone, Copy, PartialEq)]
pub enum Fix {
    /// One stream has to wait for another.
    Wait,
    /// A block has to outlast its use on another stream.
    KeepForStream,
    /// A block has to outlast the launches of a graph that uses it.
    KeepForGraph,
    /// A block has to outlast the use of its address.
    KeepForCall,
    /// The host has to wait for a copy.
    WaitOnHost,
    /// Small blocks must not keep large segments from being given back.
    Defragment,
    /// The program has to hold less memory, or the pool has to get more.
    HoldLess,
    /// The host has to read fewer of the device's results.
    KeepOnDevice,
    /// A copy has to use pinned memory.
    Pin,
    /// The pool has to keep its segments.
    KeepCache,
    /// The same work has to take fewer launches.
    LaunchLess,
    /// The host has to prepare the next work while the device runs.
    WorkAhead,
}

/// What a framework goes by to tell its own kernels from those that it launches for others.
pub struct Launch<'a> {
    /// The kernel's mangled name.
    pub kernel: &'a str,
    /// The path of the library that made the call.
    pub caller: &'a str,
    /// The innermost Python file, from `site-packages/` on, or nothing if that file is in no package.
    pub python_file: &'a str,
}

/// What a native function's name says about the work that a framework is doing.
pub enum Step<'a> {
    /// An operator's namespace and name, such as `aten` and `embedding`.
    Operator(&'static str, &'a str),
    /// A node of the backward pass, such as `EmbeddingBackward0`.
    BackwardNode(&'a str),
    /// The loop that runs those nodes.
    BackwardPass,
}

/// What is known about one framework. In the comments on the fields, "it" is that framework.
pub struct Facts {
    /// The owner of its rows in the table of libraries, if it has any.
    pub libraries: Option<Framework>,
    pub pool: Option<Pool>,
    /// What its users know it as, where that is not its pool's name.
    pub known_as: Option<&'static str>,
    /// Whether it makes and orders all its streams itself, so that its users have none. Its pool knows no streams.
    pub orders_own_streams: bool,
    /// Whether it updates a graph's node only when an address changes, so that a node means whatever is there at a launch.
    pub rebinds_graphs: bool,
    /// Whether a refusal without a device is one of its pool of pinned memory.
    pub has_pinned_pool: bool,
    /// Whether the program goes on after a refusal, and hears of it only when it asks for a result.
    pub defers_errors: bool,
    /// Whether its pool grows to a size that the user has set, and then stays as it is.
    pub is_pool_size_fixed: bool,
    /// Whether it tells its users a block's rounded size, so that they may go by that.
    pub shows_rounded_size: bool,
    /// Whether a block that is kept also keeps all that its gradients need.
    pub tracks_gradients: bool,
    pub fixes: &'static [(Fix, &'static str)],
    /// The folders of its C++ headers, which are inlined into the user's code.
    pub headers: Texts,
    /// The Python packages through which it launches kernels that their callers have written.
    pub launchers: Texts,
    /// Whether it wrote the file at this path.
    pub has_generated: fn(&str) -> bool,
    /// How the names begin of the kernels in those files.
    pub generated_kernels: Texts,
    /// The Python files and folders that are on the stack only while it compiles or tunes, which its cache may spare a later run.
    pub compilers: Texts,
    /// A file that is on the stack after tuning too, and the one function in it that runs only while it tunes.
    pub tuner: Option<(&'static str, &'static str)>,
    /// The folders of the Python code that launches kernels whose assertions name a Python file.
    pub asserting_launchers: Texts,
    /// Whether a launch that its own code made is of one of its own kernels.
    pub is_own_launch: fn(&Launch<'_>) -> bool,
    /// Whether a mangled name shows a kernel to be its own, whoever launched it.
    pub is_own_kernel: fn(&str) -> bool,
    /// The namespaces of the kernels whose template arguments say less than their operator's name does.
    pub operator_kernels: Texts,
    /// The role of one of its own kernels, from the mangled name.
    pub kernel_role: fn(&str) -> Option<KernelRole>,
    pub step: fn(&str) -> Option<Step<'_>>,
    /// How the names begin of the threads that run its backward pass.
    pub backward_threads: Texts,
    /// The Python files that replay a graph only after checking that their tensors are at the captured addresses.
    pub graph_checkers: Texts,
    /// A class whose blocks it uses on any stream without a wait, and why that does no harm.
    pub unordered_state: Option<(&'static str, &'static str)>,
}

impl Facts {
    pub const NONE: Self = Self {
        libraries: None,
        pool: None,
        known_as: None,
        orders_own_streams: false,
        rebinds_graphs: false,
        has_pinned_pool: false,
        defers_errors: false,
        is_pool_size_fixed: false,
        shows_rounded_size: false,
        tracks_gradients: false,
        fixes: &[],
        headers: &[],
        launchers: &[],
        has_generated: |_| false,
        generated_kernels: &[],
        compilers: &[],
        tuner: None,
        asserting_launchers: &[],
        is_own_launch: |_| true,
        is_own_kernel: |_| false,
        operator_kernels: &[],
        kernel_role: |_| None,
        step: |_| None,
        backward_threads: &[],
        graph_checkers: &[],
        unordered_state: None,
    };

    /// The framework's own words for `fix`, or `None` where the rule's help serves.
    pub fn help(&self, fix: Fix) -> Option<&'static str> {
        self.fixes.iter().find(|(known, _)| *known == fix).map(|(_, help)| *help)
    }
}
