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
} python{};

constexpr int kReferentOffset = 16;  // PyWeakReference::wr_object
constexpr int kDeepestModule = 200;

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
                               find_symbol(RTLD_DEFAULT, "PyErr_Clear", python.clear_error);
  return is_found;
}

bool ModuleTree::call_soon(int (*function)(void*), void* argument) {
  return python.add_pending_call(function, argument) == 0;
}

ModuleTree::ModuleTree(void* root) : root_{root} { add(root, "", 0); }

ModuleTree::~ModuleTree() {
  for (const auto& [module, node] : nodes_) python.release(node.reference);
}

// As in named_modules(), a module that has several parents keeps its first path.
void ModuleTree::add(void* module, const std::string& path, int depth) {
  if (nodes_.contains(module) || depth > kDeepestModule) return;
  void* reference = python.new_weak_reference(module, nullptr);
  if (reference == nullptr) return python.clear_error();  // as for a child that is None
  nodes_.emplace(module, Node{reference, path});
  void* attributes = python.dict_of(module, nullptr);
  if (attributes == nullptr) return python.clear_error();
  void* children = python.item_of(attributes, "_modules");
  python.hold(children);
  python.release(attributes);
  void* key = nullptr;
  void* child = nullptr;
  for (ssize_t place = 0; children != nullptr && python.next_item(children, &place, &key, &child) != 0;) {
    const char* name = python.utf8(key);
    python.hold(child);
    name == nullptr ? python.clear_error() : add(child, path + (path.empty() ? "" : ".") + name, depth + 1);
    python.release(child);
  }
  python.release(children);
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
