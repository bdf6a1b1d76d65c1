//! Resolves a stack into frames, and finds the frame that a message leads with: the user's own call.

use super::python_frames::users_frames;
use crate::event::{Catalog, CompiledOperation, OPERATION_MODULE, PYTHON_MODULE, StackId, Symbol};
use crate::frameworks::python::{self, PythonFrame};
use crate::frameworks::{dynamo, is_compiler, is_generated_python, is_tuner, is_users_python, nvidia};
use cutrace_wire::libraries::{LibraryRole, Names};
use cutrace_wire::record::BACKWARD_OF;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// The folders of the system's headers, which are inlined into the user's code.
const SYSTEM_HEADERS: [&str; 5] =
    ["/VC/Tools/MSVC/", "/vctools/crt/", "/Windows Kits/", "/usr/include/", "/include/c++/"];
/// The stubs that nvcc generates for a launch are among this many innermost frames.
const LAUNCH_STUB_DEPTH: usize = 8;
const UNKNOWN_PLACE: &str = "an unknown place";
const SYSTEM_LIBRARIES: Names = Names::Library(&[
    "c.so",
    "stdc++",
    "pthread.so",
    "ntdll.",
    "kernel32.",
    "kernelbase.",
    "ucrtbase",
    "msvcrt.",
    "cutrace.",
]);

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The line's text, if it is in a notebook's cell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The file name of the executable or library.
    pub module: Option<String>,
    /// The return address, as the module's file gives it.
    pub offset: u64,
    /// The frame is in CUDA, the system or a Python package, and so is not the user's.
    #[serde(skip)]
    foreign: bool,
    /// Its module is a Python interpreter, or came with one or with a package, or a package has generated it.
    #[serde(skip)]
    in_package: bool,
}

/// What all frames on one line have in common, as a comprehension and the function around it do. A frame without a line
/// has its module and its offset here.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub number: u64,
}

/// A call's frames, innermost first, with one for each inlined function.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Stack {
    frames: Vec<Frame>,
    #[serde(skip)]
    compiled_operation: Option<Arc<CompiledOperation>>,
}

impl Frame {
    fn is_python(&self) -> bool {
        self.module.as_deref() == Some(PYTHON_MODULE) && !self.is_backward_marker()
    }

    /// Whether it stands between the frames of a backward pass and those of its forward operator.
    pub fn is_backward_marker(&self) -> bool {
        self.function.as_deref() == Some(BACKWARD_OF)
    }

    pub fn is_users_python(&self) -> bool {
        self.is_python() && !self.foreign
    }

    fn is_installed(&self) -> bool {
        self.in_package
            || self.file.as_deref().is_some_and(|file| python::is_installed(file) || is_generated_python(file))
    }

    fn is_launch_stub(&self) -> bool {
        self.function.as_deref().is_some_and(nvidia::is_launch_stub)
    }

    fn is_users(&self) -> bool {
        let is_header =
            |file: &str| nvidia::is_header(file) || SYSTEM_HEADERS.iter().any(|folder| file.contains(folder));
        let in_headers = self.file.as_deref().is_some_and(is_header);
        let in_runtime = self.file.is_none() && self.function.as_deref().is_some_and(nvidia::is_runtime_function);
        !(self.foreign || in_headers || in_runtime)
    }

    /// What stays the same when a loop is unrolled or a function is inlined twice.
    pub fn identity(&self) -> impl std::hash::Hash + Eq {
        (&self.function, &self.file, self.line, &self.module, self.line.is_none().then_some(self.offset))
    }

    pub fn to_line(&self) -> Line {
        match (&self.file, self.line) {
            (Some(file), Some(number)) => Line { file: file.clone(), number: number.into() },
            _ => Line { file: self.module.clone().unwrap_or_default(), number: self.offset },
        }
    }

    /// Whether it is the user's own compiled code, and has no line.
    pub fn lacks_debug_information(&self) -> bool {
        self.line.is_none() && self.module.is_some() && self.is_users() && !self.is_python() && !self.in_package
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (&self.file, self.line, &self.module) {
            _ if self.is_backward_marker() => return out.write_str("the backward pass of"),
            (.., Some(module)) if module == OPERATION_MODULE => {
                return write!(out, "{}, compiled by XLA", self.function.as_deref().unwrap_or_default());
            }
            (Some(file), Some(line), _) => format!("{}:{line}", super::source::short_path(file)),
            (.., Some(module)) => format!("{module}+{:#x}", self.offset),
            _ if self.offset == 0 => "an unknown line".into(),
            _ => format!("{:#x}", self.offset),
        };
        match &self.function {
            Some(function) => write!(out, "{} at {place}", crate::text::shorten(function)),
            None => out.write_str(&place),
        }
    }
}

fn python_frames(frames: &[Frame]) -> Vec<PythonFrame<'_>> {
    let python = frames.iter().filter(|frame| frame.is_python()).map(|frame| PythonFrame {
        function: frame.function.as_deref().unwrap_or_default(),
        file: frame.file.as_deref().unwrap_or_default(),
    });
    python.collect()
}

impl Stack {
    pub fn of(catalog: &Catalog, id: Option<StackId>) -> Self {
        let unknown = [Symbol::default()];
        let frames = catalog.addresses(id).iter().flat_map(|&address| {
            let module = catalog.module(address.module);
            let foreign = module.is_some_and(|module| {
                module.is(LibraryRole::Runtime)
                    || module.is(LibraryRole::Nvidia)
                    || module.is(LibraryRole::NeverUsers)
                    || module.path == OPERATION_MODULE
                    || module.name().starts_with("ld-linux")
                    || SYSTEM_LIBRARIES.fit(&module.path)
            });
            let symbols = Some(catalog.symbols(address)).filter(|symbols| !symbols.is_empty()).unwrap_or(&unknown);
            symbols.iter().cloned().map(move |Symbol { function, file, line }| Frame {
                function,
                file: file.filter(|file| !file.is_empty()),
                line,
                source: catalog.source_line(address).map(String::from),
                module: module.map(|module| module.name().into()),
                in_package: module.is_some_and(|module| {
                    python::is_installed(&module.path)
                        || is_generated_python(&module.path)
                        || module.is(LibraryRole::Standalone)
                        || python::is_interpreter(module.name())
                }),
                offset: address.offset,
                foreign,
            })
        });
        let mut frames: Vec<Frame> = frames.collect();
        if frames.iter().any(Frame::is_python) {
            let mut is_users = users_frames(&python_frames(&frames)).into_iter();
            for frame in &mut frames {
                frame.foreign |= if frame.is_python() {
                    is_users.next() == Some(false)
                } else {
                    frame.line.is_none() || frame.is_installed()
                };
            }
        }
        Self { frames, compiled_operation: catalog.operation(id).cloned() }
    }

    pub fn on_device(symbols: Vec<Symbol>) -> Self {
        let frame = |Symbol { function, file, line }| Frame {
            function,
            file,
            line,
            source: None,
            module: None,
            offset: 0,
            foreign: false,
            in_package: false,
        };
        Self { frames: symbols.into_iter().map(frame).collect(), compiled_operation: None }
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The innermost Python frame, which may be in a package.
    pub fn innermost_python(&self) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.is_python())
    }

    /// Whether a framework made the call while it compiled or tuned, which its cache may spare a later run.
    pub fn is_in_compiler(&self) -> bool {
        python_frames(&self.frames).iter().any(|frame| is_compiler(frame.file) || is_tuner(frame.file, frame.function))
    }

    /// The user's function whose compiled code made the call.
    pub fn compiled_function(&self) -> Option<&Frame> {
        let at = dynamo::compiled_function(&python_frames(&self.frames), is_users_python)?;
        self.frames.iter().filter(|frame| frame.is_python()).nth(at)
    }

    /// The step of a function that XLA has compiled, if one made the call.
    pub fn compiled_operation(&self) -> Option<&CompiledOperation> {
        self.compiled_operation.as_deref()
    }

    /// The user's other lines that XLA has fused into the call's kernel, each with its operations.
    pub fn fused_lines(&self) -> Vec<(Self, Vec<&str>)> {
        let mut lines: Vec<(&Symbol, Vec<&str>)> = Vec::new();
        let is_lead =
            |line: &Symbol| self.lead().is_some_and(|lead| (&lead.file, lead.line) == (&line.file, line.line));
        for line in self.compiled_operation.iter().flat_map(|operation| &operation.lines).filter(|line| !is_lead(line))
        {
            match lines.iter_mut().find(|(known, _)| (&known.file, known.line) == (&line.file, line.line)) {
                Some((_, operations)) => operations.extend(line.function.as_deref()),
                None => lines.push((line, Vec::from_iter(line.function.as_deref()))),
            }
        }
        let alone = |line: &Symbol| Self::on_device(vec![Symbol { function: None, ..line.clone() }]);
        lines.into_iter().map(|(line, operations)| (alone(line), operations)).collect()
    }

    /// The frames from the user's own call outwards.
    pub fn outwards_from_user(&self) -> &[Frame] {
        let after_stubs =
            self.frames.iter().take(LAUNCH_STUB_DEPTH).rposition(Frame::is_launch_stub).map_or(0, |stub| {
                let wrapper = self.frames.get(stub + 1).and_then(|frame| frame.function.as_deref());
                stub + 1 + usize::from(wrapper.is_some_and(|name| self.is_kernel_wrapper(stub, name)))
            });
        let first = self.frames.iter().skip(after_stubs).position(Frame::is_users).map_or(0, |at| at + after_stubs);
        &self.frames[first..]
    }

    /// Whether `name` is the wrapper that called the stub at `stub`.
    /// A stub's name holds its kernel's. With optimization the wrapper may be gone from the stack.
    fn is_kernel_wrapper(&self, stub: usize, name: &str) -> bool {
        let base = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name);
        self.frames[stub].function.as_ref().is_some_and(|stub| stub.contains(base))
    }

    /// The frame that a message leads with.
    pub fn lead(&self) -> Option<&Frame> {
        self.outwards_from_user().first()
    }

    /// The leading frame as text, such as `step at train.py:12`.
    pub fn location(&self) -> String {
        self.lead().map_or(UNKNOWN_PLACE.into(), ToString::to_string)
    }

    /// `, from step at train.py:12`, to follow the text of a call. It is empty for a stack without frames.
    pub fn source_suffix(&self) -> String {
        self.lead().map(|frame| format!(", from {frame}")).unwrap_or_default()
    }

    /// Whether the leading frame is a forward operator's, and the call was made in that operator's backward pass.
    pub fn leads_with_forward_line(&self) -> bool {
        self.frames[..self.frames.len() - self.outwards_from_user().len()].iter().any(Frame::is_backward_marker)
    }

    /// `line 12`: the line in the function of `reference` if this stack passes through that, and otherwise its own.
    pub fn line_near(&self, reference: Option<&Frame>) -> String {
        let is_beside = |frame: &&Frame| {
            reference.is_some_and(|other| {
                other.line.is_some() && (&other.function, &other.file) == (&frame.function, &frame.file)
            })
        };
        match self.outwards_from_user().iter().find(is_beside).or(self.lead()) {
            Some(Frame { line: Some(line), file, .. }) if reference.is_some_and(|other| other.file == *file) => {
                format!("line {line}")
            }
            other => other.map_or(UNKNOWN_PLACE.into(), ToString::to_string),
        }
    }

    pub fn lead_and_callers(&self) -> impl Iterator<Item = &Frame> {
        self.lead().into_iter().chain(self.callers())
    }

    /// The leading frame and its callers, without the marker of a backward pass, which is no line.
    pub fn users_lines(&self) -> impl Iterator<Item = &Frame> {
        self.lead_and_callers().filter(|frame| !frame.is_backward_marker())
    }

    /// The stack that `frame`, which is one of this one's, has when it is the innermost.
    pub fn outwards_from(&self, frame: &Frame) -> Self {
        let frames = self.frames.iter().skip_while(|own| !std::ptr::eq(*own, frame)).cloned().collect();
        Self { frames, compiled_operation: None }
    }

    /// The callers of the leading frame, up to `main` or the start of the thread.
    pub fn callers(&self) -> impl Iterator<Item = &Frame> {
        let frames = self.outwards_from_user();
        let main = frames.iter().position(|frame| frame.function.as_deref() == Some("main"));
        let end = main.map_or(frames.len(), |at| at + 1);
        let is_shown = |frame: &&Frame| {
            frame.is_users() && frame.function.as_deref() != Some("_start") || frame.is_backward_marker()
        };
        frames[..end].iter().skip(1).filter(is_shown)
    }
}
