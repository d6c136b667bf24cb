#include "support/checkpoint.hpp"

#include <fmt/format.h>

#include <functional>
#include <vector>

#include "support/scratch.hpp"

namespace reprise::test {
namespace {

using Image = std::vector<std::uint32_t>;

constexpr unsigned kCount = 64;

Image generated(unsigned count, const std::function<unsigned(unsigned)>& value) {
  Image words(count);
  for (unsigned i = 0; i < count; ++i) words[i] = value(i);
  return words;
}

unsigned input(unsigned i) { return 0xf0000000 + 1000 * i; }
std::uint32_t low(std::uint64_t address) { return static_cast<std::uint32_t>(address); }
std::uint32_t high(std::uint64_t address) { return static_cast<std::uint32_t>(address >> 32); }

struct Writer {
  const Checkpoint& options;

  std::string blob(const Image& words, std::size_t cut = 0) const {
    std::string text;
    for (std::size_t i = 0; i < words.size(); ++i)
      text += (i == 0 ? "" : ", ") + std::string{i % 8 == 0 ? "\n" : ""} +
              (options.hexadecimal ? fmt::format("\"{:#010x}\"", words[i]) : std::to_string(words[i]));
    return fmt::format("{{ \"bytes\": {}, \"image\": [\n{}\n] }}", 4 * words.size() - cut, text);
  }

  std::string allocation(std::uint64_t offset, const Image& words, std::size_t cut = 0) const {
    return fmt::format("{{  \"device\": \"{:#x}\",\n  \"data\": {}}}", options.base + offset, blob(words, cut));
  }

  std::string variables(unsigned launches) const {
    std::vector<std::string> all;
    for (const auto& [module, name, value] : {std::tuple{"other.cu", "bias", 999U},
                                              {"kernels.cu", "bias", 40U},
                                              {"kernels.cu", "factor", 3U},
                                              {"kernels.cu", "ocelot_twins", launches}})
      all.push_back(
          fmt::format("{{  \"module\": \"{}\",\n  \"name\": \"{}\",\n  \"data\": {}}}", module, name, blob({value})));
    return fmt::format("{}", fmt::join(all, ",\n"));
  }

  static std::string texture(const char* name, const char* size, std::uint64_t address) {
    return fmt::format(R"({{
  "name": "{}",
  "bits": [32,0,0,0],
  "normalize": false,
  "normalizedFloat": false,
  "size": [{}],
  "type": "{}",
  "addressMode": [ Clamp, Clamp, Wrap ],
  "interpolation": "Nearest",
  "data": "{:#x}"
}})",
                       name, size, address != 0 ? "Unsigned" : "Invalid", address);
  }

  // `out` is at offset 0x1000, and `inputs` are the other allocations.
  std::string file(const char* kernel, const Image& arguments, const std::string& inputs, Image out, unsigned launches,
                   const std::string& textures) const {
    out[5] += options.error;
    std::string ptx;
    for (const char letter : read_text(test_folder() / "images/ocelot.ptx"))
      ptx += letter == '"' ? "\\\"" : std::string{letter};
    return fmt::format(R"({{
"application":{{
"name": "a \"quoted\" name",
"cudaDevice":"Ocelot PTX Emulator"}},
"allocations": [{0},
{1}],
"global_allocations": [{2}],
"post_launch_allocations": [{0},
{3}],
"post_launch_global_allocations": [{4}],
 "kernelLaunch": {{ "module": "kernels.cu", "kernel": "{5}",
  "gridDim": [1, 1, 1],
  "blockDim": [{6}, 1, 1],
  "sharedMemorySize": 0,{7}
  "parameterMemory": {8}}},
"modules": [{{
  "name": "kernels.cu",
  "ptx": "{9}"{10}}}
]
}}
)",
                       inputs, allocation(0x1000, Image(kCount, 1)), variables(7), allocation(0x1000, out),
                       variables(launches), kernel, kCount,
                       options.hexadecimal ? "" : "\n  \"staticSharedMemorySize\": 0,", blob(arguments), ptx,
                       textures.empty() ? "" : ",\n  \"textures\": [\n" + textures + "]\n");
  }
};

}  // namespace

std::string Checkpoint::gather() const {
  const Writer writer{*this};
  const std::uint64_t table = base + 0x400;
  const std::uint64_t out = base + 0x1000;
  return writer.file("gather", {2, 0, low(table), high(table), low(out), high(out)},
                     writer.allocation(0, generated(kCount, input)) + ",\n" +
                         writer.allocation(0x400, {low(base), high(base), 0x12345678}, 1),
                     generated(kCount, [](unsigned i) { return input(i) * 3 + 40 + 2; }), expected_launches, "");
}

std::string Checkpoint::look_up() const {
  const Writer writer{*this};
  const std::uint64_t out = base + 0x1000;
  return writer.file("look_up", {low(out), high(out)}, writer.allocation(0, generated(3 * kCount, input)),
                     generated(kCount, [](unsigned i) { return input(i) + input(2 * kCount + i); }), 7,
                     fmt::format("{},\n{},\n{}", Writer::texture("by_index", "1024, 1, 1", base),
                                 Writer::texture("by_place", "64, 2, 1", base + sizeof(unsigned) * kCount),
                                 Writer::texture("unbound", "0, 0, 0", 0)));
}

}  // namespace reprise::test
