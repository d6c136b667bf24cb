#include "record/sites/torch_operators.hpp"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "record/sites/foreign.hpp"

namespace reprise::interpose::torch_operators {
namespace {

// at::RecordFunctionCallback. Its scopes are followed by flags that ask for inputs, outputs and ids.
struct Callback {
  std::unique_ptr<char> (*start)(const void* function);  // it returns an at::ObserverContext, which may be null
  void (*end)(const void* function, void* context);
  double probability = 1;
  std::array<bool, 40> scopes{};
};
constexpr std::size_t kFunctionScope = 0;
constexpr std::size_t kBackwardScope = 1;

constinit struct {
  std::uint64_t (*add_callback)(Callback);
  void (*remove_callback)(std::uint64_t);
  const char* (*name_of)(const void* function);
  std::uint64_t (*thread_id)();
  std::uint64_t (*next_sequence)();
} torch{};

// at::RecordFunction gives its sequence number and its forward thread only through inline methods. The number is the
// one member that is always -1 or the thread's next number, as an operator starts.
class NodeOffsets {
 public:
  void learn(const void* function) {
    if (sequence_ != kUnknown) return;
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return;
    const std::uint64_t next = torch.next_sequence();
    // Operators that are called without gradients teach little, and there may be no others.
    if (tries_at_ != next) std::tie(tries_at_, tries_) = std::pair{next, 0};
    if (++tries_ > kMostTries) return;
    const auto words = try_member_at<std::array<std::uint64_t, kWords>>(function, 0);
    for (std::size_t index = 0; words && index < kWords; ++index) {
      auto& [is_ruled_out, last_match] = candidates_.at(index);
      is_ruled_out |= words->at(index) != next && words->at(index) != UINT64_MAX;
      if (is_ruled_out || words->at(index) != next) continue;
      if (last_match && last_match != next) return accept(function, static_cast<int>(8 * index));
      last_match = next;
    }
  }

  std::optional<NodeId> node_of(const void* function) const {
    if (sequence_ < 0) return std::nullopt;
    return NodeId{member_at<std::uint64_t>(function, thread_), member_at<std::uint64_t>(function, sequence_)};
  }

 private:
  static constexpr int kUnknown = -1;
  static constexpr int kUnreadable = -2;
  static constexpr int kMostTries = 16;
  static constexpr std::size_t kWords = 48;

  // After the number come the inputs, in later versions a map of keywords, the outputs, and then the thread.
  void accept(const void* function, int offset) {
    constexpr int kInputs = 24;
    constexpr int kMap = 56;
    constexpr int kLoadFactor = 32;
    constexpr int kOutputs = 24;
    const bool has_map = try_member_at<float>(function, offset + kInputs + kLoadFactor) == 1.0F;
    thread_ = offset + kInputs + (has_map ? kMap : 0) + kOutputs;
    sequence_ = try_member_at<std::uint64_t>(function, thread_) == 0U ? offset : kUnreadable;
  }

  std::mutex mutex_;
  std::array<std::pair<bool, std::optional<std::uint64_t>>, kWords> candidates_{};
  std::uint64_t tries_at_ = 0;
  int tries_ = 0;
  int thread_ = 0;
  std::atomic<int> sequence_ = kUnknown;
};

enum class Kind {
  aten,
  other_operator,  // of another namespace
  engine,          // around a node, with its hooks and the summing of its gradients
  node,
  range,  // a custom autograd function, or any other
};

struct Open {
  const void* function;
  std::string_view name;  // a range may end on another thread, so its name is not kept
  Kind kind;
  std::uint64_t next_sequence;
  std::optional<NodeId> node;
  const void* frame;
};

// It has no destructor, since operators may run as a thread ends.
struct OpenOperators {
  std::array<Open, 48> entries;
  std::size_t depth;
  std::size_t beyond;  // how many more there are

  std::span<Open> all() { return {entries.data(), depth}; }
};

constexpr std::string_view kEnginePrefix = "autograd::engine::evaluate_function: ";

constinit thread_local OpenOperators open_operators{};
constinit NodeOffsets node_offsets;
constinit std::atomic<Listener*> current_listener = nullptr;

template <class Call>
void tell(const Call& call) noexcept {
  try {
    if (Listener* listener = current_listener) call(*listener);
  } catch (const std::exception&) {
    // It costs a launch its site, and must not reach the program.
  }
}

Kind kind_of(std::string_view name) {
  if (name.starts_with("aten::")) return Kind::aten;
  if (name.starts_with(kEnginePrefix)) return Kind::engine;
  return name.find("::") != std::string_view::npos && name.find(' ') == std::string_view::npos ? Kind::other_operator
                                                                                               : Kind::range;
}

template <std::size_t Scope>
std::unique_ptr<char> start(const void* function) {
  OpenOperators& own = open_operators;
  if (own.depth == own.entries.size()) return ++own.beyond, nullptr;
  const std::string_view name = torch.name_of(function);
  const Kind kind = Scope == kBackwardScope ? Kind::node : kind_of(name);
  Open* outer = own.depth == 0 ? nullptr : &own.entries.at(own.depth - 1);
  Open& entry = own.entries.at(own.depth++);
  entry = {function, kind == Kind::range ? "" : name, kind, torch.next_sequence(), std::nullopt, nullptr};
  tell([&](Listener& listener) {
    if (kind == Kind::aten) node_offsets.learn(function);
    if (kind == Kind::engine || kind == Kind::node) entry.frame = listener.backward_starts();
    if (kind == Kind::node) entry.node = node_offsets.node_of(function);
    if (kind == Kind::node && outer != nullptr && outer->kind == Kind::engine) outer->node = entry.node;
    if (kind != Kind::engine && (outer == nullptr || (own.depth == 2 && outer->kind == Kind::range)))
      listener.outermost_starts();
  });
  return nullptr;
}

void end(const void* function, void* /*context*/) {
  OpenOperators& own = open_operators;
  std::size_t place = own.depth;
  while (place != 0 && own.entries.at(place - 1).function != function) --place;
  if (place == 0) return void(own.beyond -= own.beyond != 0);
  const Open ended = own.entries.at(place - 1);
  std::shift_left(own.all().begin() + static_cast<std::ptrdiff_t>(place) - 1, own.all().end(), 1);
  --own.depth;
  // The aten operator around it has the same line, and speaks for both.
  if (own.depth != 0 && own.all().back().kind == Kind::aten) return;
  if (const std::uint64_t next = torch.next_sequence(); next > ended.next_sequence && ended.kind != Kind::engine)
    tell([&](Listener& listener) {
      listener.made_nodes({torch.thread_id(), ended.next_sequence}, next - ended.next_sequence);
    });
}

// Nothing, unless it has been loaded since the last look.
std::string newly_loaded_torch() {
  static constinit std::atomic<std::uint64_t> loads_seen = 0;
  struct Search {
    std::uint64_t loads;
    std::string path;
  } search{};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
        auto& found = *static_cast<Search*>(result);
        found.loads = library->dlpi_adds;
        if (found.loads == loads_seen) return 1;
        if (std::string_view{library->dlpi_name}.ends_with("/libtorch_cpu.so")) found.path = library->dlpi_name;
        return found.path.empty() ? 0 : 1;
      },
      &search);
  return loads_seen.exchange(search.loads) != search.loads ? search.path : "";
}

bool find_functions(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr &&
         find_symbol(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", torch.add_callback) &&
         find_symbol(library, "_ZN2at14removeCallbackEm", torch.remove_callback) &&
         find_symbol(library, "_ZNK2at14RecordFunction4nameEv", torch.name_of) &&
         find_symbol(library, "_ZN2at14RecordFunction15currentThreadIdEv", torch.thread_id) &&
         find_symbol(library, "_ZN2at15sequence_number4peekEv", torch.next_sequence);
}

template <std::size_t Scope>
std::uint64_t add_callback() {
  Callback callback{&start<Scope>, &end};
  callback.scopes[Scope] = true;
  return torch.add_callback(callback);
}

}  // namespace

void follow(Listener* listener) {
  enum class State { not_found, off, on, changing, unusable };
  static constinit std::atomic<State> state = State::not_found;
  static constinit std::array<std::uint64_t, 2> handles{};

  if (current_listener != listener) current_listener = listener;
  State old = state;
  if (old >= State::changing || (old == State::on) == (listener != nullptr)) return;
  const std::string path = old == State::not_found ? newly_loaded_torch() : "";
  // No thread waits for another here, since that one may wait for the loader.
  if ((old == State::not_found && path.empty()) || !state.compare_exchange_strong(old, State::changing)) return;
  if (old == State::not_found && !find_functions(path)) {
    state = State::unusable;
    return tell(
        [](Listener& told) { told.cannot_follow("launches have no operators: this PyTorch lacks their callbacks"); });
  }
  // The listener's locks may be held for good in a forked child, which has no capture either.
  if (old == State::not_found) pthread_atfork(nullptr, nullptr, [] { current_listener = nullptr; });
  if (listener != nullptr) handles = {add_callback<kFunctionScope>(), add_callback<kBackwardScope>()};
  if (listener == nullptr) std::ranges::for_each(handles, torch.remove_callback);
  state = listener != nullptr ? State::on : State::off;
}

Running running() {
  OpenOperators& own = open_operators;
  Running found;
  if (own.beyond != 0) return found;
  bool is_name_final = false;
  for (std::size_t place = own.depth; place-- != 0;) {
    const Open& entry = own.entries.at(place);
    if (entry.kind == Kind::node || entry.kind == Kind::engine) {
      found.backward = entry.name.substr(entry.kind == Kind::engine ? kEnginePrefix.size() : 0);
      if (found.name.empty()) found.name = found.backward;
      found.node = entry.node;
      found.frame_at_backward = entry.frame;
      break;
    }
    if (!is_name_final && (entry.kind == Kind::aten || found.name.empty())) found.name = entry.name;
    is_name_final |= entry.kind != Kind::aten && !found.name.empty();
  }
  return found;
}

}  // namespace reprise::interpose::torch_operators
