#include "record/sites/module_tree.hpp"

#include "record/sites/foreign.hpp"

namespace reprise::interpose {
namespace {

// None of these runs a method of the program's own.
constinit struct {
  int (*add_pending_call)(int (*)(void*), void*);
  void* (*new_weak_reference)(void*, void*);
  void* (*dict_of)(void*, void*);
  void* (*item_of)(void*, const char*);
  int (*next_item)(void*, ssize_t*, void**, void**);
  const char* (*utf8)(void*);
  void (*hold)(void*);
  void (*release)(void*);
  void (*clear_error)();
  int (*take_gil)();
  void (*give_gil)(int);
} python{};

constexpr int kReferentOffset = 16;  // PyWeakReference::wr_object
constexpr int kDeepestModule = 200;

// Calls visit(path, value) for each item of that dict among a module's attributes.
template <class Visit>
void each_member(void* attributes, const char* dict, const std::string& path, const Visit& visit) {
  void* members = python.item_of(attributes, dict);
  python.hold(members);
  void* key = nullptr;
  void* member = nullptr;
  for (ssize_t place = 0; members != nullptr && python.next_item(members, &place, &key, &member) != 0;) {
    const char* name = python.utf8(key);
    python.hold(member);
    name == nullptr ? python.clear_error() : visit(path + (path.empty() ? "" : ".") + name, member);
    python.release(member);
  }
  python.release(members);
}

}  // namespace

bool ModuleTree::find_python() {
  static const bool is_found = find_symbol(RTLD_DEFAULT, "Py_AddPendingCall", python.add_pending_call) &&
                               find_symbol(RTLD_DEFAULT, "PyWeakref_NewRef", python.new_weak_reference) &&
                               find_symbol(RTLD_DEFAULT, "PyObject_GenericGetDict", python.dict_of) &&
                               find_symbol(RTLD_DEFAULT, "PyDict_GetItemString", python.item_of) &&
                               find_symbol(RTLD_DEFAULT, "PyDict_Next", python.next_item) &&
                               find_symbol(RTLD_DEFAULT, "PyUnicode_AsUTF8", python.utf8) &&
                               find_symbol(RTLD_DEFAULT, "Py_IncRef", python.hold) &&
                               find_symbol(RTLD_DEFAULT, "Py_DecRef", python.release) &&
                               find_symbol(RTLD_DEFAULT, "PyErr_Clear", python.clear_error) &&
                               find_symbol(RTLD_DEFAULT, "PyGILState_Ensure", python.take_gil) &&
                               find_symbol(RTLD_DEFAULT, "PyGILState_Release", python.give_gil);
  return is_found;
}

bool ModuleTree::call_soon(int (*function)(void*), void* argument) {
  return python.add_pending_call(function, argument) == 0;
}

void ModuleTree::call_now(const std::function<void()>& function) {
  const int state = python.take_gil();
  function();
  python.give_gil(state);
}

ModuleTree::ModuleTree(void* root, const NameTensor& name_tensor) : root_{root} { add(root, "", 0, name_tensor); }

ModuleTree::~ModuleTree() {
  for (const auto& [module, node] : nodes_) python.release(node.reference);
}

// As in named_modules(), a module that has several parents keeps its first path.
void ModuleTree::add(void* module, const std::string& path, int depth, const NameTensor& name_tensor) {
  if (nodes_.contains(module) || depth > kDeepestModule) return;
  void* reference = python.new_weak_reference(module, nullptr);
  if (reference == nullptr) return python.clear_error();  // as for a child that is None
  nodes_.emplace(module, Node{reference, path});
  void* attributes = python.dict_of(module, nullptr);
  if (attributes == nullptr) return python.clear_error();
  for (const bool is_parameter : {true, false})
    if (name_tensor)
      each_member(attributes, is_parameter ? "_parameters" : "_buffers", path,
                  [&](const std::string& name, void* tensor) { name_tensor(name, tensor, is_parameter); });
  each_member(attributes, "_modules", path,
              [&](const std::string& child_path, void* child) { add(child, child_path, depth + 1, name_tensor); });
  python.release(attributes);
}

const ModuleTree::Node* ModuleTree::find(void* module) const {
  const auto found = nodes_.find(module);
  return found != nodes_.end() && member_at<void*>(found->second.reference, kReferentOffset) == module ? &found->second
                                                                                                       : nullptr;
}

std::optional<std::string> ModuleTree::path_of(std::span<void* const> modules) const {
  for (void* module : modules)
    if (const Node* node = find(module)) return node->path;
  return std::nullopt;
}

}  // namespace reprise::interpose
