#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

namespace reprise::interpose {

// The paths that named_modules() gives for a PyTorch module and all below it. It keeps none of them alive.
class ModuleTree {
 public:
  // Whether this process has the Python functions that it needs. Call it before all else.
  static bool find_python();
  // The main thread calls it with the GIL, between two of its next few instructions.
  static bool call_soon(int (*function)(void*), void* argument);

  // It waits for the GIL, which is safe only where the thread holds no lock.
  static void call_now(const std::function<void()>& function);

  // Is given each parameter and buffer, as a Python object.
  using NameTensor = std::function<void(const std::string& name, const void* object, bool is_parameter)>;

  // It must be made and destroyed with the GIL. Either may run the program's finalisers, so hold no lock.
  ModuleTree(void* root, const NameTensor& name_tensor);
  ModuleTree(ModuleTree&&) = delete;
  ~ModuleTree();

  // These need no GIL. A new object may have the address of one that has died.
  bool is_alive() const { return find(root_) != nullptr; }
  // Of the first of those modules that is in the tree.
  std::optional<std::string> path_of(std::span<void* const> modules) const;

 private:
  struct Node {
    void* reference;
    std::string path;
  };

  void add(void* module, const std::string& path, int depth, const NameTensor& name_tensor);
  const Node* find(void* module) const;

  void* root_;
  std::unordered_map<void*, Node> nodes_;
};

}  // namespace reprise::interpose
