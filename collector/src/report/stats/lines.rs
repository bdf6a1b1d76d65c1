//! The lines that blocks are put down to. Each has one name, however many stacks pass through it.

use crate::event::{Catalog, PYTHON_MODULE, ProcessId, StackId};
use crate::frameworks::{self, is_backward_thread, is_users_python};
use crate::model::CallSite;
use crate::report::stacks::{Frame, Stack};
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::pool::Pool;
use rustc_hash::FxHashMap;

/// How many frames tell two places in native code apart.
const FRAMES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LineId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PythonLine {
    id: LineId,
    is_users: bool,
    /// Python is not on this line: autograd is running the backward pass of an operator there.
    is_forward: bool,
}

pub struct Lines<'a> {
    /// The catalog comes from an earlier pass, since symbols come later in a trace than the stacks that need them.
    catalog: &'a Catalog,
    names: Vec<String>,
    ids: FxHashMap<String, LineId>,
    in_python: FxHashMap<Option<StackId>, Option<PythonLine>>,
    /// The line of each stack that has none of the user's Python, by the line that Python was last seen on.
    elsewhere: FxHashMap<(Option<StackId>, Option<PythonLine>), LineId>,
    latest: FxHashMap<ProcessId, PythonLine>,
}

fn joined<'a>(frames: impl Iterator<Item = &'a Frame>) -> Option<String> {
    frames.map(ToString::to_string).reduce(|inner, outer| format!("{inner} < {outer}"))
}

/// The user's frame that made a call, and its first callers.
pub fn place(catalog: &Catalog, stack: Option<StackId>) -> String {
    let stack = Stack::of(catalog, stack);
    joined(stack.lead_and_callers().take(FRAMES)).unwrap_or_else(|| stack.location())
}

fn is_in_framework(frame: &Frame) -> bool {
    frame.module.as_ref().is_some_and(|name| LibraryRole::Standalone.fits(name))
        || frame.file.as_deref().is_some_and(frameworks::is_header)
}

/// A pool that speaks NVTX may be the user's own code, so there only the callers tell its blocks apart.
fn native_place(catalog: &Catalog, id: Option<StackId>, pool: Pool) -> String {
    let stack = Stack::of(catalog, id);
    let frames = stack.lead_and_callers().skip_while(|frame| is_in_framework(frame));
    joined(frames.take(if pool == Pool::Nvtx { FRAMES } else { 1 })).unwrap_or_else(|| place(catalog, id))
}

impl<'a> Lines<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            names: Vec::new(),
            ids: FxHashMap::default(),
            in_python: FxHashMap::default(),
            elsewhere: FxHashMap::default(),
            latest: FxHashMap::default(),
        }
    }

    pub fn name(&self, id: LineId) -> &str {
        &self.names[id.0]
    }

    /// Takes note of a launch, a transfer or a block, for the threads that work on Python's behalf.
    pub fn follow(&mut self, process: ProcessId, stack: Option<StackId>) {
        if let Some(line) = self.python_line(stack).filter(|line| !line.is_forward) {
            let latest = self.latest.entry(process).or_insert(line);
            if line.is_users || !latest.is_users {
                *latest = line;
            }
        }
    }

    pub fn of_block(&mut self, process: ProcessId, site: CallSite, pool: Pool) -> LineId {
        self.follow(process, site.stack);
        let (own, latest) = (self.python_line(site.stack), self.latest.get(&process).copied());
        if let Some(line) = own.filter(|line| line.is_forward || own == latest) {
            return line.id;
        }
        if let Some(known) = self.elsewhere.get(&(site.stack, latest)) {
            return *known;
        }
        let is_backward = self.catalog.thread(site.thread).is_some_and(|thread| is_backward_thread(&thread.name));
        let name = match (own, latest) {
            (_, Some(latest)) if is_backward => format!("the backward pass after {}", self.name(latest.id)),
            (Some(own), _) => return *self.elsewhere.entry((site.stack, latest)).or_insert(own.id),
            (None, Some(latest)) => format!("a native thread after {}", self.name(latest.id)),
            (None, None) => native_place(self.catalog, site.stack, pool),
        };
        let id = self.id_of(name.clone(), name);
        *self.elsewhere.entry((site.stack, latest)).or_insert(id)
    }

    fn python_line(&mut self, stack: Option<StackId>) -> Option<PythonLine> {
        if let Some(known) = self.in_python.get(&stack) {
            return *known;
        }
        let frames = Stack::of(self.catalog, stack);
        let mut users = frames.lead_and_callers();
        let line = users.find(|frame| frame.module.as_deref() == Some(PYTHON_MODULE)).and_then(|frame| {
            let (file, number) = (frame.file.as_deref()?, frame.line?);
            let is_forward = frames.leads_with_forward_line();
            let pass = if is_forward { "the backward pass of " } else { "" };
            // A comprehension or a lambda is another function on the same line.
            Some(PythonLine {
                id: self.id_of(format!("{pass}{file}:{number}"), format!("{pass}{frame}")),
                is_users: is_users_python(file),
                is_forward,
            })
        });
        *self.in_python.entry(stack).or_insert(line)
    }

    fn id_of(&mut self, key: String, name: String) -> LineId {
        *self.ids.entry(key).or_insert_with(|| {
            self.names.push(name);
            LineId(self.names.len() - 1)
        })
    }
}
