// A program that is linked with an unknown call never looks it up, and no symbol of ours can have its name. So its
// entry in the global offset table is overwritten.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hooks/hook_table.hpp"
#include "hooks/unknown_calls.hpp"

namespace reprise::interpose {
namespace {

#ifdef __aarch64__
constexpr std::array kAddressTypes{R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_ABS64};
#else
constexpr std::array kAddressTypes{R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_64};
#endif

std::uintptr_t page_size() { return getpagesize(); }

struct Import {
  std::string library;
  std::uintptr_t base;
  std::string symbol;
  void** place;
  bool is_read_only;
};

struct ImportSearch {
  bool is_first = true;
  std::size_t to_skip = 0;
  std::vector<Import> found{};
};

// Also held over a fork, since a child would never get back the lock that dl_iterate_phdr takes.
constinit std::mutex search_mutex;
// What the loader had done as of the last search.
constinit unsigned long long searched_adds = 0;
constinit unsigned long long searched_subs = 0;
constinit std::size_t searched_objects = 0;

void find_imports(const dl_phdr_info& object, std::vector<Import>& found) {
  const std::span segments{object.dlpi_phdr, object.dlpi_phnum};
  const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments.end()) return;
  const auto value = [&](Elf64_Sxword tag) -> std::uintptr_t {
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(object.dlpi_addr + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  };
  // The loader adds the base to these, unless the segment is read-only.
  const auto address = [&](Elf64_Sxword tag) {
    return value(tag) + (value(tag) < object.dlpi_addr ? object.dlpi_addr : 0);
  };
  const auto table = [&](Elf64_Sxword start, Elf64_Sxword size) {
    return std::span{reinterpret_cast<const Elf64_Rela*>(address(start)), value(size) / sizeof(Elf64_Rela)};
  };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  const auto relro = std::ranges::find(segments, Elf64_Word{PT_GNU_RELRO}, &Elf64_Phdr::p_type);
  const auto is_read_only = [&](std::uintptr_t offset) {
    return relro != segments.end() && offset >= relro->p_vaddr &&
           offset < (relro->p_vaddr + relro->p_memsz) / page_size() * page_size();
  };
  const auto data = table(DT_RELA, DT_RELASZ);
  // The relative ones come first, and a large library has a million.
  for (const auto relocations :
       {table(DT_JMPREL, DT_PLTRELSZ), data.subspan(std::min(data.size(), value(DT_RELACOUNT)))}) {
    for (const Elf64_Rela& relocation : relocations) {
      if (std::ranges::count(kAddressTypes, static_cast<int>(ELF64_R_TYPE(relocation.r_info))) == 0) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const char* name = names + symbol.st_name;
      if (symbol.st_shndx == SHN_UNDEF && name[0] == 'c' && is_unknown_call(name))
        found.push_back({object.dlpi_name, object.dlpi_addr, name,
                         reinterpret_cast<void**>(object.dlpi_addr + relocation.r_offset),
                         is_read_only(relocation.r_offset)});
    }
  }
}

// New objects come last.
int search_object(dl_phdr_info* object, std::size_t /*size*/, void* erased) {
  ImportSearch& search = *static_cast<ImportSearch*>(erased);
  if (std::exchange(search.is_first, false)) {
    if (std::exchange(searched_adds, object->dlpi_adds) == object->dlpi_adds) return 1;
    const std::size_t searched = std::exchange(searched_objects, 0);
    const unsigned long long unloaded = object->dlpi_subs - std::exchange(searched_subs, object->dlpi_subs);
    search.to_skip = searched - std::min<std::size_t>(searched, unloaded);
  }
  if (searched_objects++ >= search.to_skip) find_imports(*object, search.found);
  return 0;
}

// Returns whether the library may have made the call already.
bool redirect(const Import& import) {
  void* const target = driver_symbol(import.symbol.c_str());
  if (target == nullptr) return false;
  // This waits until another thread has relocated the library, and keeps it loaded.
  void* const library = dlopen(import.library.empty() ? nullptr : import.library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  link_map* map = nullptr;
  bool was_bound = false;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == import.base) {
    // Until its first use, a lazy entry points into the library itself. Any other address is someone else's hook.
    Dl_info present{};
    Dl_info own{};
    was_bound = *import.place == target;
    const bool is_lazy =
        dladdr(*import.place, &present) != 0 && dladdr(import.place, &own) != 0 && present.dli_fbase == own.dli_fbase;
    void* const page =
        reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(import.place) / page_size() * page_size());
    if ((was_bound || is_lazy) && (!import.is_read_only || mprotect(page, page_size(), PROT_READ | PROT_WRITE) == 0)) {
      std::atomic_ref{*import.place}.store(entry_point_for(import.symbol.c_str(), target));
      if (import.is_read_only) mprotect(page, page_size(), PROT_READ);
    }
  }
  dlclose(library);
  return was_bound;
}

}  // namespace

void redirect_unknown_imports() {
  if (!is_driver_found()) return;
  ImportSearch search;
  {
    // It never waits: the caller may hold the loader's lock, which the other searcher needs.
    const std::unique_lock lock{search_mutex, std::try_to_lock};
    if (!lock) return;
    const auto unlock = [] { search_mutex.unlock(); };
    if (searched_adds == 0) pthread_atfork([] { search_mutex.lock(); }, unlock, unlock);
    dl_iterate_phdr(&search_object, &search);
  }
  for (const Import& import : search.found)
    if (redirect(import)) report_unseen_work();
}

}  // namespace reprise::interpose
