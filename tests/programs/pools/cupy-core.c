// Stands in for CuPy's cupy._core.core, as Cython builds it. -DOTHER_VERSION renames an attribute.
#include <Python.h>
#include <stddef.h>

typedef struct { PyObject_HEAD PyObject *shape, *dtype, *data; } Array;

static PyObject *(*alloc)(PyObject *, int);

static PyObject *get(PyObject *self, void *offset) {
    PyObject *value = *(PyObject **)((char *)self + (size_t)offset);
    return Py_NewRef(value ? value : Py_None);
}

static void destroy(PyObject *self) {
    Py_XDECREF(((Array *)self)->shape);
    Py_XDECREF(((Array *)self)->dtype);
    Py_XDECREF(((Array *)self)->data);
    Py_TYPE(self)->tp_free(self);
}

// `_init(shape, dtype, memory)`, where `memory` is a number of bytes to allocate, a pointer, or None to leave it unfinished.
static PyObject *init(PyObject *self, PyObject *arguments) {
    Array *array = (Array *)self;
    PyObject *memory = PyTuple_GetItem(arguments, 2);
    array->shape = Py_NewRef(PyTuple_GetItem(arguments, 0)), array->dtype = Py_NewRef(PyTuple_GetItem(arguments, 1));
    array->data = PyLong_Check(memory) ? alloc(memory, 0) : Py_NewRef(memory);
    return array->data ? Py_NewRef(self) : 0;
}

static PyObject *workspace(PyObject *, PyObject *size) { return alloc(size, 0); }

#define FIELD(name, field) {name, get, 0, 0, (void *)offsetof(Array, field)}
#ifdef OTHER_VERSION
#define DATA "memory"
#else
#define DATA "data"
#endif

static PyTypeObject base = {
    PyVarObject_HEAD_INIT(0, 0).tp_name = "_ndarray_base", .tp_basicsize = sizeof(Array), .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew, .tp_dealloc = destroy, .tp_methods = (PyMethodDef[]){{"_init", init, METH_VARARGS, 0}, {0}},
    .tp_getset = (PyGetSetDef[]){FIELD("shape", shape), FIELD("dtype", dtype), FIELD(DATA, data), {0}},
};

static int run_module(PyObject *module) {
    PyObject *functions = PyObject_GetAttrString(PyImport_ImportModule("cupy.cuda.memory"), "__pyx_capi__");
    PyObject *capsule = PyDict_GetItemString(functions, "alloc");
    alloc = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    return PyModule_AddType(module, &base);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "core", .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, run_module}, {0}},
    .m_methods = (PyMethodDef[]){{"workspace", workspace, METH_O, 0}, {0}},
};

PyMODINIT_FUNC PyInit_core(void) { return PyModuleDef_Init(&definition); }
