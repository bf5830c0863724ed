/* Blocks, for the adapters that are written in Python. */
#include "native.h"

enum { PER_THREAD_STREAM = 2 };

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    uint64_t size = 0;
    int device = 0;
    void *stream = NULL;
    const char *tag = NULL;
    void *ptr = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "O&iO&s:allocate", to_bytes, &size, &device, to_address,
                          &stream, &tag))
        return NULL;
    WITHOUT_GIL(status = allocate_or_collect(&ptr, size, device, stream, tag));
    return status == SLUICE_OK ? PyLong_FromVoidPtr(ptr) : raise_status(status);
}

static PyObject *call_on_block(sluice_status (*call)(void *, sluice_stream), PyObject *arguments) {
    void *ptr = NULL;
    void *stream = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_address, &ptr, to_address, &stream))
        return NULL;
    WITHOUT_GIL(status = call(ptr, stream));
    return none_or_raise(status);
}

static PyObject *free_block(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_block(sluice_free, arguments);
}

static PyObject *record_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_block(sluice_record_stream, arguments);
}

static PyObject *attach_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device = 0;
    void *stream = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "iO&:attach_stream", &device, to_address, &stream))
        return NULL;
    WITHOUT_GIL(status = sluice_attach_stream(device, stream));
    return none_or_raise(status);
}

/* Frees a block when it dies. In C, since CuPy makes one for each array. */
typedef struct block_owner {
    PyObject base;
    void *ptr;
    void *stream;
    uint64_t thread; /* whose stream it is, or 0 if that is not a per-thread one */
    PyObject *keeps; /* what keeps the stream alive */
} block_owner;

static PyObject *owner_type;

/* Unlike a thread's id, it never passes to a later thread. */
static uint64_t thread_of(sluice_stream stream) {
    static uint64_t last; /* guarded by the GIL */
    static _Thread_local uint64_t own;
    if ((uintptr_t)stream != PER_THREAD_STREAM)
        return 0;
    if (!own)
        own = ++last;
    return own;
}

/* Another thread's stream has no handle here, but the legacy stream is ordered behind it. */
static sluice_stream stream_to_free_on(const block_owner *owner) {
    return thread_of(owner->stream) == owner->thread ? owner->stream : NULL;
}

PyObject *own_block(void *ptr, sluice_stream stream, PyObject *keeps) {
    block_owner *owner = PyObject_New(block_owner, (PyTypeObject *)owner_type);
    if (!owner) {
        WITHOUT_GIL(sluice_free(ptr, stream));
        return NULL;
    }
    owner->ptr = ptr;
    owner->stream = stream;
    owner->thread = thread_of(stream);
    owner->keeps = Py_NewRef(keeps);
    return &owner->base;
}

static PyObject *new_owner(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                           PyObject *Py_UNUSED(keywords)) {
    void *ptr = NULL;
    void *stream = NULL;
    PyObject *keeps = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O:Owner", to_address, &ptr, to_address, &stream, &keeps))
        return NULL;
    return own_block(ptr, stream, keeps);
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
    PyTypeObject *type = Py_TYPE(object);
    sluice_stream stream = stream_to_free_on(owner);
    sluice_status status = SLUICE_OK;
    if (Py_IsInitialized()) /* at exit, a reset of the context may have taken the stream */
        WITHOUT_GIL(status = sluice_free(owner->ptr, stream));
    if (status != SLUICE_OK)
        report_failed_free(status);
    Py_DECREF(owner->keeps);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyType_Slot owner_slots[] = {{Py_tp_new, new_owner}, {Py_tp_dealloc, delete_owner}, {0}};

static PyType_Spec owner_spec = {"sluice._native.Owner", sizeof(block_owner), 0, Py_TPFLAGS_DEFAULT,
                                 owner_slots};

static PyMethodDef methods[] = {{"allocate", allocate, METH_VARARGS, NULL},
                                {"attach_stream", attach_stream, METH_VARARGS, NULL},
                                {"free", free_block, METH_VARARGS, NULL},
                                {"record_stream", record_stream, METH_VARARGS, NULL},
                                {0}};

bool add_blocks(PyObject *module) {
    owner_type = PyType_FromSpec(&owner_spec);
    return PyModule_AddObjectRef(module, "Owner", owner_type) == 0 &&
           PyModule_AddFunctions(module, methods) == 0;
}
