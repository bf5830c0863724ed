/* Blocks, for the adapters that are written in Python. */
#include "native.h"

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    uint64_t size = 0;
    int device = 0;
    void *stream = NULL;
    const char *tag = NULL;
    sluice_contract contract = SLUICE_STREAM_ORDERED;
    void *ptr = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "O&iO&s|I:allocate", to_bytes, &size, &device, to_address,
                          &stream, &tag, &contract))
        return NULL;
    WITHOUT_GIL(status = allocate_or_collect(&ptr, size, device, stream, contract, tag));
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

static PyObject *call_on_stream(sluice_status (*call)(int, sluice_stream), PyObject *arguments) {
    int device = 0;
    void *stream = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "iO&", &device, to_address, &stream))
        return NULL;
    WITHOUT_GIL(status = call(device, stream));
    return none_or_raise(status);
}

static PyObject *attach_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_stream(sluice_attach_stream, arguments);
}

static PyObject *notice_capture(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return call_on_stream(sluice_notice_capture, arguments);
}

static PyMethodDef methods[] = {{"allocate", allocate, METH_VARARGS, NULL},
                                {"attach_stream", attach_stream, METH_VARARGS, NULL},
                                {"free", free_block, METH_VARARGS, NULL},
                                {"notice_capture", notice_capture, METH_VARARGS, NULL},
                                {"record_stream", record_stream, METH_VARARGS, NULL},
                                {0}};

bool add_blocks(PyObject *module) {
    return PyModule_AddIntConstant(module, "DEVICE_ORDERED", SLUICE_DEVICE_ORDERED) == 0 &&
           PyModule_AddFunctions(module, methods) == 0;
}
