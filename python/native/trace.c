/* Traces, and the present state. */
#include "native.h"

static PyObject *trace_start(PyObject *Py_UNUSED(module), PyObject *name) {
    PyObject *encoded = NULL;
    sluice_status status;
    if (!PyUnicode_FSConverter(name, &encoded))
        return NULL;
    const char *path = PyBytes_AsString(encoded);
    WITHOUT_GIL(status = sluice_start_trace(path));
    Py_DECREF(encoded);
    return none_or_raise(status);
}

static PyObject *trace_flush(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    char path[PATH_MAX];
    sluice_status status;
    WITHOUT_GIL(status = sluice_flush_trace(path, sizeof path));
    return status == SLUICE_OK && path[0] ? PyUnicode_DecodeFSDefault(path) : none_or_raise(status);
}

static PyObject *trace_stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    sluice_status status;
    WITHOUT_GIL(status = sluice_stop_trace());
    return none_or_raise(status);
}

typedef struct range_list {
    PyObject *items; /* NULL once adding has failed */
    PyThreadState
        *thread; /* while the GIL is released: until the listing has waited for its lock */
} range_list;

static void take_gil(range_list *list) {
    if (list->thread)
        PyEval_RestoreThread(list->thread);
    list->thread = NULL;
}

static void add_range(const sluice_range *range, void *user) {
    range_list *list = user;
    if (!list->items)
        return;
    take_gil(list);
    PyObject *item =
        Py_BuildValue("NKKNi", PyLong_FromVoidPtr(range->ptr), (unsigned long long)range->length,
                      (unsigned long long)range->requested, text_or_none(range->tag), range->state);
    if (!item || PyList_Append(list->items, item) != 0)
        Py_CLEAR(list->items);
    Py_XDECREF(item);
}

static PyObject *list_ranges(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device = 0;
    if (!PyArg_ParseTuple(arguments, "i:list_ranges", &device))
        return NULL;
    range_list list = {.items = PyList_New(0)};
    list.thread = PyEval_SaveThread();
    sluice_status status = sluice_list_ranges(device, add_range, &list);
    take_gil(&list);
    if (status == SLUICE_OK)
        return list.items;
    Py_XDECREF(list.items);
    return raise_status(status);
}

static PyMethodDef methods[] = {{"list_ranges", list_ranges, METH_VARARGS, NULL},
                                {"trace_start", trace_start, METH_O, NULL},
                                {"trace_flush", trace_flush, METH_NOARGS, NULL},
                                {"trace_stop", trace_stop, METH_NOARGS, NULL},
                                {0}};

bool add_traces(PyObject *module) {
    return PyModule_AddFunctions(module, methods) == 0;
}
