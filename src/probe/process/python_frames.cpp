#include "probe/process/python_frames.h"

#include <dlfcn.h>
#include <sys/types.h>

#include <memory>

namespace kautopsy::probe {
namespace {

constexpr int max_python_frames = 48;

// Looked up at run time, so that one build serves CPython 3.9 and later.
class Python {
 public:
  struct Object;
  struct Thread;
  struct Interpreter;

  int (*is_initialized)() = find<int()>("Py_IsInitialized");
  int (*holds_lock)() = find<int()>("PyGILState_Check");
  int (*take_lock)() = find<int()>("PyGILState_Ensure");
  void (*release_lock)(int) = find<void(int)>("PyGILState_Release");
  Thread* (*this_thread)() = find<Thread*()>("PyGILState_GetThisThreadState");
  Thread* (*next_thread)(Thread*) = find<Thread*(Thread*)>("PyThreadState_Next");
  Thread* (*first_thread)(Interpreter*) = find<Thread*(Interpreter*)>("PyInterpreterState_ThreadHead");
  Interpreter* (*interpreter_of)(Thread*) = find<Interpreter*(Thread*)>("PyThreadState_GetInterpreter");
  Object* (*innermost_frame)(Thread*) = find<Object*(Thread*)>("PyThreadState_GetFrame");
  Object* (*outer_frame)(Object*) = find<Object*(Object*)>("PyFrame_GetBack");
  Object* (*code_of)(Object*) = find<Object*(Object*)>("PyFrame_GetCode");
  int (*line_of)(Object*) = find<int(Object*)>("PyFrame_GetLineNumber");
  Object* (*attribute)(Object*, Object*) = find<Object*(Object*, Object*)>("PyObject_GetAttr");
  Object* (*intern)(const char*) = find<Object*(const char*)>("PyUnicode_InternFromString");
  const char* (*utf8)(Object*, ssize_t*) = find<const char*(Object*, ssize_t*)>("PyUnicode_AsUTF8AndSize");
  void (*release)(Object*) = find<void(Object*)>("Py_DecRef");
  void (*fetch_error)(Object**, Object**, Object**) = find<void(Object**, Object**, Object**)>("PyErr_Fetch");
  void (*restore_error)(Object*, Object*, Object*) = find<void(Object*, Object*, Object*)>("PyErr_Restore");

  static bool is_present() { return !incomplete; }

 private:
  template <class Function>
  static Function* find(const char* name) {
    void* symbol = dlsym(RTLD_DEFAULT, name);
    if (symbol == nullptr) incomplete = true;
    return reinterpret_cast<Function*>(symbol);
  }

  static inline bool incomplete = false;
};

// When the library is loaded: a later dlsym would take the loader's lock inside a hook.
const Python python;  // NOLINT(cert-err58-cpp,bugprone-throwing-static-*): nothing in it throws

using Owned = std::unique_ptr<Python::Object, void (*)(Python::Object*)>;

Owned own(Python::Object* object) { return {object, python.release}; }

std::string_view text_of(const Owned& object) {
  ssize_t size = 0;
  const char* text = object ? python.utf8(object.get(), &size) : nullptr;
  return text != nullptr ? std::string_view(text, size) : "?";
}

// Holds the interpreter's lock, and keeps an exception that is being raised out of our way.
class FrameVisit {
 public:
  FrameVisit() : lock_(python.take_lock()) { python.fetch_error(&type_, &value_, &traceback_); }
  FrameVisit(const FrameVisit&) = delete;
  FrameVisit& operator=(const FrameVisit&) = delete;
  ~FrameVisit() {
    python.restore_error(type_, value_, traceback_);
    python.release_lock(lock_);
  }

 private:
  int lock_;
  Python::Object* type_ = nullptr;
  Python::Object* value_ = nullptr;
  Python::Object* traceback_ = nullptr;
};

bool is_only_thread(Python::Thread* thread) {
  return python.first_thread(python.interpreter_of(thread)) == thread &&
         python.next_thread(thread) == nullptr;
}

}  // namespace

void visit_python_frames(const PythonFrameVisitor& visit) {
  if (!Python::is_present() || python.is_initialized() == 0) return;
  Python::Thread* thread = python.this_thread();
  // Another thread could hold Python's lock while it waits for one that our caller holds.
  if (thread == nullptr || (python.holds_lock() == 0 && !is_only_thread(thread))) return;
  const FrameVisit guard;
  const Owned file_attribute = own(python.intern("co_filename"));
  const Owned name_attribute = own(python.intern("co_name"));
  if (!file_attribute || !name_attribute) return;
  Owned frame = own(python.innermost_frame(thread));
  for (int depth = 0; frame && depth < max_python_frames; ++depth) {
    const Owned code = own(python.code_of(frame.get()));
    const Owned file = own(python.attribute(code.get(), file_attribute.get()));
    const Owned name = own(python.attribute(code.get(), name_attribute.get()));
    visit(text_of(file), std::max(python.line_of(frame.get()), 0), text_of(name));
    frame = own(python.outer_frame(frame.get()));
  }
}

uint64_t python_interpreter_address() { return reinterpret_cast<uint64_t>(python.is_initialized); }

}  // namespace kautopsy::probe
