// The Python line and module behind an operator. A place that was seen before costs one walk of the frames.
// No Python code runs here: it could take a signal that is meant for the program, or be compiled by Dynamo.
// clang-format off
#include "python_frames.h"  // Python's header must come first
// clang-format on

#include <ATen/PythonTorchFunctionTLS.h>

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "serving.h"

namespace kautopsy::pytorch::bridge {
namespace {

constexpr size_t max_frames = 256;
constexpr size_t max_cached_sites = 1 << 16;
constexpr size_t max_roots = 8;
constexpr int max_module_depth = 64;

using Frames = std::array<PythonFrame, max_frames>;
using Owned = std::unique_ptr<PyObject, void (*)(PyObject*)>;

Owned own(PyObject* object) { return {object, Py_DecRef}; }

// Holds Python's lock, and keeps an exception that is being raised out of our way.
class InPython {
 public:
  InPython() : lock_(PyGILState_Ensure()) { PyErr_Fetch(&type_, &value_, &traceback_); }
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;
  ~InPython() {
    PyErr_Restore(type_, value_, traceback_);
    PyGILState_Release(lock_);
  }

 private:
  PyGILState_STATE lock_;
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

const PyCodeObject* module_call_code;
// Sites are known by addresses. This rises when one of those can come to mean something else.
std::atomic<uint64_t> generation;

// Guarded by Python's lock.
struct Watched {
  std::unordered_map<PyObject*, PyObject*> by_weak_reference;
  std::unordered_set<PyObject*> objects;
  std::deque<PyObject*> roots;  // models, the newest first
  PyObject* on_death = nullptr;
};
Watched* watched;

PyObject* forget(PyObject* /*self*/, PyObject* reference) {
  PyObject* object = watched->by_weak_reference.extract(reference).mapped();
  watched->objects.erase(object);
  std::erase(watched->roots, object);
  ++generation;
  Py_DecRef(reference);
  Py_RETURN_NONE;
}

bool watch(PyObject* object) {
  if (watched->objects.contains(object)) return true;
  PyObject* reference = PyWeakref_NewRef(object, watched->on_death);
  if (reference == nullptr) return false;
  watched->by_weak_reference[reference] = object;
  return watched->objects.insert(object).second;
}

const char* text_of(PyObject* text) {
  const char* bytes = PyUnicode_Check(text) != 0 ? PyUnicode_AsUTF8(text) : nullptr;
  return bytes != nullptr ? bytes : "?";
}

// Null if it has no such dictionary.
PyObject* members_of(PyObject* module, const char* kind) {
  const Owned fields = own(PyObject_GenericGetDict(module, nullptr));
  PyObject* members = fields ? PyDict_GetItemString(fields.get(), kind) : nullptr;
  return members != nullptr && PyDict_Check(members) != 0 ? members : nullptr;
}

// As named_modules() has it.
std::optional<std::string> name_in(PyObject* parent, PyObject* module, std::unordered_set<PyObject*>& seen,
                                   int depth = 0) {
  if (parent == module) return "";
  if (parent == Py_None || depth > max_module_depth || !seen.insert(parent).second) return std::nullopt;
  PyObject* children = members_of(parent, "_modules");
  if (children == nullptr) return std::nullopt;
  PyObject* name = nullptr;
  PyObject* child = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(children, &position, &name, &child) != 0;) {
    if (const auto rest = name_in(child, module, seen, depth + 1))
      return text_of(name) + (rest->empty() ? "" : "." + *rest);
  }
  return std::nullopt;
}

std::optional<std::string> name_in(PyObject* root, PyObject* module) {
  std::unordered_set<PyObject*> seen;
  return name_in(root, module, seen);
}

// Checkpointing calls a part of a model by itself, which keeps its name in the whole.
PyObject* root_of(PyObject* outermost) {
  for (PyObject* root : watched->roots) {
    if (name_in(root, outermost)) return root;
  }
  return outermost;
}

// `modules` are being called, the innermost first. One that was made on the fly has no name.
std::optional<std::string> module_name(const std::vector<PyObject*>& modules) {
  if (modules.empty()) return std::nullopt;
  PyObject* root = root_of(modules.back());
  for (PyObject* module : modules) {
    auto name = name_in(root, module);
    if (!name) continue;
    if (!name->empty() && watch(module) && watch(root) &&
        (watched->roots.empty() || watched->roots[0] != root)) {
      std::erase(watched->roots, root);
      watched->roots.push_front(root);
      if (watched->roots.size() > max_roots) watched->roots.pop_back();
    }
    return name;
  }
  return std::nullopt;
}

// Null if it has none. The class's own __getattr__ is passed by.
Owned field_of(PyObject* object, const char* name) {
  Owned field = own(PyObject_GenericGetAttr(object, own(PyUnicode_InternFromString(name)).get()));
  PyErr_Clear();
  return field;
}

// Of this process's part, if the tensor is distributed. Null if it has none.
const void* data_of(PyObject* tensor) {
  const Owned address = field_of(tensor, "_cdata");
  if (!address || PyLong_Check(address.get()) == 0) return nullptr;
  const auto* impl = static_cast<const c10::TensorImpl*>(PyLong_AsVoidPtr(address.get()));
  if (!impl->is_python_dispatch())
    return impl->has_storage() && !impl->is_meta() && impl->storage().data() != nullptr ? impl->data()
                                                                                        : nullptr;
  const Owned local = field_of(tensor, "_local_tensor");
  return local ? data_of(local.get()) : nullptr;
}

void visit_parameters_in(PyObject* module, const std::string& prefix, std::unordered_set<PyObject*>& seen,
                         abi::ParameterVisitor visit, void* user) {
  if (module == Py_None || !seen.insert(module).second) return;
  PyObject* name = nullptr;
  PyObject* member = nullptr;
  PyObject* parameters = members_of(module, "_parameters");
  for (Py_ssize_t at = 0; parameters != nullptr && PyDict_Next(parameters, &at, &name, &member) != 0;) {
    const void* data = data_of(member);
    if (data == nullptr) continue;
    const std::string whole = prefix + text_of(name);
    visit(user, whole.c_str(), data, false);
    const Owned is_leaf = field_of(member, "is_leaf");
    const Owned gradient = is_leaf.get() == Py_True ? field_of(member, "grad") : own(nullptr);
    if (const void* its_data = gradient ? data_of(gradient.get()) : nullptr)
      visit(user, whole.c_str(), its_data, true);
  }
  PyObject* children = members_of(module, "_modules");
  for (Py_ssize_t at = 0; children != nullptr && PyDict_Next(children, &at, &name, &member) != 0;)
    visit_parameters_in(member, prefix + text_of(name) + ".", seen, visit, user);
}

abi::Frame described(const PythonFrame& frame, const char* (*text)(PyObject*)) {
  return {text(frame.code->co_filename), text(frame.code->co_name),
          static_cast<uint32_t>(std::max(PyCode_Addr2Line(frame.code, frame.offset), 0))};
}

const Site* new_site(const Frames& frames, size_t count) {
  const InPython in_python;
  std::vector<abi::Frame> lines;
  std::vector<PyObject*> modules;
  for (size_t index = 0; index < count; ++index) {
    watch(reinterpret_cast<PyObject*>(frames[index].code));
    lines.push_back(described(frames[index], text_of));
    if (frames[index].self != nullptr) modules.push_back(frames[index].self);
  }
  const auto module = module_name(modules);
  return adapter->define_site(lines.data(), lines.size(), module ? module->c_str() : nullptr);
}

struct SiteCache {
  Frames frames;
  uint64_t generation = 0;
  std::unordered_map<uint64_t, const Site*> by_hash;
};

}  // namespace

void start_sites(void* module_call) {
  const InPython in_python;
  static PyMethodDef method{"kautopsy_forget", forget, METH_O, nullptr};
  module_call_code = static_cast<const PyCodeObject*>(module_call);
  watched = new Watched{.on_death = PyCFunction_New(&method, nullptr)};
}

const Site* current_site(void*& python_thread) {
  PyThreadState* thread = Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  python_thread = thread;
  if (thread == nullptr) return nullptr;
  auto& cache = per_thread<SiteCache>();
  const size_t count = read_python_frames(thread, module_call_code, cache.frames.data(), max_frames);
  if (count == 0) return nullptr;
  uint64_t hash = 0;
  for (size_t index = 0; index < count; ++index) {
    const PythonFrame& frame = cache.frames[index];
    hash = (hash + reinterpret_cast<uint64_t>(frame.code) + (static_cast<uint64_t>(frame.offset) << 44)) *
           0x9e3779b97f4a7c15;
    hash = (hash ^ (hash >> 32)) + reinterpret_cast<uint64_t>(frame.self);
  }
  if (const uint64_t now = generation; now != cache.generation || cache.by_hash.size() >= max_cached_sites) {
    cache.generation = now;
    cache.by_hash.clear();
  }
  if (const auto known = cache.by_hash.find(hash); known != cache.by_hash.end()) return known->second;
  const Site* site = new_site(cache.frames, count);
  return cache.by_hash[hash] = site;
}

void visit_parameters(abi::ParameterVisitor visit, void* user) {
  const InPython in_python;
  using Functions = at::impl::PythonTorchFunctionTLS;
  const auto before = Functions::get_disabled_state();
  Functions::set_disabled_state(at::impl::TorchFunctionDisabledState::ALL_DISABLED);
  std::unordered_set<PyObject*> seen;
  // A collection can end a model meanwhile.
  std::vector<Owned> roots;
  roots.reserve(watched->roots.size());
  for (PyObject* root : watched->roots) roots.push_back(own(Py_NewRef(root)));
  for (const Owned& root : roots) visit_parameters_in(root.get(), "", seen, visit, user);
  Functions::set_disabled_state(before);
}

void interrupt_python() { PyErr_SetInterrupt(); }

void visit_python_stack(void* python_thread, bool is_stopped, abi::FrameVisitor visit, void* user) {
  if (python_thread == nullptr || Py_IsInitialized() == 0) return;
  std::optional<InPython> in_python;
  if (!is_stopped) in_python.emplace();
  // The thread may have left Python for good.
  PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
  while (thread != nullptr && thread != python_thread) thread = PyThreadState_Next(thread);
  if (thread == nullptr) return;
  // Without the lock, only what needs no conversion.
  const auto plain_text = [](PyObject* text) {
    if (PyUnicode_IS_COMPACT_ASCII(text) != 0) return static_cast<const char*>(PyUnicode_DATA(text));
    const char* bytes = reinterpret_cast<PyCompactUnicodeObject*>(text)->utf8;
    return bytes != nullptr ? bytes : "?";
  };
  Frames frames;
  std::vector<abi::Frame> lines(read_python_frames(thread, nullptr, frames.data(), max_frames));
  for (size_t index = 0; index < lines.size(); ++index)
    lines[index] = described(frames[index], is_stopped ? +plain_text : text_of);
  visit(user, lines.data(), lines.size());
}

}  // namespace kautopsy::pytorch::bridge
