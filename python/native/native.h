/* The extension module sluice._native. It translates calls, and _native.pyi describes them. */
#ifndef SLUICE_PYTHON_NATIVE_H
#define SLUICE_PYTHON_NATIVE_H

#include <Python.h>
#include <sluice.h>
#include <stdbool.h>

/* Runs a statement that may wait, or that takes a lock whose holder may. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

/* Raises the exception for this thread's last failure, and returns NULL. */
PyObject *raise_status(sluice_status status);

/* None on success, else as raise_status. */
PyObject *none_or_raise(sluice_status status);

/* Converters for "O&", to uint64_t and to a pointer. They refuse what is negative or too large. */
int to_bytes(PyObject *number, void *bytes);
int to_address(PyObject *number, void *address);

/* A str or None. C code may have set a tag that is not UTF-8. */
PyObject *text_or_none(const char *text);

/* As sluice_alloc_under, but it collects garbage before it fails. Call it without the GIL. */
sluice_status allocate_or_collect(void **ptr, size_t size, int device, sluice_stream stream,
                                  sluice_contract contract, const char *tag);

/* Each adds its part to the module, or fails with an exception set. */
bool add_errors(PyObject *module);
bool add_blocks(PyObject *module);
bool add_cupy(PyObject *module);
bool add_out_of_memory(PyObject *module);
bool add_setup(PyObject *module);
bool add_traces(PyObject *module);

#endif
