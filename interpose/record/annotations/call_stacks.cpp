#include "record/annotations/call_stacks.hpp"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "record/annotations/libraries.hpp"

namespace reprise::interpose {
namespace {

constexpr std::size_t kMostFrames = 96;
constexpr std::size_t kMostStacks = 1 << 14;

std::vector<std::uintptr_t> return_addresses() {
  std::vector<std::uintptr_t> addresses;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* list) {
        auto& found = *static_cast<std::vector<std::uintptr_t>*>(list);
        if (const std::uintptr_t address = _Unwind_GetIP(context)) found.push_back(address);
        return found.size() < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &addresses);
  return addresses;
}

// Code that is in no file keeps its address, and has no object.
capture::Frame frame_at(std::uintptr_t address) {
  capture::Frame frame{{}, address};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        auto& found = *static_cast<capture::Frame*>(result);
        const std::uint64_t own = found.address - object->dlpi_addr;
        for (const Elf64_Phdr& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
          if (segment.p_type != PT_LOAD || own - segment.p_vaddr >= segment.p_memsz) continue;
          std::error_code ignored;
          found = {*object->dlpi_name != '\0' ? object->dlpi_name : fs::read_symlink("/proc/self/exe", ignored),
                   own,
                   {},
                   copy_of(build_id(*object))};
          return 1;
        }
        return 0;
      },
      &frame);
  return frame;
}

std::uint64_t start_of(const image::Cubin::Symbol& symbol) { return symbol.entry.st_value; }

}  // namespace

CallStacks::Symbols::Symbols(const fs::path& path) : file{File::open(path)} {
  const image::Cubin elf{file.bytes()};
  std::ranges::copy_if(elf.symbols(), std::back_inserter(functions),
                       [](const auto& symbol) { return symbol.is_function() && symbol.entry.st_size != 0; });
  std::ranges::sort(functions, {}, start_of);
}

std::string_view CallStacks::Symbols::name_at(std::uint64_t address) const {
  const auto next = std::ranges::upper_bound(functions, address, {}, start_of);
  if (next == functions.begin()) return {};
  const image::Cubin::Symbol& function = *std::prev(next);
  return address - start_of(function) < function.entry.st_size ? function.name : "";
}

std::string CallStacks::symbol_at(const std::string& object, std::uint64_t address) {
  constexpr std::size_t kLongestSymbol = 2048;
  const auto [entry, is_new] = symbols_.try_emplace(object);
  try {
    if (is_new) entry->second.emplace(object);
  } catch (const Error&) {
    // The file has gone, or cannot be read. Its frames keep their addresses.
  }
  return std::string{entry->second ? entry->second->name_at(address).substr(0, kLongestSymbol) : ""};
}

std::optional<std::uint32_t> CallStacks::current() {
  std::vector<std::uintptr_t> addresses = return_addresses();
  const std::lock_guard lock{mutex_};
  if (const auto known = ids_.find(addresses); known != ids_.end()) return known->second;
  if (ids_.size() == kMostStacks) return std::nullopt;

  const std::string own_object = frame_at(reinterpret_cast<std::uintptr_t>(&frame_at)).object;
  capture::Stack stack{static_cast<std::uint32_t>(ids_.size()), {}};
  for (const std::uintptr_t address : addresses) {
    capture::Frame frame = frame_at(address - 1);
    if (frame.object == own_object) continue;
    frame.symbol = symbol_at(frame.object, frame.address);
    stack.frames.push_back(std::move(frame));
  }
  define_(std::move(stack));
  return ids_.emplace(std::move(addresses), ids_.size()).first->second;
}

}  // namespace reprise::interpose
