#include "device/caller.hpp"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <span>

#include "base/file.hpp"

namespace reprise::interpose {
namespace {

// Not with dladdr, which takes a lock that a library's constructor may hold while it waits for this thread.
std::string object_at(std::uintptr_t address) {
  std::pair<std::uintptr_t, const char*> search{address, ""};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& found = *static_cast<decltype(search)*>(data);
        const auto holds = [&](const Elf64_Phdr& segment) {
          return segment.p_type == PT_LOAD && found.first - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
        };
        if (std::ranges::none_of(std::span{object->dlpi_phdr, object->dlpi_phnum}, holds)) return 0;
        found.second = object->dlpi_name;
        return 1;
      },
      &search);
  return search.second;
}

}  // namespace

// It unwinds none of the program's frames.
std::string calling_library() {
  std::pair<std::string, std::string> own_and_caller{object_at(reinterpret_cast<std::uintptr_t>(&object_at)), {}};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& [own, caller] = *static_cast<decltype(own_and_caller)*>(data);
        caller = object_at(_Unwind_GetIP(context) - 1);
        return caller == own ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &own_and_caller);
  return fs::path{own_and_caller.second}.filename();
}

}  // namespace reprise::interpose
