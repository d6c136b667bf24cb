#pragma once

#include "capture/read/launch_filter.hpp"
#include "record/journal/journal.hpp"
#include "record/sites/models.hpp"
#include "record/sites/torch_operators.hpp"

namespace reprise::interpose {

// Finds where in the program's own terms a thread is, and numbers the distinct places. Thread-safe.
class Sites final : torch_operators::Listener {
 public:
  Sites(Journal& journal, const capture::LaunchFilter& filter);

  // Before all else.
  void follow_tensors(ModuleTree::NameTensor name_tensor) { models_.name_tensor = std::move(name_tensor); }

  // Following operators costs a little for each, so it is on only while launches may be wanted. While no wanted kernel
  // has turned up, it goes on for as long as other new kernels do, since a program uses most of its own early on.
  enum class Following { no, while_kernels_are_new, yes };
  // Hold no lock.
  void set_following(Following following);
  void note_new_kernel() { operators_left_ = kOperatorsAfterNewKernel; }
  bool is_following() const { return is_following_; }

  struct Here {
    std::optional<std::uint32_t> site;
    std::optional<std::uint64_t> iteration;
  };
  Here here();
  std::optional<std::uint32_t> site_if_following() { return is_following_ ? here().site : std::nullopt; }
  std::string operator_of(std::uint32_t site);
  bool is_backward(std::uint32_t site);
  // By the filter.
  bool is_selected(std::optional<std::uint32_t> site);
  // In place of that, for a launch that is left out.
  void count_call() { models_.count_call(stack_.module_calls(stack_.top())); }
  std::vector<const void*> triton_tensors() { return stack_.triton_tensors(stack_.top()); }
  // What keeps launches from having sites or tensors. Each is given once.
  void cannot_follow(const std::string& why) override;
  std::vector<std::string> take_problems();

 private:
  // A site but for its operator. It is in `places_`, and never goes.
  struct Place {
    std::optional<capture::PythonLine> python;
    std::optional<std::string> module;
    std::uint32_t ticket = 0;
    auto operator<=>(const Place&) const = default;
  };
  struct Origin {
    const Place* place = nullptr;
    std::optional<std::uint64_t> iteration{};
  };
  struct ForwardOrigin {
    torch_operators::NodeId node;
    Origin origin;
  };
  // An operator allocates, launches and makes nodes, all from one place, and finding that takes microseconds.
  struct LastCall {
    const Sites* sites = nullptr;
    std::uint64_t call = 0;
    const void* top = nullptr;
    Origin origin{};
    Here here{};
  };
  using Key = std::tuple<const Place*, std::string, std::string>;

  bool wants_tensors() const override { return models_.name_tensor != nullptr; }
  void outermost_starts() override;
  void made_nodes(torch_operators::NodeId first, std::uint64_t count, std::uint64_t call) override;
  const void* top_frame() override { return stack_.top(); }

  LastCall* last_call(std::uint64_t call);
  Here find_here(torch_operators::Running running, Origin origin);
  Origin origin_at(const void* top, bool with_module);
  const Place* keep(Place place);
  Origin origin_of(const torch_operators::Running& running);
  void define(const Key& key, std::uint32_t id);
  void name_module(std::uint32_t ticket, const std::string& module);

  static constexpr std::int64_t kOperatorsAfterNewKernel = 1000;

  static thread_local LastCall own_last_call;

  Journal& journal_;
  capture::SitePattern pattern_;
  bool selects_modules_;
  std::atomic<bool> is_following_ = false;
  std::atomic<bool> is_brief_ = false;
  std::atomic<std::int64_t> operators_left_ = kOperatorsAfterNewKernel;
  std::mutex mutex_;
  std::set<std::string> known_problems_;
  std::vector<std::string> problems_;
  std::atomic<bool> has_problems_ = false;
  std::error_code folder_error_;
  std::string folder_ = (fs::current_path(folder_error_) / "").string();
  PythonStack stack_{[this](const std::string& why) { cannot_follow(why); }};
  Models models_{stack_, [this](std::uint32_t ticket, const std::string& module) { name_module(ticket, module); }};
  std::set<Place> places_;
  std::map<Key, std::uint32_t, std::less<>> ids_;
  std::vector<const Key*> keys_;                       // by id
  std::vector<bool> is_selected_;                      // by id
  std::map<std::uint32_t, std::string> late_modules_;  // by ticket
  std::multimap<std::uint32_t, const std::pair<const Key, std::uint32_t>*> awaiting_;
  std::vector<ForwardOrigin> forward_;  // of the latest nodes, by a hash of their ids
};

}  // namespace reprise::interpose
