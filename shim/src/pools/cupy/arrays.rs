//! The types and shapes of CuPy's arrays, in the Cython module `cupy._core.core`.
//!
//! A new array is given its shape and its `dtype`, and then asks for its `data`. So a request for memory is that of the
//! thread's newest array, if that has a `dtype` and no `data` yet. Only getters that are written in C are called.

use super::import::{CythonModule, EntryPoints};
use super::python_api::{Attribute, DEALLOC_SLOT, NEW_SLOT, Object, Python};
use crate::capture::thread_state::ThreadState;
use crate::pools::typing::Extent;
use cutrace_wire::tensor::ElementType;
use std::mem::transmute;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// CuPy's own limit is no higher.
const MAX_RANK: usize = 64;

type New = unsafe extern "C-unwind" fn(Object, usize, usize) -> Option<Object>;
type Dealloc = unsafe extern "C-unwind" fn(Object);

/// What the wrappers need from the base class of all arrays.
struct Arrays {
    python: Python,
    new: New,
    dealloc: Dealloc,
    none: Object,
    data: Attribute,
    dtype: Attribute,
    shape: Attribute,
    /// It is locked only with the GIL, and never across a call of Python, so no thread waits for it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each thread, its newest array, while that lives and has not been looked at. These are no references, which
    /// would keep the arrays' memory from the pool.
    newest: Vec<(*const ThreadState, Object)>,
    /// NumPy has one class of `dtype` for each type of element. These are references.
    element_types: Vec<(Object, Option<ElementType>)>,
}

// SAFETY: its objects are used only with the GIL, and the threads' addresses are only compared.
unsafe impl Send for Arrays {}
// SAFETY: as above.
unsafe impl Sync for Arrays {}

static ARRAYS: OnceLock<Arrays> = OnceLock::new();

pub struct CoreModule;

impl CythonModule for CoreModule {
    const FOLDER: &str = "cupy/_core";
    const NAME: &str = "core";

    fn entry_points() -> &'static EntryPoints {
        static ENTRY_POINTS: EntryPoints = EntryPoints::new();
        &ENTRY_POINTS
    }

    unsafe fn patch(python: Python, module: Object) {
        // SAFETY: the caller's promise.
        unsafe { patch(python, module) };
    }
}

/// Installs the wrappers. It touches nothing unless everything that it needs is as expected.
///
/// # Safety
/// As for [`CythonModule::patch`].
unsafe fn patch(python: Python, module: Object) -> Option<()> {
    // SAFETY: the caller's promise. Each wrapper takes what the function that it replaces takes.
    unsafe {
        let class = python.attribute(module, c"_ndarray_base")?;
        let (new_slot, dealloc_slot) =
            (python.place_of_slot(class, NEW_SLOT)?, python.place_of_slot(class, DEALLOC_SLOT)?);
        let found = Arrays {
            new: transmute::<usize, New>(*new_slot),
            dealloc: transmute::<usize, Dealloc>(*dealloc_slot),
            none: python.attribute((python.import)(c"builtins".as_ptr())?, c"None")?,
            data: python.find_attribute(class, c"data")?,
            dtype: python.find_attribute(class, c"dtype")?,
            shape: python.find_attribute(class, c"shape")?,
            state: Mutex::default(),
            python,
        };
        ARRAYS.set(found).ok()?;
        (*new_slot, *dealloc_slot) = (new as *const () as usize, dealloc as *const () as usize);
        Some(())
    }
}

fn arrays() -> &'static Arrays {
    ARRAYS.get().expect("it is set before any wrapper is installed")
}

unsafe extern "C-unwind" fn new(class: Object, arguments: usize, keywords: usize) -> Option<Object> {
    // SAFETY: these are Python's own arguments to that function.
    let array = unsafe { (arrays().new)(class, arguments, keywords) }?;
    arrays().replace_newest(Some(array));
    Some(array)
}

unsafe extern "C-unwind" fn dealloc(array: Object) {
    arrays().state().newest.retain(|(_, newest)| *newest != array);
    // SAFETY: as in `new`.
    unsafe { (arrays().dealloc)(array) }
}

/// The type and the extent of the array for which this thread is about to ask for memory, if it is for an array.
///
/// # Safety
/// The GIL must be held.
pub unsafe fn take_waiting() -> Option<(ElementType, Extent)> {
    let arrays = ARRAYS.get()?;
    let array = arrays.replace_newest(None)?;
    // SAFETY: the caller's promise. The array is alive, or `dealloc` would have taken it from the list.
    unsafe { arrays.python.quietly(|| arrays.describe(array)) }
}

// Each unsafe method needs the GIL and live objects.
impl Arrays {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(never)]
    fn replace_newest(&self, array: Option<Object>) -> Option<Object> {
        let (thread, newest) = (std::ptr::from_ref(ThreadState::get()), &mut self.state().newest);
        let earlier = newest.iter().position(|(owner, _)| *owner == thread).map(|at| newest.swap_remove(at).1);
        newest.extend(array.map(|array| (thread, array)));
        earlier
    }

    unsafe fn describe(&self, array: Object) -> Option<(ElementType, Extent)> {
        let python = &self.python;
        // SAFETY: see above. The array keeps what its two fields refer to.
        unsafe {
            let field = |attribute| python.read(array, attribute).inspect(|value| (python.release)(*value));
            let dtype = field(self.dtype).filter(|dtype| *dtype != self.none && field(self.data) == Some(self.none))?;
            // What follows may start the garbage collector, and an array whose constructor has failed is garbage.
            (python.retain)(array);
            let found = self.element_type(dtype).and_then(|element| Some((element, self.extent(array)?)));
            (python.release)(array);
            found
        }
    }

    unsafe fn extent(&self, array: Object) -> Option<Extent> {
        let (python, mut room) = (&self.python, [0; MAX_RANK]);
        // SAFETY: see above.
        unsafe {
            let shape = python.read(array, self.shape)?;
            let extent = room.get_mut(..(python.tuple_length)(shape) as usize).and_then(|lengths| {
                for (at, length) in (0..).zip(&mut *lengths) {
                    *length = python.number((python.tuple_item)(shape, at)?)?;
                }
                Extent::dense(lengths)
            });
            (python.release)(shape);
            extent
        }
    }

    unsafe fn element_type(&self, dtype: Object) -> Option<ElementType> {
        let python = &self.python;
        // SAFETY: see above.
        unsafe {
            let class = python.class_of(dtype);
            if let Some(&(_, element)) = self.state().element_types.iter().find(|(known, _)| *known == class) {
                return element;
            }
            let scalar = python.attribute(dtype, c"type")?;
            let name = python.name_of(scalar);
            (python.release)(scalar);
            let element = element_type_named(&name?);
            (python.retain)(class);
            self.state().element_types.push((class, element));
            element
        }
    }
}

/// `name` is that of one of NumPy's classes of scalars, or of one that `ml_dtypes` adds.
fn element_type_named(name: &str) -> Option<ElementType> {
    match name {
        "bool_" => Some(ElementType::Bool),
        "longlong" => Some(ElementType::Int64),
        "ulonglong" => Some(ElementType::UInt64),
        _ => ElementType::ALL.iter().copied().find(|element| element.to_string() == name),
    }
}
