// Stands in for CuPy's cupy.cuda.memory, as Cython builds it. -DOTHER_VERSION renames a class.
#include <Python.h>
#include <stddef.h>

int cudaMalloc(void *, size_t);

enum { SEGMENT = 1 << 20 };

// A MemoryPointer uses only `mem`, and the classes of memory only the rest.
typedef struct { PyObject_HEAD size_t ptr, size, device_id; PyObject *mem; } Object;

static size_t segment, used, live;
static PyObject *OutOfMemoryError;

static PyObject *get_number(PyObject *self, void *offset) { return PyLong_FromSize_t(*(size_t *)((char *)self + (size_t)offset)); }
static PyObject *get_mem(PyObject *self, void *) { return Py_NewRef(((Object *)self)->mem); }

static PyObject *free_memory(PyObject *self, PyObject *) {
    if (((Object *)self)->ptr) live -= ((Object *)self)->size;
    ((Object *)self)->ptr = 0;
    Py_RETURN_NONE;
}

static void destroy_memory(PyObject *self) { Py_DECREF(free_memory(self, 0)); PyObject_Free(self); }
static void destroy_pointer(PyObject *self) { Py_DECREF(((Object *)self)->mem); PyObject_Free(self); }

#define NUMBER(name) {#name, get_number, 0, 0, (void *)offsetof(Object, name)}
#define CLASS(name, ...) \
    static PyTypeObject name = {PyVarObject_HEAD_INIT(0, 0).tp_name = #name, .tp_basicsize = sizeof(Object), .tp_new = PyType_GenericNew, __VA_ARGS__}

CLASS(BaseMemory, .tp_getset = (PyGetSetDef[]){NUMBER(ptr), NUMBER(size), NUMBER(device_id), {0}});
CLASS(Memory, .tp_base = &BaseMemory);
CLASS(UnownedMemory, .tp_base = &BaseMemory);
CLASS(PooledMemory, .tp_base = &BaseMemory, .tp_dealloc = destroy_memory, .tp_methods = (PyMethodDef[]){{"free", free_memory, METH_NOARGS, 0}, {0}});
CLASS(MemoryPointer, .tp_dealloc = destroy_pointer, .tp_getset = (PyGetSetDef[]){{"mem", get_mem, 0, 0, 0}, {0}});

static PyObject *point_to(PyTypeObject *class, size_t address, size_t size) {
    Object *memory = PyObject_New(Object, class), *pointer = PyObject_New(Object, &MemoryPointer);
    memory->ptr = address, memory->size = size, memory->device_id = 0, pointer->mem = (PyObject *)memory;
    return (PyObject *)pointer;
}

static PyObject *take(PyObject *, PyObject *asked) {
    size_t size = (PyLong_AsSize_t(asked) + 511) / 512 * 512;
    if (PyErr_Occurred()) return 0;
    if (!size) return point_to(&Memory, 0, 0);
    if (!segment) cudaMalloc(&segment, SEGMENT);
    if (used + size > SEGMENT) return PyErr_Format(OutOfMemoryError, "no room");
    used += size, live += size;
    return point_to(&PooledMemory, segment + used - size, size);
}

static PyObject *take_fast(PyObject *self, PyObject **arguments, Py_ssize_t, PyObject *) { return take(self, arguments[0]); }
static PyObject *used_bytes(PyObject *, PyObject *) { return PyLong_FromSize_t(live); }
static PyObject *total_bytes(PyObject *, PyObject *) { return PyLong_FromSize_t(SEGMENT); }

CLASS(MemoryPool, .tp_methods = (PyMethodDef[]){{"malloc", (void *)take_fast, METH_FASTCALL | METH_KEYWORDS, 0},
                                                {"used_bytes", used_bytes, METH_NOARGS, 0}, {"total_bytes", total_bytes, METH_NOARGS, 0}, {0}});
CLASS(SingleDeviceMemoryPool, .tp_methods = (PyMethodDef[]){{"malloc", take, METH_O, 0}, {0}});

// The current allocator is a custom one until another is set. An array reaches it through the capsule.
static PyObject *allocator;
static PyObject *set_allocator(PyObject *, PyObject *function) { return Py_NewRef(allocator = Py_NewRef(function)); }
static PyObject *alloc(PyObject *size, int) { return allocator ? PyObject_CallOneArg(allocator, size) : point_to(&UnownedMemory, segment, 1); }
static const char ALLOC_DECLARATION[] = "struct MemoryPointer *(PyObject *, int __pyx_skip_dispatch)";
static PyObject *alloc_capsule;

static PyObject *array_from_custom_allocator(PyObject *, PyObject *size) {
    return ((PyObject *(*)(PyObject *, int))PyCapsule_GetPointer(alloc_capsule, ALLOC_DECLARATION))(size, 0);
}

static int run_module(PyObject *module) {
#ifdef OTHER_VERSION
    PooledMemory.tp_name = "PoolBlock";
#endif
    PyTypeObject *classes[] = {&BaseMemory, &Memory, &UnownedMemory, &PooledMemory, &MemoryPointer, &MemoryPool, &SingleDeviceMemoryPool};
    for (size_t at = 0; at < sizeof classes / sizeof *classes; at++) PyModule_AddType(module, classes[at]);
    OutOfMemoryError = PyErr_NewException("memory.OutOfMemoryError", PyExc_MemoryError, 0);
    alloc_capsule = PyCapsule_New(alloc, ALLOC_DECLARATION, 0);
    PyModule_AddObject(module, "__pyx_capi__", Py_BuildValue("{sO}", "alloc", alloc_capsule));
    return PyModule_AddObjectRef(module, "OutOfMemoryError", OutOfMemoryError);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "memory", .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, run_module}, {0}},
    .m_methods = (PyMethodDef[]){{"array_from_custom_allocator", array_from_custom_allocator, METH_O, 0}, {"set_allocator", set_allocator, METH_O, 0}, {0}},
};

PyMODINIT_FUNC PyInit_memory(void) { return PyModuleDef_Init(&definition); }
