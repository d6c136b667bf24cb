#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "record/sites/module_tree.hpp"
#include "record/sites/python_stack.hpp"

namespace reprise::interpose {

// The outermost modules that the program calls: the paths of the modules in each, and how often it has been called.
//
// Paths can be read only with the GIL, which the main thread is asked to lend. So those of a model's first operator
// come late, and a model that only other threads call has none. Thread-safe.
class Models {
 public:
  struct Position {
    std::optional<std::string> module{};
    std::uint32_t ticket = 0;  // if it is not 0, the path comes later
    std::optional<std::uint64_t> iteration{};
  };
  using Named = std::function<void(std::uint32_t ticket, const std::string& module)>;

  Models(PythonStack& stack, Named named) : stack_{stack}, named_{std::move(named)} {}

  // It must see every call of a model, or else be told that it may not have.
  void count_call(const ModuleCalls& calls);
  void lose_count() { has_lost_count_ = true; }
  // In place of waiting for the main thread to get round to it. Hold no lock.
  void read_awaited_tree();
  Position position_of(const ModuleCalls& calls);

  ModuleTree::NameTensor name_tensor;

 private:
  struct Model {
    std::unique_ptr<ModuleTree> tree;  // null while it is awaited
    std::map<std::vector<void*>, std::uint32_t> tickets;
    bool is_counted = true;
    std::uint64_t calls = 0;
    std::map<pid_t, std::pair<std::uint64_t, std::uint64_t>> by_thread;  // the tag and the number of its last call
  };

  Model* enter(const ModuleCalls& calls);
  static int read_trees_of(void* self) noexcept;
  void read_trees();

  PythonStack& stack_;
  Named named_;
  std::atomic<bool> has_lost_count_ = false;
  std::mutex mutex_;
  std::map<void*, Model> models_;
  std::set<void*> missed_;                         // models that have had calls that were not counted
  std::vector<std::unique_ptr<ModuleTree>> dead_;  // until the GIL is at hand
  std::uint32_t tickets_ = 0;
  bool has_asked_ = false;
};

}  // namespace reprise::interpose
