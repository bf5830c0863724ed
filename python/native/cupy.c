/* CuPy's allocator for its usual case, the default stream. In Python it would slow small arrays. */
#include "native.h"

/* The places in the tuple that it is bound to, which _native.pyi describes. */
enum { GET_DEVICE, GET_STREAM, DEFAULT_STREAM, ATTACHED, ABANDONED, MEMORY, POINTER, SLOW, REFUSE };

#define PART(name) PyTuple_GetItem(parts, name)

/* 1, 0, or -1 with an exception set. */
static int is_usual(PyObject *parts, PyObject *device) {
    PyObject *stream = PyObject_CallFunctionObjArgs(PART(GET_STREAM), device, NULL);
    if (!stream)
        return -1;
    bool is_default = stream == PART(DEFAULT_STREAM);
    Py_DECREF(stream);
    if (!is_default || PyObject_Size(PART(ABANDONED)) > 0)
        return 0;
    return PySet_Contains(PART(ATTACHED), device);
}

static PyObject *wrap(PyObject *parts, void *ptr, PyObject *size, PyObject *device) {
    PyObject *owner = own_block(ptr, NULL, Py_None);
    PyObject *address = owner ? PyLong_FromVoidPtr(ptr) : NULL;
    PyObject *memory =
        address ? PyObject_CallFunctionObjArgs(PART(MEMORY), address, size, owner, device, NULL)
                : NULL;
    PyObject *pointer = memory ? PyObject_CallFunction(PART(POINTER), "Oi", memory, 0) : NULL;
    Py_XDECREF(memory);
    Py_XDECREF(address);
    Py_XDECREF(owner);
    return pointer;
}

static PyObject *allocate_on(PyObject *parts, PyObject *size, PyObject *device) {
    int usual = is_usual(parts, device);
    if (usual == 0)
        return PyObject_CallFunctionObjArgs(PART(SLOW), size, device, NULL);
    uint64_t bytes = 0;
    if (usual < 0 || !to_bytes(size, &bytes))
        return NULL;
    int ordinal = (int)PyLong_AsLong(device);
    void *ptr = NULL;
    sluice_status status;
    WITHOUT_GIL(status = allocate_or_collect(&ptr, bytes, ordinal, NULL, "cupy"));
    if (status == SLUICE_OUT_OF_MEMORY)
        return PyObject_CallFunction(PART(REFUSE), "OON", size, device,
                                     text_or_none(sluice_last_error()));
    return status == SLUICE_OK ? wrap(parts, ptr, size, device) : raise_status(status);
}

static PyObject *allocate(PyObject *parts, PyObject *size) {
    PyObject *device = PyObject_CallNoArgs(PART(GET_DEVICE));
    PyObject *pointer = device ? allocate_on(parts, size, device) : NULL;
    Py_XDECREF(device);
    return pointer;
}

static PyObject *cupy_allocator(PyObject *Py_UNUSED(module), PyObject *parts) {
    static PyMethodDef bound = {"sluice_allocate", allocate, METH_O, NULL};
    return PART(REFUSE) ? PyCFunction_New(&bound, parts) : NULL;
}

static PyMethodDef methods[] = {{"cupy_allocator", cupy_allocator, METH_VARARGS, NULL}, {0}};

bool add_cupy(PyObject *module) {
    return PyModule_AddFunctions(module, methods) == 0;
}
