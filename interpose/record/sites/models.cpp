#include "record/sites/models.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace reprise::interpose {
namespace {

constexpr std::size_t kMostMissed = 1 << 12;
constexpr std::size_t kMostThreads = 1 << 12;

struct Thread {
  pid_t id = static_cast<pid_t>(syscall(SYS_gettid));  // glibc 2.28 has no wrapper
  pid_t process = getpid();
};

const Thread& own_thread() {
  thread_local const Thread own;
  return own;
}

}  // namespace

// With the lock held. Null if the model is not known, and cannot become so now.
Models::Model* Models::enter(const ModuleCalls& calls) {
  void* const root = calls.modules.back();
  auto found = models_.find(root);
  if (found != models_.end() && found->second.tree && !found->second.tree->is_alive()) {
    dead_.push_back(std::move(found->second.tree));
    models_.erase(std::exchange(found, models_.end()));
  }
  const Thread& thread = own_thread();
  if (found == models_.end()) {
    if (thread.id == thread.process && !has_asked_)
      has_asked_ = ModuleTree::find_python() && ModuleTree::call_soon(&read_trees_of, this);
    if (thread.id != thread.process || !has_asked_) {
      missed_.size() < kMostMissed ? void(missed_.insert(root)) : lose_count();
      return nullptr;
    }
    found = models_.try_emplace(root).first;
    found->second.is_counted = missed_.erase(root) == 0;
  }
  Model& model = found->second;
  model.is_counted &= calls.call_tag != 0 && model.by_thread.size() < kMostThreads;
  if (model.is_counted && model.by_thread[thread.id].first != calls.call_tag)
    model.by_thread[thread.id] = {calls.call_tag, ++model.calls};
  return &model;
}

void Models::count_call(const ModuleCalls& calls) {
  if (calls.modules.empty()) return;
  const std::lock_guard lock{mutex_};
  enter(calls);
}

Models::Position Models::position_of(const ModuleCalls& calls) {
  if (calls.modules.empty()) return {};
  const std::lock_guard lock{mutex_};
  Model* model = enter(calls);
  Position position;
  if (model == nullptr) return position;
  if (model->is_counted && !has_lost_count_) position.iteration = model->by_thread.at(own_thread().id).second;
  if (calls.modules.size() == 1) {
    position.module = "";
  } else if (model->tree) {
    position.module = model->tree->path_of(calls.modules);
  } else {
    const auto [entry, is_new] = model->tickets.try_emplace(calls.modules, tickets_ + 1);
    tickets_ += is_new;
    position.ticket = entry->second;
  }
  return position;
}

void Models::read_awaited_tree() {
  if (const std::lock_guard lock{mutex_}; !has_asked_ || own_thread().id != own_thread().process) return;
  ModuleTree::call_now([&] { read_trees_of(this); });
}

int Models::read_trees_of(void* self) noexcept {
  try {
    // A forked child inherits the request, and perhaps the lock.
    if (own_thread().process == getpid()) static_cast<Models*>(self)->read_trees();
  } catch (const std::exception&) {
    // The model then has no paths.
  }
  return 0;
}

// On the main thread, with the GIL. A model is known to be alive only while that thread is inside its call.
void Models::read_trees() {
  const ModuleCalls calls = stack_.module_calls(stack_.top());
  void* const root = calls.modules.empty() ? nullptr : calls.modules.back();
  auto tree = root == nullptr ? nullptr : std::make_unique<ModuleTree>(root, name_tensor);
  std::vector<std::unique_ptr<ModuleTree>> dead;
  std::vector<std::pair<std::uint32_t, std::string>> paths;
  {
    const std::lock_guard lock{mutex_};
    has_asked_ = false;
    dead.swap(dead_);
    for (auto entry = models_.begin(); entry != models_.end();) {
      Model& model = entry->second;
      if (!model.tree && entry->first == root) {
        model.tree.swap(tree);
        for (const auto& [modules, ticket] : std::exchange(model.tickets, {}))
          if (auto path = model.tree->path_of(modules)) paths.emplace_back(ticket, std::move(*path));
      }
      const bool stays = model.tree && model.tree->is_alive();
      if (!model.tree && missed_.size() < kMostMissed) missed_.insert(entry->first);
      if (!stays) dead.push_back(std::move(model.tree));
      entry = stays ? std::next(entry) : models_.erase(entry);
    }
  }
  for (const auto& [ticket, path] : paths) named_(ticket, path);
}

}  // namespace reprise::interpose
