//! Names the source of a call in a way that holds from one run to the next.

use crate::event::{Catalog, PYTHON_MODULE, StackId};
use crate::frameworks::is_generated_python;
use crate::report::stacks::{Frame, Operation, Stack};
use crate::rules::strong_hash;
use crate::text::file_name;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// What two calls must share, besides their operator, to be from the same place.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    /// The user's lines, and those of Python's packages.
    AllLines,
    /// This allows for another version of a package.
    UsersLines,
    /// The user's functions and the kernel. This allows for an edited program.
    UsersFunctions,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// It tells the lines of one run apart, and is `None` if the stack shows neither a line nor an operator.
    pub line: Option<u64>,
    /// It is compared with the other run's.
    pub key: u64,
    /// A compiler made the call for its own ends, as it does only when its cache is cold.
    pub is_in_compiler: bool,
}

pub struct Places<'a> {
    pub catalog: &'a Catalog,
    pub likeness: Likeness,
    known: FxHashMap<Option<StackId>, Place>,
}

/// Folders differ between machines, and the names of generated files between runs.
fn line(frame: &Frame) -> impl Hash {
    let file = frame.file.as_deref().filter(|file| !is_generated_python(file)).map(file_name);
    (&frame.function, file, frame.line, frame.line.is_none().then_some(frame.offset))
}

impl<'a> Places<'a> {
    pub fn new(catalog: &'a Catalog, likeness: Likeness) -> Self {
        Self { catalog, likeness, known: FxHashMap::default() }
    }

    pub fn of(&mut self, stack: Option<StackId>) -> Place {
        *self.known.entry(stack).or_insert_with(|| place(&Stack::of(self.catalog, stack), self.likeness))
    }
}

/// Only the stack counts. A compiler's generated files may be on this machine for one run and not for the other.
fn place(stack: &Stack, likeness: Likeness) -> Place {
    let operator = Operation::of(stack).describe();
    // Where XLA has merged two equal operations of a package, each compilation may keep the line of another.
    let has_package_lines = likeness == Likeness::AllLines && stack.compiled_operation().is_none();
    let is_wanted = |frame: &&Frame| match stack.innermost_python() {
        Some(_) if has_package_lines => frame.module.as_deref() == Some(PYTHON_MODULE),
        Some(_) => frame.is_users_python(),
        None => false,
    };
    // What is above an operator in native code is the framework's own, and changes with its version.
    let is_compiled = |frame: &&Frame| frame.line.is_some() || operator.is_none() && frame.lacks_debug_information();
    let compiled = stack.lead_and_callers().filter(is_compiled);
    let compiled = compiled.filter(|frame| frame.module.as_deref() != Some(PYTHON_MODULE));
    let frames = Vec::from_iter(compiled.chain(stack.frames().iter().filter(is_wanted)));
    let lines = strong_hash((&operator, Vec::from_iter(frames.iter().map(|frame| line(frame)))));
    let key = match likeness {
        Likeness::UsersFunctions => {
            strong_hash((&operator, Vec::from_iter(frames.iter().map(|frame| &frame.function))))
        }
        _ => lines,
    };
    // A compiled function makes all its launches from one line of the user's.
    let generated = stack.frames().iter().filter(|frame| frame.file.as_deref().is_some_and(is_generated_python));
    let generated_lines = Vec::from_iter(generated.map(|frame| frame.line));
    Place {
        is_in_compiler: stack.is_in_compiler(),
        line: (operator.is_some() || !frames.is_empty()).then(|| strong_hash((lines, generated_lines))),
        key,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Address, Event, Module, ModuleId, OPERATION_MODULE, Symbol};
    use crate::report::stacks::fixtures::{FORWARD, catalog_with_stack, generated_file};

    #[test]
    fn a_line_in_a_package_tells_places_apart_unless_xla_has_compiled_it() {
        let key = |is_compiled: bool, line_in_package: u32| {
            let mut catalog = Catalog::default();
            let [operation, package, user] =
                [(0, 0), (1, 1), (1, 2)].map(|(module, offset)| Address { module: Some(ModuleId(module)), offset });
            let at = |file: &str, line| vec![Symbol { function: None, file: Some(file.into()), line: Some(line) }];
            for event in [
                Event::Module(Module { path: OPERATION_MODULE.into() }),
                Event::Module(Module { path: PYTHON_MODULE.into() }),
                Event::Operation(operation, Default::default()),
                Event::Symbols(package, at("/site-packages/optax/transform.py", line_in_package)),
                Event::Symbols(user, at("/train.py", 62)),
                Event::Stack([operation, package, user][usize::from(!is_compiled)..].into()),
            ] {
                catalog.learn(&event);
            }
            Places::new(&catalog, Likeness::AllLines).of(Some(StackId(0))).key
        };
        assert_ne!(key(false, 294), key(false, 298));
        assert_eq!(key(true, 294), key(true, 298));
    }

    /// The place of a launch on this line of a file that Inductor has generated.
    fn compiled_place(generated: &str, line: u32, likeness: Likeness) -> Place {
        let frames = [&[("call", generated, line)][..], &FORWARD].concat();
        Places::new(&catalog_with_stack(&frames), likeness).of(Some(StackId(0)))
    }

    #[test]
    fn compiled_launches_have_the_same_places_when_their_generated_file_is_gone() {
        let (here, _folder) = generated_file("# Unsorted Source Nodes: [tanh], Original ATen: []\na.run()\nb.run()");
        let gone = "/elsewhere/torchinductor_ci/cxy.py";
        for likeness in [Likeness::AllLines, Likeness::UsersLines, Likeness::UsersFunctions] {
            assert_eq!(compiled_place(&here, 2, likeness).key, compiled_place(gone, 2, likeness).key);
            assert_ne!(compiled_place(gone, 2, likeness).line, compiled_place(gone, 3, likeness).line);
        }
    }

    #[test]
    fn a_tuners_trial_is_in_the_compiler_and_a_launch_of_what_it_compiled_is_not() {
        let is_in_compiler = |file: &str| {
            let catalog = catalog_with_stack(&[("run", &format!("/site-packages/torch/{file}"), 1)]);
            Places::new(&catalog, Likeness::AllLines).of(Some(StackId(0))).is_in_compiler
        };
        let files = ["_inductor/runtime/benchmarking.py", "_inductor/fx_passes/pad_mm.py", "_inductor/compile_fx.py"];
        assert_eq!(files.map(is_in_compiler), [true, true, false]);
    }
}
