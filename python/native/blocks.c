/* Blocks. */
#include "native.h"

static PyObject *record_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    void *ptr = NULL;
    void *stream = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "O&O&:record_stream", to_address, &ptr, to_address, &stream))
        return NULL;
    WITHOUT_GIL(status = sluice_record_stream(ptr, stream));
    return none_or_raise(status);
}

static PyMethodDef methods[] = {{"record_stream", record_stream, METH_VARARGS, NULL}, {0}};

bool add_blocks(PyObject *module) {
    return PyModule_AddFunctions(module, methods) == 0;
}
