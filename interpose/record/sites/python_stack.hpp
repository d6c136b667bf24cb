#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "capture/format/records.hpp"

namespace reprise::interpose {

// The calls of PyTorch modules that a thread is in.
struct ModuleCalls {
  std::vector<void*> modules;  // innermost first
  // It differs between any two calls of the outermost. 0 if this Python has no such thing.
  std::uint64_t call_tag = 0;
};

// How much a file of that name is the user's own.
enum class Authorship { framework, package, user };
Authorship authorship_of(std::string_view file);

// Reads the calling thread's own Python frames. They cannot change meanwhile, so it needs no GIL: taking that costs
// milliseconds, and can deadlock.
class PythonStack {
 public:
  struct Layout;

  // `turn_off` is told why, if this Python cannot be read. Without any Python, all stacks are empty.
  explicit PythonStack(std::function<void(const std::string&)> turn_off);

  bool is_loaded() const { return layout_ != nullptr; }
  // Null if the thread runs no Python. It stands for the whole stack in the calls below.
  const void* top();

  // The innermost frame of the user's own code, or else the innermost of a package other than PyTorch.
  std::optional<capture::PythonLine> user_line(const void* top);
  ModuleCalls module_calls(const void* top);
  // The tensors that a Triton kernel was called with, if the thread is launching one.
  std::vector<const void*> triton_tensors(const void* top);
  // Whether a frame newer than `base` is of activation checkpointing, which runs forward code in the backward pass.
  bool recomputes(const void* top, const void* base) const;

 private:
  enum class Proof { open, holds, fails };

  bool prove(std::atomic<Proof>& proof, const std::function<bool()>& holds);
  bool frames_are_as_expected(const void* frame) const;
  bool has_starred_arguments(const void* frame, int index) const;
  const void* local_of(const void* frame, int index) const;
  bool is_tensor(const void* object) const;
  const void* previous(const void* frame) const;
  const void* code_of(const void* frame) const;
  int line_of(const void* frame, const void* code) const;
  std::string_view text_of(const void* string, std::string& storage) const;
  Authorship known_authorship(const void* file);

  std::function<void(const std::string&)> turn_off_;
  const Layout* layout_ = nullptr;
  std::string version_;
  std::atomic<Proof> frames_ = Proof::open;
  std::atomic<Proof> arguments_ = Proof::open;
  int (*is_initialised_)() = nullptr;
  const void* (*thread_state_)() = nullptr;
  int (*address_to_line_)(const void*, int) = nullptr;
  void* (*type_slot_)(const void*, int) = nullptr;
  const void* (*tuple_item_)(const void*, std::ptrdiff_t) = nullptr;
  int (*dict_next_)(const void*, std::ptrdiff_t*, const void**, const void**) = nullptr;
  std::atomic<int> triton_arguments_ = 0;  // which local variable holds them; 0 until that is known, -1 if none does
  const void* code_type_ = nullptr;
  const void* string_type_ = nullptr;
  const void* tuple_type_ = nullptr;
  const void* dict_type_ = nullptr;
  std::mutex files_mutex_;
  std::array<std::pair<std::string, Authorship>, 251> files_{};  // the last one seen, by the address of its name
};

}  // namespace reprise::interpose
