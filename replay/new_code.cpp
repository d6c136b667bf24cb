#include "replay/new_code.hpp"

#include "driver/nvrtc.hpp"
#include "image/kernel_finder.hpp"
#include "image/kernel_name.hpp"

namespace reprise::replay {
namespace {

constexpr std::uint64_t kLargestSource = 16 << 20;

// The recorded instances of templates that the source seems to define.
std::vector<std::string> instances_in(const std::string& source, const std::multimap<std::string, std::string>& names) {
  const auto is_word_letter = [&](std::size_t at) {
    return at < source.size() && (std::isalnum(static_cast<unsigned char>(source[at])) != 0 || source[at] == '_');
  };
  const auto is_kernel = [&](const std::string& word) {
    for (std::size_t at = 0; (at = source.find(word, at)) != std::string::npos; ++at) {
      const std::size_t declaration = source.rfind("__global__", at);
      if (!is_word_letter(at - 1) && !is_word_letter(at + word.size()) && declaration != std::string::npos &&
          source.find_first_of(";{", declaration) > at)
        return true;
    }
    return false;
  };
  std::vector<std::string> instances;
  for (auto at = names.begin(); at != names.end(); at = names.upper_bound(at->first)) {
    std::string name = at->first;
    constexpr std::string_view kAnonymous = "(anonymous namespace)::";
    for (std::size_t found = 0; (found = name.find(kAnonymous)) != std::string::npos;)
      name.erase(found, kAnonymous.size());
    const std::string outer = name.substr(0, name.find('<'));
    if (outer != name && is_kernel(outer.substr(outer.rfind(':') + 1))) instances.push_back(name);
  }
  return instances;
}

std::vector<std::string> plain_types(const std::string& symbol) {
  std::vector<std::string> types = parameter_types(symbol);
  for (std::string& type : types)
    for (const std::string_view word : {" const", " volatile", " restrict"})
      for (std::size_t at = 0; (at = type.find(word)) != std::string::npos;) type.erase(at, word.size());
  return types;
}

}  // namespace

NewCode::NewCode(const std::vector<std::string>& files, const std::vector<std::string>& nvrtc_options,
                 const capture::Process& process, std::uint32_t architecture) {
  if (files.empty()) return;
  for (const auto& [id, kernel] : process.kernels())
    symbols_by_name_.emplace(qualified_name(kernel.symbol), kernel.symbol);
  int rank = 0;
  for (const fs::path path : files) {
    ++rank;
    if (path.extension() == ".cu" || path.extension() == ".cuh") {
      const std::string source = read_text_file(path, kLargestSource);
      add({image::CodeKind::cubin,
           compile_cuda(path, source, instances_in(source, symbols_by_name_), architecture, nvrtc_options)},
          rank);
      continue;
    }
    const File file = File::open(path);
    try {
      bool has_code = false;
      const std::size_t images = image::each_code_in(MappedFile{file}.bytes(), architecture, [&](image::Code code) {
        has_code = true;
        add(std::move(code), rank);
      });
      if (images == 0)
        fail("it holds no GPU code; pass a cubin, PTX, a fatbin, a library or executable, or a .cu file");
      if (!has_code) fail("it has no code for this GPU; build it with -arch=sm_{}", architecture);
    } catch (const Error& error) {
      fail("cannot use {}: {}", path.string(), error.what());
    }
  }
}

void NewCode::add(image::Code code, int file_rank) {
  const image::Code& kept = code_.emplace_back(std::move(code));
  bool is_wanted = false;
  for (const std::string& symbol : image::kernels_in(kept)) {
    const auto [first, last] = symbols_by_name_.equal_range(qualified_name(symbol));
    for (auto recorded = first; recorded != last; ++recorded) {
      // The right overload, then the earliest file, then machine code.
      const int rank = (demangle(symbol) != demangle(recorded->second) ? 1 << 30 : 0) + 2 * file_rank +
                       (kept.kind == image::CodeKind::ptx);
      const auto [match, is_new] = matches_.try_emplace(recorded->second, Match{&kept, symbol, rank});
      if (!is_new && match->second.rank <= rank) continue;
      match->second = {&kept, symbol, rank};
      is_wanted = true;
    }
  }
  if (!is_wanted) code_.pop_back();
}

const NewCode::Match* NewCode::find(const std::string& recorded_symbol) const {
  const auto found = matches_.find(recorded_symbol);
  return found == matches_.end() ? nullptr : &found->second;
}

void check_signatures(const std::string& recorded_symbol, const std::string& new_symbol) {
  const std::vector<std::string> recorded = plain_types(recorded_symbol);
  const std::vector<std::string> now = plain_types(new_symbol);
  if (!recorded.empty() && !now.empty() && recorded != now)
    fail("the new code is {}, which takes other arguments than those recorded; record the new build, and use diff",
         demangle(new_symbol));
}

}  // namespace reprise::replay
