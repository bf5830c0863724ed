/* Statuses as exceptions. */
#include "native.h"

static PyObject *error_type;
static PyObject *out_of_memory_type;

static PyObject *type_of(sluice_status status) {
    switch (status) {
    case SLUICE_OUT_OF_MEMORY:
        return out_of_memory_type;
    case SLUICE_OUT_OF_HOST_MEMORY:
        return PyExc_MemoryError;
    case SLUICE_INVALID_ARGUMENT:
    case SLUICE_INVALID_POINTER:
    case SLUICE_INVALID_DEVICE:
    case SLUICE_INVALID_SETTING:
        return PyExc_ValueError;
    case SLUICE_FILE_ERROR:
        return PyExc_OSError;
    default:
        return error_type;
    }
}

PyObject *raise_status(sluice_status status) {
    return PyErr_Format(type_of(status), "%s", sluice_last_error());
}

PyObject *none_or_raise(sluice_status status) {
    return status == SLUICE_OK ? Py_NewRef(Py_None) : raise_status(status);
}

bool add_errors(PyObject *module) {
    error_type = PyErr_NewExceptionWithDoc("sluice.Error", "A call failed; the message says why.",
                                           PyExc_RuntimeError, NULL);
    PyObject *bases = error_type ? PyTuple_Pack(2, error_type, PyExc_MemoryError) : NULL;
    if (!bases)
        return false;
    out_of_memory_type = PyErr_NewExceptionWithDoc(
        "sluice.OutOfMemoryError", "The limit or the card leaves no room.", bases, NULL);
    Py_DECREF(bases);
    return PyModule_AddObjectRef(module, "OutOfMemoryError", out_of_memory_type) == 0 &&
           PyModule_AddObjectRef(module, "Error", error_type) == 0;
}
