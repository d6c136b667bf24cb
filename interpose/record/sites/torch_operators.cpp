#include "record/sites/torch_operators.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <tuple>

#include "record/sites/foreign.hpp"
#include "record/tensors/operator_tensors.hpp"

namespace reprise::interpose::torch_operators {
namespace {

// at::RecordFunctionCallback
struct Callback {
  std::unique_ptr<char> (*start)(const void* function);  // it returns an at::ObserverContext, which may be null
  void (*end)(const void* function, void* context);
  double probability = 1;
  std::array<bool, 10> scopes{};
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_ids = false;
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

// at::RecordFunction gives these members only through inline methods. They lie around its map of keyword arguments,
// which is easy to tell while it is empty: it then has one bucket, inside itself.
class Members {
 public:
  // As an operator starts. False once it is clear that they cannot be found.
  bool find(const void* function) {
    constexpr int kOwnBucket = 48;
    constexpr std::size_t kWords = 48;
    if (keywords_ != kUnknown || tries_++ >= kMostTries) return keywords_ != kUnknown;
    const auto words = try_member_at<std::array<std::uint64_t, kWords>>(function, 0);
    for (std::size_t word = -kSequence / 8; words && word + kThread / 8 < kWords; ++word) {
      const auto at = [&](int offset) { return words->at(word + offset / 8); };
      if (at(0) == reinterpret_cast<std::uintptr_t>(function) + 8 * word + kOwnBucket && at(8) == 1 &&
          (at(kSequence) == UINT64_MAX || at(kSequence) <= torch.next_sequence()) && at(kOutputs) == 0 &&
          at(kOutputs + 8) == 0 && at(kThread) == 0)
        keywords_ = static_cast<int>(8 * word);
    }
    return true;
  }

  std::optional<NodeId> node_of(const void* function) const {
    if (keywords_ == kUnknown) return std::nullopt;
    return NodeId{member_at<std::uint64_t>(function, keywords_ + kThread),
                  member_at<std::uint64_t>(function, keywords_ + kSequence)};
  }

  // They last only while the operator starts.
  torch_tensors::Values inputs_of(const void* function) const {
    if (keywords_ == kUnknown) return {};
    return {member_at<const torch_tensors::Value*>(function, keywords_ + kInputs),
            member_at<std::size_t>(function, keywords_ + kInputs + 8)};
  }

  torch_tensors::Values outputs_of(const void* function) const {
    if (keywords_ == kUnknown) return {};
    return {member_at<const torch_tensors::Value*>(function, keywords_ + kOutputs),
            member_at<const torch_tensors::Value*>(function, keywords_ + kOutputs + 8)};
  }

 private:
  static constexpr int kSequence = -24;
  static constexpr int kInputs = -16;
  static constexpr int kOutputs = 56;
  static constexpr int kThread = 80;  // that of the forward pass
  static constexpr int kUnknown = -1;
  static constexpr std::uint64_t kMostTries = 64;

  std::atomic<int> keywords_ = kUnknown;
  std::atomic<std::uint64_t> tries_ = 0;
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
  bool has_tensors;
  std::uint64_t call;
};

// It has no destructor, since operators may run as a thread ends.
struct OpenOperators {
  std::array<Open, 48> entries;
  std::size_t depth;
  std::size_t beyond;  // how many more there are
  std::uint64_t calls;

  std::span<Open> all() { return {entries.data(), depth}; }
};

constexpr std::string_view kEnginePrefix = "autograd::engine::evaluate_function: ";

constinit thread_local OpenOperators open_operators{};
constinit Members members;
constinit std::atomic<Listener*> current_listener = nullptr;
enum class State { not_found, off, on, changing, unusable };
constinit std::atomic<State> state = State::not_found;
constexpr std::string_view kLibrary = "libtorch_cpu.so";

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
  entry = {function, kind == Kind::range ? "" : name,     kind, torch.next_sequence(), std::nullopt, nullptr,
           false,    kind == Kind::aten ? ++own.calls : 0};
  tell([&](Listener& listener) {
    if (kind == Kind::aten && !members.find(function))
      listener.cannot_follow("tensors have no types, and the backward pass no lines: reprise cannot read this PyTorch");
    if (kind <= Kind::other_operator && listener.wants_tensors()) {
      operator_tensors::enter(members.inputs_of(function));
      entry.has_tensors = true;
    }
    if (kind == Kind::engine || kind == Kind::node ||
        (kind == Kind::aten && (outer == nullptr || outer->kind != Kind::aten)))
      entry.frame = listener.top_frame();
    if (kind == Kind::node) entry.node = members.node_of(function);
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
  const bool is_nested = own.depth != 0 && own.all().back().kind == Kind::aten;
  if (ended.has_tensors) operator_tensors::leave(members.outputs_of(function), is_nested);
  if (is_nested) return;
  if (const std::uint64_t next = torch.next_sequence(); next > ended.next_sequence && ended.kind != Kind::engine)
    tell([&](Listener& listener) {
      listener.made_nodes({torch.thread_id(), ended.next_sequence}, next - ended.next_sequence, ended.call);
    });
}

bool find_functions(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) torch_tensors::find_functions(library);
  return library != nullptr &&
         find_symbol(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", torch.add_callback) &&
         find_symbol(library, "_ZN2at14removeCallbackEm", torch.remove_callback) &&
         find_symbol(library, "_ZNK2at14RecordFunction4nameEv", torch.name_of) &&
         find_symbol(library, "_ZN2at14RecordFunction15currentThreadIdEv", torch.thread_id) &&
         find_symbol(library, "_ZN2at15sequence_number4peekEv", torch.next_sequence);
}

template <std::size_t Scope>
std::uint64_t add_callback(bool with_values) {
  Callback callback{&start<Scope>, &end};
  callback.scopes[Scope] = true;
  callback.needs_inputs = callback.needs_outputs = with_values;
  return torch.add_callback(callback);
}

}  // namespace

void follow(Listener* listener) {
  static constinit std::array<std::uint64_t, 2> handles{};
  static constinit std::atomic<std::uint64_t> loads_seen = 0;

  if (current_listener != listener) current_listener = listener;
  State old = state;
  if (old >= State::changing || (old == State::on) == (listener != nullptr)) return;
  const auto loaded = old == State::not_found ? newly_loaded(kLibrary, loads_seen) : std::nullopt;
  // No thread waits for another here, since that one may wait for the loader.
  if ((old == State::not_found && !loaded) || !state.compare_exchange_strong(old, State::changing)) return;
  if (loaded && !find_functions(loaded->path)) {
    state = State::unusable;
    return tell(
        [](Listener& told) { told.cannot_follow("launches have no operators: this PyTorch lacks their callbacks"); });
  }
  // The listener's locks may be held for good in a forked child, which has no capture either.
  if (old == State::not_found) pthread_atfork(nullptr, nullptr, [] { current_listener = nullptr; });
  if (listener != nullptr)
    handles = {add_callback<kFunctionScope>(listener->wants_tensors()), add_callback<kBackwardScope>(false)};
  if (listener == nullptr) std::ranges::for_each(handles, torch.remove_callback);
  state = listener != nullptr ? State::on : State::off;
}

bool is_loaded() {
  static constinit std::atomic<std::uint64_t> loads_seen = 0;
  static constinit std::atomic<bool> is_seen = false;
  if (!is_seen && newly_loaded(kLibrary, loads_seen)) is_seen = true;
  return is_seen;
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
      found.is_around_node = entry.kind == Kind::engine;
      found.frame_at_backward = entry.frame;
      break;
    }
    if (!is_name_final && (entry.kind == Kind::aten || found.name.empty()))
      std::tie(found.name, found.call, found.frame_at_call) = std::tie(entry.name, entry.call, entry.frame);
    is_name_final |= entry.kind != Kind::aten && !found.name.empty();
  }
  return found;
}

}  // namespace reprise::interpose::torch_operators
