#include "record/sites/foreign.hpp"

#include <link.h>

#include <algorithm>

namespace reprise::interpose {

std::optional<LoadedLibrary> newly_loaded(std::string_view name, std::atomic<std::uint64_t>& loads_seen) {
  struct Search {
    std::string_view name;
    std::uint64_t loads_seen;
    std::uint64_t loads = 0;
    std::optional<LoadedLibrary> found{};
  } search{name, loads_seen};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* state) {
        auto& own = *static_cast<Search*>(state);
        own.loads = library->dlpi_adds;
        if (own.loads == own.loads_seen) return 1;
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(own.name)) return 0;
        LoadedLibrary& found = own.found.emplace(LoadedLibrary{library->dlpi_name, library->dlpi_addr});
        for (const Elf64_Phdr& segment : std::span{library->dlpi_phdr, library->dlpi_phnum})
          found.end = std::max(found.end, found.base + segment.p_vaddr + segment.p_memsz);
        return 1;
      },
      &search);
  return loads_seen.exchange(search.loads) != search.loads ? search.found : std::nullopt;
}

}  // namespace reprise::interpose
