// Prints a CPython's row of kLayouts in interpose/record/sites/python_stack.cpp, from its own headers.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define AT(type, member) (int)offsetof(type, member)

#if PY_MINOR_VERSION == 10
#define FRAME                                                                                                         \
  AT(PyThreadState, frame), -1, AT(PyFrameObject, f_code), AT(PyFrameObject, f_back), AT(PyFrameObject, f_lasti), -1, \
      AT(PyFrameObject, f_localsplus), -1
#else
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif
#define IN_FRAME(member) AT(_PyInterpreterFrame, member)
#if PY_MINOR_VERSION <= 12
#define HEAD \
  AT(PyThreadState, cframe), AT(_PyCFrame, current_frame), IN_FRAME(f_code), IN_FRAME(previous), IN_FRAME(prev_instr)
#else
#define HEAD AT(PyThreadState, current_frame), -1, IN_FRAME(f_executable), IN_FRAME(previous), IN_FRAME(instr_ptr)
#endif
#define FRAME HEAD, IN_FRAME(owner), IN_FRAME(localsplus), AT(PyCodeObject, co_code_adaptive)
#endif

#if PY_MINOR_VERSION <= 13
#define DICT_VERSION AT(PyDictObject, ma_version_tag)
#else
#define DICT_VERSION (-1)
#endif

int main(void) {
  printf("{\"3.%d.\", %d, %d, %d, %d, %d, %d, %d, %d, %d, %d, %d, %d, %d}\n", PY_MINOR_VERSION, FRAME,
         AT(PyCodeObject, co_filename), AT(PyCodeObject, co_name), (int)sizeof(PyASCIIObject),
         (int)sizeof(PyCompactUnicodeObject), DICT_VERSION);
}
