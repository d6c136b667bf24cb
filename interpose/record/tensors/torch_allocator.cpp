#include "record/tensors/torch_allocator.hpp"

#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <functional>
#include <mutex>

#include "base/error.hpp"
#include "base/file.hpp"
#include "image/cubin.hpp"
#include "record/sites/foreign.hpp"

namespace reprise::interpose::torch_allocator {
namespace {

// The start of a TraceEntry.
struct Entry {
  enum Action : std::int32_t { allocated, released, freed };
  Action action;
  std::uint64_t address;
  std::array<void*, 2> context;
  const void* stream;
  std::uint64_t size;
};
using Attach = void (*)(void* allocator, std::function<void(const Entry&)> tracker);

constinit std::atomic<Listener*> told = nullptr;

// The thread that attaches the tracker is sure to trace the segment that it has just been given.
struct Segment {
  std::uint64_t address;
  std::uint64_t size;
};
constinit thread_local Segment awaited_segment{};

void track(const Entry& entry) noexcept try {
  Listener* listener = told;
  if (listener == nullptr) return;
  if (awaited_segment.size != 0 && entry.action > Entry::freed) {
    const Segment segment = std::exchange(awaited_segment, {});
    if (segment.address - entry.address < entry.size && entry.size >= segment.size) return;
    told = nullptr;
    return listener->cannot_follow(
        "launches have no tensors: reprise cannot read the trace of this PyTorch's allocator");
  }
  if (entry.action == Entry::allocated) listener->block_allocated(entry.address, entry.size, entry.stream);
  if (entry.action == Entry::released) listener->block_released(entry.address);
  if (entry.action == Entry::freed) listener->block_freed(entry.address);
} catch (const std::exception&) {
  // It costs a block its tensor, and must not reach the program.
}

bool is_called_from(const LoadedLibrary& library) {
  std::pair search{&library, false};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* state) {
        auto& [wanted, is_found] = *static_cast<decltype(search)*>(state);
        is_found = _Unwind_GetIP(context) >= wanted->base && _Unwind_GetIP(context) < wanted->end;
        return is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &search);
  return search.second;
}

// The library exports neither the allocator's class nor its method, but its file lists both.
void attach_tracker(const LoadedLibrary& library) {
  constexpr std::string_view kNative = "_ZN3c104cuda20CUDACachingAllocator6Native";
  const MappedFile file{File::open(library.path)};
  const image::Cubin elf{file.bytes()};
  const Elf64_Sym* method = nullptr;
  const Elf64_Sym* allocator = nullptr;
  for (const image::Cubin::Symbol& symbol : elf.symbols()) {
    if (!symbol.name.starts_with(kNative) || symbol.name.find('.') != std::string_view::npos) continue;
    const std::string_view name = symbol.name.substr(kNative.size());
    if (name.starts_with("22NativeCachingAllocator27attachAllocatorTraceTrackerESt8function")) method = &symbol.entry;
    if (name == "9allocatorE" || name == "L9allocatorE") allocator = &symbol.entry;
  }
  if (method == nullptr || allocator == nullptr || method->st_shndx >= elf.sections().size())
    fail("it has been stripped of its symbols");
  const image::Cubin::Section& text = elf.sections()[method->st_shndx];
  Bytes loaded(elf.contents(text).size());
  if (!try_reading(library.base + text.header.sh_addr, loaded) || !std::ranges::equal(loaded, elf.contents(text)))
    fail("its code is not the one that was loaded");
  reinterpret_cast<Attach>(library.base + method->st_value)(reinterpret_cast<void*>(library.base + allocator->st_value),
                                                            &track);
}

}  // namespace

void follow(Listener& listener, std::uint64_t address, std::uint64_t size) {
  static constinit std::atomic<std::uint64_t> loads_seen = 0;
  static constinit std::atomic<const LoadedLibrary*> library = nullptr;
  static constinit std::atomic<bool> has_tried = false;

  if (has_tried) return;
  if (auto found = library == nullptr ? newly_loaded("libc10_cuda.so", loads_seen) : std::nullopt)
    library = new LoadedLibrary{std::move(*found)};
  if (library == nullptr || !is_called_from(*library) || has_tried.exchange(true)) return;
  // The listener's locks may be held for good in a forked child.
  pthread_atfork(nullptr, nullptr, [] { told = nullptr; });
  told = &listener;
  awaited_segment = {address, size};
  try {
    attach_tracker(*library);
  } catch (const Error& error) {
    listener.cannot_follow(
        fmt::format("launches have no tensors, because of {}: {}", library.load()->path, error.what()));
  }
}

}  // namespace reprise::interpose::torch_allocator
