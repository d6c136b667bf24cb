#include "record/annotations/libraries.hpp"

#include <algorithm>
#include <array>

#include "base/file.hpp"

namespace reprise::interpose {
namespace {

using Libraries = std::map<std::string, std::string>;

constexpr std::array<std::string_view, 15> kPrefixes{
    "libcuda", "libcublas", "libcudnn",     "libcufft",   "libcurand",     "libcusolver", "libcusparse", "libcutensor",
    "libnccl", "libnvrtc",  "libnvJitLink", "libnvinfer", "libtorch_cuda", "libtriton",   "xla_cuda"};

int add_library(dl_phdr_info* library, std::size_t /*size*/, void* libraries) {
  const fs::path path = library->dlpi_name;
  const std::string name = path.filename();
  if (std::ranges::none_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); })) return 0;
  const ByteView id =
      build_id(*library);  // the libraries in Python wheels have only their major version in their names
  std::error_code error;
  const std::string real_name = fs::canonical(path, error).filename();
  (*static_cast<Libraries*>(libraries))[name.substr(0, name.find('.'))] =
      (error ? name : real_name) + (id.size() < 4 ? "" : ", build " + to_hex(id.first(4)));
  return 0;
}

}  // namespace

ByteView build_id(const dl_phdr_info& library) {
  for (const Elf64_Phdr& segment : std::span{library.dlpi_phdr, library.dlpi_phnum}) {
    if (segment.p_type != PT_NOTE) continue;
    const ByteView notes{reinterpret_cast<const std::byte*>(library.dlpi_addr + segment.p_vaddr), segment.p_memsz};
    for (std::uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto note = load<Elf64_Nhdr>(notes, at);
      const std::uint64_t body = at + sizeof note + round_up(note.n_namesz, 4);
      at = body + round_up(note.n_descsz, 4);
      if (note.n_type == NT_GNU_BUILD_ID && at <= notes.size()) return notes.subspan(body, note.n_descsz);
    }
  }
  return {};
}

Libraries loaded_gpu_libraries() {
  Libraries libraries;
  dl_iterate_phdr(&add_library, &libraries);
  return libraries;
}

}  // namespace reprise::interpose
