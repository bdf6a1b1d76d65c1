//! The part of CPython's C API that CuPy's source needs, found at run time. Every call needs the GIL.

use crate::os::modules;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

/// The address of a `PyObject`.
pub type Object = NonNull<u8>;

/// A `PyMethodDef`.
#[repr(C)]
pub struct MethodDefinition {
    pub name: *const c_char,
    pub function: usize,
    pub flags: c_int,
}

/// A `PyGetSetDef`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Attribute {
    name: *const c_char,
    get: unsafe extern "C-unwind" fn(Object, usize) -> Option<Object>,
    _set_and_doc: [usize; 2],
    closure: usize,
}

/// One of a type's functions: its number for `PyType_GetSlot`, and its byte offset in a `PyTypeObject`.
pub struct TypeSlot {
    number: c_int,
    offset: usize,
}

pub const DEALLOC_SLOT: TypeSlot = TypeSlot { number: 52, offset: 48 };
pub const NEW_SLOT: TypeSlot = TypeSlot { number: 65, offset: 312 };
/// The number of the slot that lists a type's attributes.
const ATTRIBUTES_SLOT: c_int = 73;

// A function that runs Python code may end its thread by unwinding, as a daemon thread does at exit.
macro_rules! functions {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Python {
            $(pub $field: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Python {
            pub fn find() -> Option<Self> {
                modules::with_all(|all| {
                    let python = all.iter().find(|module| module.export("PyType_GetSlot").is_some())?;
                    // SAFETY: these are the signatures in Python's stable ABI.
                    Some(Self { $($field: unsafe { std::mem::transmute_copy(&python.export($symbol)?) },)* })
                })
            }
        }
    };
}

functions! {
    retain = "Py_IncRef": fn(Object);
    release = "Py_DecRef": fn(Object);
    type_of = "PyObject_Type": fn(Object) -> Object;
    type_slot = "PyType_GetSlot": fn(Object, c_int) -> usize;
    get_attribute = "PyObject_GetAttrString": fn(Object, *const c_char) -> Option<Object>;
    call = "PyObject_CallNoArgs": fn(Object) -> Option<Object>;
    import = "PyImport_ImportModule": fn(*const c_char) -> Option<Object>;
    dictionary_item = "PyDict_GetItemString": fn(Object, *const c_char) -> Option<Object>;
    tuple_item = "PyTuple_GetItem": fn(Object, isize) -> Option<Object>;
    tuple_length = "PyTuple_Size": fn(Object) -> isize;
    to_text = "PyUnicode_AsUTF8AndSize": fn(Object, *mut isize) -> *const c_char;
    to_size = "PyNumber_AsSsize_t": fn(Object, usize) -> isize;
    from_size = "PyLong_FromSize_t": fn(u64) -> Option<Object>;
    capsule_name = "PyCapsule_GetName": fn(Object) -> *const c_char;
    capsule_pointer = "PyCapsule_GetPointer": fn(Object, *const c_char) -> usize;
    set_capsule_pointer = "PyCapsule_SetPointer": fn(Object, usize) -> c_int;
    error_matches = "PyErr_ExceptionMatches": fn(Object) -> c_int;
    clear_error = "PyErr_Clear": fn();
    take_error = "PyErr_Fetch": fn(*mut usize, *mut usize, *mut usize);
    restore_error = "PyErr_Restore": fn(usize, usize, usize);
}

// Each of these needs the GIL and live objects, and may leave an exception set if it returns `None`.
impl Python {
    /// Runs `work` with the program's exception put aside, and drops any that `work` raises.
    pub unsafe fn quietly<T>(&self, work: impl FnOnce() -> T) -> T {
        let [mut kind, mut value, mut traceback] = [0; 3];
        // SAFETY: see above.
        unsafe {
            (self.take_error)(&mut kind, &mut value, &mut traceback);
            let result = work();
            (self.restore_error)(kind, value, traceback);
            result
        }
    }

    /// A new reference.
    pub unsafe fn attribute(&self, object: Object, name: &CStr) -> Option<Object> {
        // SAFETY: see above.
        unsafe { (self.get_attribute)(object, name.as_ptr()) }
    }

    /// The object keeps its type alive.
    pub unsafe fn class_of(&self, object: Object) -> Object {
        // SAFETY: see above.
        unsafe {
            let class = (self.type_of)(object);
            (self.release)(class);
            class
        }
    }

    pub unsafe fn number(&self, object: Object) -> Option<u64> {
        // SAFETY: see above.
        unsafe { (self.to_size)(object, 0) }.try_into().ok()
    }

    /// The same, and releases `object`.
    unsafe fn take_number(&self, object: Object) -> Option<u64> {
        // SAFETY: see above.
        unsafe {
            let number = self.number(object);
            (self.release)(object);
            number
        }
    }

    /// `object.method()`, which returns a number.
    pub unsafe fn ask(&self, object: Object, method: &CStr) -> Option<u64> {
        // SAFETY: see above.
        unsafe {
            (self.clear_error)();
            let bound = self.attribute(object, method)?;
            let result = (self.call)(bound);
            (self.release)(bound);
            self.take_number(result?)
        }
    }

    /// Where `class` keeps the function in `slot`, if Python agrees that it is there.
    pub unsafe fn place_of_slot(&self, class: Object, slot: TypeSlot) -> Option<*mut usize> {
        // SAFETY: see above. Every type object is longer than these offsets.
        unsafe {
            let place = class.as_ptr().add(slot.offset).cast::<usize>();
            (*place != 0 && *place == (self.type_slot)(class, slot.number)).then_some(place)
        }
    }

    /// The `__name__` of `class`.
    pub unsafe fn name_of(&self, class: Object) -> Option<String> {
        // SAFETY: see above. The text lives as long as its string.
        unsafe {
            let name = self.attribute(class, c"__name__")?;
            let text = (self.to_text)(name, std::ptr::null_mut());
            let text = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into());
            (self.release)(name);
            text
        }
    }

    /// An attribute that `class` itself defines in C. Reading it runs no Python code and takes no reference to its
    /// object, so that is safe while the object is being destroyed.
    pub unsafe fn find_attribute(&self, class: Object, name: &CStr) -> Option<Attribute> {
        // SAFETY: see above. The array ends with an entry that has no name.
        unsafe {
            let mut entry = (self.type_slot)(class, ATTRIBUTES_SLOT) as *const Attribute;
            while !entry.is_null() && !(*entry).name.is_null() {
                if CStr::from_ptr((*entry).name) == name {
                    return Some(*entry);
                }
                entry = entry.add(1);
            }
        }
        None
    }

    /// A new reference. `object` must be of the class that `attribute` was found in.
    pub unsafe fn read(&self, object: Object, attribute: Attribute) -> Option<Object> {
        // SAFETY: see above.
        unsafe { (attribute.get)(object, attribute.closure) }
    }

    pub unsafe fn read_number(&self, object: Object, attribute: Attribute) -> Option<u64> {
        // SAFETY: see above.
        unsafe { self.take_number(self.read(object, attribute)?) }
    }

    /// The capsule and the address of a C function that a Cython module offers to others, if its declaration ends so.
    pub unsafe fn cython_function(&self, module: Object, name: &CStr, ending: &str) -> Option<(Object, usize)> {
        // SAFETY: see above. The module keeps its dictionary, and that the capsule.
        unsafe {
            let functions = self.attribute(module, c"__pyx_capi__")?;
            let capsule = (self.dictionary_item)(functions, name.as_ptr());
            (self.release)(functions);
            let declaration = (self.capsule_name)(capsule?);
            if declaration.is_null() || !CStr::from_ptr(declaration).to_bytes().ends_with(ending.as_bytes()) {
                return None;
            }
            Some((capsule?, (self.capsule_pointer)(capsule?, declaration)))
        }
    }
}
