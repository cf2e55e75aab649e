/* Embeds CPython 3.11 and runs the code in its argument, which can call the functions of the module `host`. */
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_frame.h>
#include <sys/mman.h>

#include "../stacks/arch.h"

static volatile unsigned long sink;

__attribute__((noipa)) static void host_spin(void) {
    for (long turn = 0; turn < 3000000; turn++) sink += turn;
}

static PyObject *host_call(PyObject *module, PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    sink++;
    return result;
}

/* Spins while the calling frame is damaged in the given way. */
static PyObject *host_damage(PyObject *module, PyObject *way) {
    _PyCFrame *loop = PyThreadState_Get()->cframe, whole_loop = *loop;
    _PyInterpreterFrame *frame = loop->current_frame, whole = *frame;
    static long zeroes[64];
    switch (PyLong_AsLong(way)) {
    case 0: frame->f_code = NULL; break;
    case 1: frame->f_code = (PyCodeObject *)module; break;
    case 2: frame->previous = (_PyInterpreterFrame *)4096; break;
    case 3: frame->previous = (_PyInterpreterFrame *)zeroes; break;
    case 4: frame->prev_instr += 1 << 20; break;
    /* These leave a sound chain, which is empty or ends with the innermost loop. */
    case 5: loop->current_frame = NULL; break;
    case 6: frame->previous = NULL, loop->previous = &PyThreadState_Get()->root_cframe; break;
    }
    host_spin();
    *frame = whole, *loop = whole_loop;
    Py_RETURN_NONE;
}

/* Spins in a frame that no unwinder can leave, since its return address and its callers' frames are hidden. */
static PyObject *host_hide(PyObject *module, PyObject *unused) {
    SPIN_WITHOUT_STACK();
    Py_RETURN_NONE;
}

/* Spins for ever, with all that a walk reads in pages that are hidden as NUMA balancing hides them. */
static PyObject *host_conceal(PyObject *module, PyObject *unused) {
    PyThreadState *thread = PyThreadState_Get();
    _PyInterpreterFrame *frame = thread->cframe->current_frame;
    void *parts[] = {thread, thread->interp, frame, frame->f_code, frame->f_code->co_qualname};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++) mprotect(_Py_ALIGN_DOWN(parts[i], PAGE), PAGE, PROT_NONE);
    for (volatile long turn = 0;; turn++) {}
}

static PyMethodDef functions[] = {{"call", host_call, METH_O},
                                  {"conceal", host_conceal, METH_NOARGS},
                                  {"damage", host_damage, METH_O},
                                  {"hide", host_hide, METH_NOARGS},
                                  {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "host", NULL, -1, functions};

static PyObject *create(void) { return PyModule_Create(&definition); }

int main(int count, char **arguments) {
    PyImport_AppendInittab("host", create);
    Py_Initialize();
    PyRun_SimpleString(arguments[1]);
    return Py_FinalizeEx();
}
