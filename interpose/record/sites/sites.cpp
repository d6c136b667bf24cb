#include "record/sites/sites.hpp"

#include "record/sites/range_sites.hpp"

namespace reprise::interpose {
namespace {

constexpr std::size_t kMostSites = 1 << 18;
constexpr std::size_t kMostNodes = 1 << 17;

// One thread's nodes take successive slots, far from another's.
std::size_t slot_of(torch_operators::NodeId node) { return (node.sequence + node.thread * 81'007) % kMostNodes; }

}  // namespace

Sites::Sites(Journal& journal, const capture::LaunchFilter& filter)
    : journal_{journal}, pattern_{filter}, selects_modules_{!filter.module.empty()} {}

void Sites::set_following(Following following) {
  is_brief_ = following == Following::while_kernels_are_new;
  const bool follows = is_brief_ ? operators_left_ > 0 : following == Following::yes;
  is_following_ = follows;
  if (!follows) models_.lose_count();
  torch_operators::follow(follows ? this : nullptr);
}

void Sites::outermost_starts() {
  count_call();
  // A launch that is to be selected by its module cannot wait for the path.
  if (selects_modules_) models_.read_awaited_tree();
  if (is_brief_ && --operators_left_ <= 0) set_following(Following::while_kernels_are_new);
}

bool Sites::is_selected(std::optional<std::uint32_t> site) {
  const std::lock_guard lock{mutex_};
  return site ? is_selected_.at(*site) : pattern_.matches(nullptr);
}

std::string Sites::operator_of(std::uint32_t site) {
  const std::lock_guard lock{mutex_};
  return std::get<1>(*keys_.at(site));
}

bool Sites::is_backward(std::uint32_t site) {
  const std::lock_guard lock{mutex_};
  return !std::get<2>(*keys_.at(site)).empty();
}

void Sites::cannot_follow(const std::string& why) {
  const std::lock_guard lock{mutex_};
  if (!known_problems_.insert(why).second) return;
  problems_.push_back(why);
  has_problems_ = true;
}

std::vector<std::string> Sites::take_problems() {
  if (!has_problems_) return {};
  const std::lock_guard lock{mutex_};
  has_problems_ = false;
  return std::exchange(problems_, {});
}

Sites::Origin Sites::origin_at(const void* top, bool with_module) {
  if (top == nullptr) return {};
  Models::Position position = with_module ? models_.position_of(stack_.module_calls(top)) : Models::Position{};
  return {keep({stack_.user_line(top), std::move(position.module), position.ticket}), position.iteration};
}

const Sites::Place* Sites::keep(Place place) {
  if (place.python && !folder_error_ && folder_ != "/" && place.python->file.starts_with(folder_))
    place.python->file.erase(0, folder_.size());
  const std::lock_guard lock{mutex_};
  if (places_.size() == kMostSites && !places_.contains(place)) return nullptr;
  return &*places_.insert(std::move(place)).first;
}

void Sites::made_nodes(torch_operators::NodeId first, std::uint64_t count, std::uint64_t call) {
  const LastCall* known = last_call(call);
  const Origin origin = known != nullptr ? known->origin : origin_of(torch_operators::running());
  const std::lock_guard lock{mutex_};
  forward_.resize(kMostNodes);
  const std::uint64_t end = first.sequence + count;
  for (torch_operators::NodeId node{first.thread, end - std::min(count, kMostNodes)}; node.sequence < end;
       ++node.sequence) {
    // An operator further in has a better claim.
    ForwardOrigin& slot = forward_[slot_of(node)];
    if (slot.node.thread != node.thread || slot.node.sequence != node.sequence) slot = {node, origin};
  }
}

Sites::Origin Sites::origin_of(const torch_operators::Running& running) {
  const void* top = stack_.top();
  if (running.backward.empty()) return origin_at(top, true);
  Origin forward;
  if (const std::lock_guard lock{mutex_}; running.node && !forward_.empty()) {
    const auto& [node, origin] = forward_[slot_of(*running.node)];
    if (node.thread == running.node->thread && node.sequence == running.node->sequence) forward = origin;
  }
  // A hook, and what is run again, have their own lines. The modules around them are not on the stack.
  if ((running.is_around_node && top != running.frame_at_backward) || stack_.recomputes(top, running.frame_at_backward))
    return {origin_at(top, false).place, forward.iteration};
  return forward;
}

constinit thread_local Sites::LastCall Sites::own_last_call;

// Python code that the operator calls has frames of its own.
Sites::LastCall* Sites::last_call(std::uint64_t call) {
  LastCall& last = own_last_call;
  return call != 0 && last.sites == this && last.call == call && last.top == stack_.top() ? &last : nullptr;
}

Sites::Here Sites::here() {
  const torch_operators::Running running = torch_operators::running();
  if (const LastCall* known = last_call(running.call)) return known->here;
  const Origin origin = origin_of(running);
  const Here found = find_here(running, origin);
  if (running.call != 0 && running.frame_at_call == stack_.top())
    own_last_call = {this, running.call, running.frame_at_call, origin, found};
  return found;
}

Sites::Here Sites::find_here(torch_operators::Running running, Origin origin) {
  const RangeSite range = running.name.empty() ? site_in_ranges() : RangeSite{};
  if (!range.operation.empty()) running.name = range.operation;
  if (range.python) origin.place = keep({range.python, {}});
  const Place* place = origin.place;
  if (running.name.empty() && (place == nullptr || *place == Place{})) return {};
  const std::lock_guard lock{mutex_};
  auto found = ids_.find(std::tuple{place, running.name, running.backward});
  if (found == ids_.end()) {
    if (ids_.size() == kMostSites) return {};
    found = ids_.emplace(Key{place, running.name, running.backward}, ids_.size()).first;
    keys_.push_back(&found->first);
    define(found->first, found->second);
    if (place != nullptr && place->ticket != 0 && !late_modules_.contains(place->ticket))
      awaiting_.emplace(place->ticket, &*found);
  }
  return {found->second, origin.iteration};
}

void Sites::define(const Key& key, std::uint32_t id) {
  const auto& [place, name, backward] = key;
  capture::Site site{.id = id, .operation = name, .backward = backward};
  if (place != nullptr) {
    const auto late = late_modules_.find(place->ticket);
    site.python = place->python;
    site.module = late != late_modules_.end() ? late->second : place->module;
  }
  is_selected_.resize(ids_.size());
  is_selected_.at(id) = pattern_.matches(&site);
  journal_.add(std::move(site));
}

void Sites::name_module(std::uint32_t ticket, const std::string& module) {
  const std::lock_guard lock{mutex_};
  if (late_modules_.size() == kMostSites) return;
  late_modules_[ticket] = module;
  for (auto [entry, end] = awaiting_.equal_range(ticket); entry != end; ++entry)
    define(entry->second->first, entry->second->second);
  awaiting_.erase(ticket);
}

}  // namespace reprise::interpose
