#include "cli/source_lines.hpp"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include "base/file.hpp"

// libdw is loaded at run time, so that the command works without it.
#define REPRISE_DW(name) reinterpret_cast<decltype(&(name))>(dlsym(kLibrary, #name))

namespace reprise::cli {

std::string source_line_of(const capture::Frame& frame) {
  static void* const kLibrary = dlopen("libdw.so.1", RTLD_LAZY);
  if (std::error_code ignored; kLibrary == nullptr || !fs::is_regular_file(frame.object, ignored)) return {};
  static const Dwfl_Callbacks callbacks{nullptr, REPRISE_DW(dwfl_standard_find_debuginfo), nullptr, nullptr};
  static auto& modules = *new std::map<std::string, std::pair<Dwfl*, Dwfl_Module*>>;  // for as long as the command runs
  auto& [session, module] = modules[frame.object];
  if (session == nullptr) {
    session = REPRISE_DW(dwfl_begin)(&callbacks);
    module = REPRISE_DW(dwfl_report_elf)(session, "", frame.object.c_str(), -1, 0, true);
    REPRISE_DW(dwfl_report_end)(session, nullptr, nullptr);
  }
  const unsigned char* id = nullptr;
  GElf_Addr place = 0;
  const int size = REPRISE_DW(dwfl_module_build_id)(module, &id, &place);
  if (size <= 0 || !std::ranges::equal(std::as_bytes(std::span(id, size)), frame.build)) return {};
  int line = 0;
  const char* file = REPRISE_DW(dwfl_lineinfo)(REPRISE_DW(dwfl_module_getsrc)(module, frame.address), nullptr, &line,
                                               nullptr, nullptr, nullptr);
  return file == nullptr ? "" : fmt::format("{}:{}", file, line);
}

}  // namespace reprise::cli
