/* CuPy's allocator. In Python it would slow small arrays. */
#include "native.h"

/* The places in the tuple that it is bound to, which _native.pyi describes. */
enum { GET_DEVICE, GET_STREAM, STARTED, ATTACHED, PREPARE, MEMORY, POINTER, REFUSE };

#define PART(name) PyTuple_GetItem(parts, name)

/* Frees a block when it dies. That free never touches the stream, which may be gone by then, and
 * makes no driver call, so an array may die on any thread and in a stream callback. */
typedef struct block_owner {
    PyObject base;
    void *ptr;
    sluice_stream stream;
    uint64_t counted;
    int device;
} block_owner;

static PyTypeObject *owner_type;
static PyObject *name_of_handle; /* the attribute of CuPy's streams */
static PyObject *no_offset;

/* What `used_bytes` gives, in CuPy's own unit. The tag "cupy" cannot stand in for it: that misses
 * arrays under other tags, and has those of malloc_async. The GIL guards it. */
enum { UNIT = 512, MOST_DEVICES = 64 };
static uint64_t used[MOST_DEVICES];

static PyObject *own_block(void *ptr, uint64_t size, int device, sluice_stream stream) {
    block_owner *owner = PyObject_New(block_owner, owner_type);
    if (!owner) {
        WITHOUT_GIL(sluice_free(ptr, stream));
        return NULL;
    }
    owner->ptr = ptr;
    owner->stream = stream;
    owner->counted = (size + UNIT - 1) / UNIT * UNIT;
    owner->device = device;
    used[device] += owner->counted;
    return &owner->base;
}

/* An object can die while an exception is on its way up. */
static void report_failed_free(sluice_status status) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    raise_status(status);
    PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
}

static void delete_owner(PyObject *object) {
    block_owner *owner = (block_owner *)object;
    sluice_status status = SLUICE_OK;
    if (Py_IsInitialized()) /* at exit, a reset of the context may have taken the block */
        WITHOUT_GIL(status = sluice_free(owner->ptr, owner->stream));
    if (status != SLUICE_OK)
        report_failed_free(status);
    used[owner->device] -= owner->counted;
    PyObject_Free(object);
    Py_DECREF(owner_type);
}

static bool to_ordinal(PyObject *device, int *ordinal) {
    long number = PyLong_AsLong(device);
    *ordinal = (int)number;
    if (number >= 0 && number < MOST_DEVICES)
        return true;
    PyErr_Format(PyExc_ValueError, "there is no device %ld", number);
    return false;
}

static bool get_current_stream(PyObject *parts, PyObject *device, void **stream) {
    PyObject *current = PyObject_CallFunctionObjArgs(PART(GET_STREAM), device, NULL);
    PyObject *handle = current ? PyObject_GetAttr(current, name_of_handle) : NULL;
    bool found = handle && to_address(handle, stream);
    Py_XDECREF(handle);
    Py_XDECREF(current);
    return found;
}

static bool prepare(PyObject *parts, PyObject *device, sluice_stream stream) {
    static _Thread_local bool is_thread_ready;
    int is_ready =
        is_thread_ready ? PySet_Contains(stream ? PART(STARTED) : PART(ATTACHED), device) : 0;
    if (is_ready != 0)
        return is_ready > 0;
    PyObject *result =
        PyObject_CallFunctionObjArgs(PART(PREPARE), device, stream ? Py_False : Py_True, NULL);
    is_thread_ready = result != NULL;
    Py_XDECREF(result);
    return is_thread_ready;
}

/* It takes over the reference to `owner`, which may be NULL. */
static PyObject *wrap(PyObject *parts, PyObject *owner, PyObject *size, PyObject *device) {
    PyObject *address = owner ? PyLong_FromVoidPtr(((block_owner *)owner)->ptr) : NULL;
    PyObject *memory =
        address ? PyObject_CallFunctionObjArgs(PART(MEMORY), address, size, owner, device, NULL)
                : NULL;
    PyObject *pointer =
        memory ? PyObject_CallFunctionObjArgs(PART(POINTER), memory, no_offset, NULL) : NULL;
    Py_XDECREF(memory);
    Py_XDECREF(address);
    Py_XDECREF(owner);
    return pointer;
}

static PyObject *allocate_on(PyObject *parts, PyObject *size, PyObject *device) {
    uint64_t bytes = 0;
    int ordinal = 0;
    void *stream = NULL;
    if (!to_bytes(size, &bytes) || !to_ordinal(device, &ordinal) ||
        !get_current_stream(parts, device, &stream) || !prepare(parts, device, stream))
        return NULL;
    void *ptr = NULL;
    sluice_status status;
    WITHOUT_GIL(status = allocate_or_collect(&ptr, bytes, ordinal, stream,
                                             SLUICE_STREAM_OWNED(SLUICE_CLIENT_CUPY), "cupy"));
    if (status == SLUICE_OUT_OF_MEMORY)
        return PyObject_CallFunction(PART(REFUSE), "OON", size, device,
                                     text_or_none(sluice_last_error()));
    if (status != SLUICE_OK)
        return raise_status(status);
    return wrap(parts, own_block(ptr, bytes, ordinal, stream), size, device);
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

static PyObject *cupy_used_bytes(PyObject *Py_UNUSED(module), PyObject *device) {
    int ordinal = 0;
    return to_ordinal(device, &ordinal) ? PyLong_FromUnsignedLongLong(used[ordinal]) : NULL;
}

static PyType_Slot owner_slots[] = {{Py_tp_dealloc, delete_owner}, {0}};

static PyType_Spec owner_spec = {"sluice._native.Owner", sizeof(block_owner), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 owner_slots};

static PyMethodDef methods[] = {{"cupy_allocator", cupy_allocator, METH_VARARGS, NULL},
                                {"cupy_used_bytes", cupy_used_bytes, METH_O, NULL},
                                {0}};

bool add_cupy(PyObject *module) {
    owner_type = (PyTypeObject *)PyType_FromSpec(&owner_spec);
    name_of_handle = owner_type ? PyUnicode_InternFromString("ptr") : NULL;
    no_offset = name_of_handle ? PyLong_FromLong(0) : NULL;
    return no_offset && PyModule_AddFunctions(module, methods) == 0;
}
