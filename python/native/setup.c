/* What install() needs: the settings, and the launcher's table of frameworks. */
#include "native.h"

#include "base/settings_table.h"
#include "preload/frameworks.h"
#include "preload/variables.h"

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text = NULL;
    sluice_status status;
    if (!PyArg_ParseTuple(arguments, "s:configure", &text))
        return NULL;
    WITHOUT_GIL(status = sluice_configure(text));
    return none_or_raise(status);
}

static PyObject *is_off(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyBool_FromLong(settings_are_off());
}

static PyObject *merge_with_environment(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text = NULL;
    if (!PyArg_ParseTuple(arguments, "s:merge_with_environment", &text))
        return NULL;
    settings values;
    failure why;
    char merged[SETTINGS_MAX_TEXT + 1];
    if (settings_from_environment(&values, &why) != SLUICE_OK ||
        settings_apply(&values, text, &why) != SLUICE_OK ||
        settings_write(&values, values.given, merged, &why) != SLUICE_OK)
        return PyErr_Format(PyExc_ValueError, "%s", why.message);
    return PyUnicode_DecodeFSDefault(merged);
}

static PyObject *list_switches(framework_id id, serve_choice serve) {
    switch_list wanted;
    framework_switches(id, serve, &wanted);
    PyObject *variables = PyDict_New();
    for (size_t i = 0; variables && i < wanted.count; i++) {
        PyObject *value = PyUnicode_DecodeFSDefault(wanted.items[i].value);
        if (!value || PyDict_SetItemString(variables, wanted.items[i].name, value) != 0)
            Py_CLEAR(variables);
        Py_XDECREF(value);
    }
    return variables;
}

static PyObject *switches(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s:switches", &name))
        return NULL;
    framework_id id = framework_find(name);
    if (id == FRAMEWORK_NONE)
        return PyErr_Format(PyExc_ValueError, "no framework is named '%s'", name);
    settings values;
    failure why;
    if (settings_from_environment(&values, &why) != SLUICE_OK)
        return PyErr_Format(PyExc_ValueError, "%s", why.message);
    obstacle found;
    if (!framework_obstacle(id, values.serve, &found))
        return list_switches(id, values.serve);
    if (!launcher_said(name) &&
        PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "sluice: %s", found.message) != 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"configure", configure, METH_VARARGS, NULL},
    {"is_off", is_off, METH_NOARGS, NULL},
    {"merge_with_environment", merge_with_environment, METH_VARARGS, NULL},
    {"switches", switches, METH_VARARGS, NULL},
    {0}};

bool add_setup(PyObject *module) {
    return PyModule_AddFunctions(module, methods) == 0;
}
