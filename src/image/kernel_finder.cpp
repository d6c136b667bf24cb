#include "image/kernel_finder.hpp"

#include <cstring>

#include "base/file.hpp"
#include "image/cubin.hpp"

namespace reprise::image {
namespace {

using namespace std::string_view_literals;

// The magic number, version 1, and a header of 16 bytes, whose last 8 give the size of the rest.
constexpr std::string_view kFatbinStart = "\x50\xed\x55\xba\x01\x00\x10\x00"sv;
constexpr unsigned kIsEntry = 0x10;  // in a symbol's st_other

bool is_gpu_elf(ByteView file) {
  return is_cubin(file) && file.size() >= sizeof(Elf64_Ehdr) && load<Elf64_Ehdr>(file).e_machine == EM_CUDA;
}

bool is_ptx(ByteView file) {
  constexpr std::size_t kOpening = 4096;
  const std::string_view opening = text_of(file).substr(0, kOpening);
  return !is_cubin(file) && !opening.starts_with(kFatbinStart) && !opening.starts_with("!<arch>") &&
         opening.find(".version ") != std::string_view::npos && opening.find(".target ") != std::string_view::npos;
}

}  // namespace

std::size_t each_code_in(ByteView file, std::uint32_t architecture, const std::function<void(Code)>& visit) {
  if (text_of(file).starts_with(kByteOrderMark)) file = file.subspan(kByteOrderMark.size());
  if (is_gpu_elf(file) || is_ptx(file)) {
    visit({is_ptx(file) ? CodeKind::ptx : CodeKind::cubin, copy_of(file)});
    return 1;
  }
  // Programs also embed fatbins as plain data, so no section's name can be relied on.
  std::size_t images = 0;
  while (const void* found = memmem(file.data(), file.size(), kFatbinStart.data(), kFatbinStart.size())) {
    file = file.subspan(static_cast<const std::byte*>(found) - file.data() + kFatbinStart.size());
    const std::uint64_t size = file.size() < 8 ? UINT64_MAX : load<std::uint64_t>(file);
    if (size == 0 || size > file.size() - std::min<std::size_t>(8, file.size())) continue;
    for (Code& code : choose_code({static_cast<const std::byte*>(found), size + 16}, architecture))
      visit(std::move(code));
    file = file.subspan(8 + size);
    ++images;
  }
  return images;
}

std::vector<std::string> kernels_in(const Code& code) {
  std::vector<std::string> symbols;
  if (code.kind == CodeKind::cubin) {
    if (load<Elf64_Ehdr>(code.bytes).e_type == ET_REL) return symbols;
    const Cubin cubin{code.bytes};
    for (const Cubin::Symbol& symbol : cubin.symbols())
      if (symbol.is_function() && (symbol.entry.st_other & kIsEntry) != 0) symbols.emplace_back(symbol.name);
    return symbols;
  }
  constexpr std::string_view kEntry = ".entry ";
  const std::string_view text = text_of(code.bytes);
  for (std::size_t at = 0; (at = text.find(kEntry, at)) != std::string_view::npos;) {
    at += kEntry.size();
    symbols.emplace_back(text.substr(at, text.find_first_of("( \t\r\n", at) - at));
  }
  return symbols;
}

}  // namespace reprise::image
