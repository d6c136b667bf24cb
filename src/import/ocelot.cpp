#include "import/ocelot.hpp"

#include <fmt/format.h>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "driver/arrays.hpp"
#include "image/ptx_entry.hpp"
#include "image/variables.hpp"
#include "import/ocelot_text.hpp"
#include "import/relocation.hpp"

namespace reprise::imported {
namespace {

constexpr std::uint32_t kModule = 0;

// A value, and the way to it for errors.
class Node {
 public:
  Node(const nlohmann::json& value, std::string path) : value_{&value}, path_{std::move(path)} {}

  [[noreturn]] void refuse(std::string_view problem) const { fail("{} {}", path_, printable(problem)); }

  bool has(const char* key) const { return value_->contains(key); }
  Node operator[](const char* key) const {
    const std::string path = path_.empty() ? key : fmt::format("{}.{}", path_, key);
    if (!has(key)) fail("it has no {}", path);
    return {value_->at(key), path};
  }

  // An absent list is empty.
  std::vector<Node> list(const char* key) const {
    std::vector<Node> items;
    if (!has(key)) return items;
    const Node all = (*this)[key];
    if (!all.value_->is_array()) all.refuse("is no list");
    for (const nlohmann::json& item : *all.value_)
      items.emplace_back(item, fmt::format("{}[{}]", all.path_, items.size()));
    return items;
  }

  const std::string& text() const {
    if (!value_->is_string()) refuse("is no single value");
    return value_->get_ref<const std::string&>();
  }

  std::uint64_t number(std::uint64_t most = UINT32_MAX) const {
    const auto number = parse_ocelot_number(text());
    if (!number || *number > most) refuse(fmt::format("is no whole number from 0 to {}", most));
    return *number;
  }

  // Ocelot prints some unsigned numbers as signed ones.
  std::uint32_t wrapped_number() const {
    const auto below = text().starts_with('-') ? parse_ocelot_number(text().substr(1)) : std::nullopt;
    return static_cast<std::uint32_t>(below && *below <= 1U << 31 ? 0 - *below : number());
  }

  // Its place among the choices.
  std::uint32_t choice(std::initializer_list<std::string_view> choices) const {
    const auto* found = std::ranges::find(choices, text());
    if (found == choices.end()) refuse(fmt::format("is none of {}", fmt::join(choices, ", ")));
    return static_cast<std::uint32_t>(found - choices.begin());
  }
  bool is_true() const { return choice({"false", "true"}) == 1; }

  template <std::size_t kCount>
  std::array<std::uint32_t, kCount> numbers(const char* key, bool may_wrap = false) const {
    const std::vector<Node> items = list(key);
    if (items.size() != kCount) (*this)[key].refuse(fmt::format("is no list of {}", kCount));
    std::array<std::uint32_t, kCount> values{};
    std::ranges::transform(items, values.begin(),
                           [&](const Node& item) { return may_wrap ? item.wrapped_number() : item.number(); });
    return values;
  }

  Bytes blob() const {
    const std::uint64_t size = (*this)["bytes"].number(kLargestImport);
    const Node image = (*this)["image"];
    if (!image.value_->is_binary()) image.refuse("is no list of words");
    const ByteView words = std::as_bytes(std::span{image.value_->get_binary()});
    if (words.size() < size) image.refuse(fmt::format("holds {} bytes of the {} that it should", words.size(), size));
    return copy_of(words.first(size));
  }

 private:
  const nlohmann::json* value_;
  std::string path_;
};

template <class Key>
Region region_of(capture::Allocation allocation, const Node& before, const std::map<Key, Node>& afters,
                 const Key& key) {
  const auto after = afters.find(key);
  if (after == afters.end()) before.refuse("has no contents from after the launch, so there is nothing to compare");
  Region region{std::move(allocation), before["data"].blob(), after->second["data"].blob()};
  if (region.after.size() != region.before.size()) after->second.refuse("is not of the size that it had before");
  region.allocation.size = region.before.size();
  return region;
}

std::vector<Region> read_allocations(const Node& root) {
  const auto by_address = [&](const char* key) {
    std::map<std::uint64_t, Node> all;
    for (const Node& one : root.list(key))
      if (!all.emplace(one["device"].number(capture::kAddressLimit), one).second) one.refuse("repeats an address");
    return all;
  };
  const std::map<std::uint64_t, Node> befores = by_address("allocations");
  const std::map<std::uint64_t, Node> afters = by_address("post_launch_allocations");
  for (const auto& [address, after] : afters)
    if (!befores.contains(address)) after.refuse("has no contents from before the launch");
  std::vector<Region> regions;
  std::uint64_t end = 1;
  for (const auto& [address, before] : befores) {
    Region region = region_of({.address = address}, before, afters, address);
    if (region.before.empty()) continue;
    if (address < end) before.refuse("overlaps with another allocation, or lies at 0");
    end = address + region.allocation.size;
    if (address < 2 * kVariablesStart - kRelocatedStart && end > kVariablesStart)
      before.refuse("lies at the addresses that reprise gives to variables");
    regions.push_back(std::move(region));
  }
  return regions;
}

// The file has no addresses for them, and the code is bound to whichever they get.
void add_variables(const Node& root, const std::string& module, ImportedLaunch& whole) {
  const auto by_name = [&](const char* key) {
    std::map<std::string, Node> all;
    for (const Node& one : root.list(key))
      if (one["module"].text() == module && !all.emplace(one["name"].text(), one).second) one.refuse("repeats a name");
    return all;
  };
  std::map<std::string, image::VariableKind> declared;
  for (const image::Variable& variable : image::variables_of({image::CodeKind::ptx, whole.code}))
    declared[variable.name] = variable.kind;
  const std::map<std::string, Node> befores = by_name("global_allocations");
  const std::map<std::string, Node> afters = by_name("post_launch_global_allocations");
  for (const auto& [name, after] : afters)
    if (!befores.contains(name)) after.refuse("has no contents from before the launch");
  std::uint64_t end = kVariablesStart;
  for (const auto& [name, before] : befores) {
    Region region = region_of({.address = place_after(end), .module = kModule, .name = name}, before, afters, name);
    const auto kind = declared.find(name);
    if (kind == declared.end() && region.before != region.after)
      before.refuse("changes, but the module's PTX does not declare it");
    if (kind == declared.end() || region.before.empty()) continue;
    region.allocation.kind =
        kind->second == image::VariableKind::constant ? capture::MemoryKind::constant : capture::MemoryKind::global;
    end = region.allocation.address + region.allocation.size;
    whole.regions.push_back(std::move(region));
  }
}

// Without its extent.
CUDA_ARRAY3D_DESCRIPTOR texel_format(const Node& texture) {
  const auto bits = texture.numbers<4>("bits");
  const auto channels = static_cast<unsigned>(std::ranges::count(bits, bits[0]));
  const std::uint32_t type = texture["type"].choice({"Unsigned", "Signed", "Float"});
  constexpr std::array<std::array<CUarray_format, 3>, 3> kFormats{{
      {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNSIGNED_INT32},
      {CU_AD_FORMAT_SIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16, CU_AD_FORMAT_SIGNED_INT32},
      {CU_AD_FORMAT_HALF, CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT},
  }};
  if ((bits[0] != 16 && bits[0] != 32 && (bits[0] != 8 || type == 2)) || channels == 3 ||
      channels + std::ranges::count(bits, 0U) != std::ssize(bits))
    texture["bits"].refuse("is no texel that a GPU reads: 1, 2 or 4 equal channels of 8, 16 or 32 bits");
  return {0, 0, 0, kFormats.at(type).at(bits[0] / 16), channels, 0};
}

capture::TextureReference read_texture(const Node& texture, image::TextureUse use, std::uint64_t address,
                                       std::uint64_t room) {
  if (use.dimensions == 0) texture.refuse("is layered or a cube, which Ocelot's files cannot describe");
  const CUDA_ARRAY3D_DESCRIPTOR format = texel_format(texture);
  const std::uint64_t texels = room / element_size(format);
  capture::Dimensions size = texture.numbers<3>("size", true);
  // Of a texture that is read by index, the size may be in bytes. The default size means the rest of the allocation.
  if (use.by_index || (use.dimensions == 1 && size[0] == UINT32_MAX))
    size[0] = std::min<std::uint64_t>(size[0], texels);
  std::fill(size.begin() + use.dimensions, size.end(), 1);
  if (product(size) == 0 || product(size) > texels) texture["size"].refuse("is empty, or runs past its allocation");

  capture::TextureReference reference{
      texture["name"].text(),
      address,
      {size[0], use.dimensions > 1 ? size[1] : 0, use.dimensions > 2 ? size[2] : 0, format.Format, format.NumChannels},
      use.by_index};
  if (texture["normalize"].is_true()) reference.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  if (!texture["normalizedFloat"].is_true()) reference.flags |= CU_TRSF_READ_AS_INTEGER;
  // These choices are in the driver's order.
  reference.filter = texture["interpolation"].choice({"Nearest", "Linear"});
  const std::vector<Node> modes = texture.list("addressMode");
  if (modes.size() < use.dimensions) texture["addressMode"].refuse("lacks a mode for some axis");
  for (unsigned axis = 0; axis < use.dimensions; ++axis)
    reference.address_modes.at(axis) = modes[axis].choice({"Wrap", "Clamp", "Mirror"});
  return reference;
}

// A module lists the textures of all its kernels, bound or not.
void add_textures(const Node& module, ImportedLaunch& whole) {
  const auto uses = image::ptx_texture_uses(text_of(whole.code), whole.kernel.symbol);
  for (const Node& texture : module.list("textures")) {
    const auto use = uses.find(texture["name"].text());
    if (use == uses.end() || texture["type"].text() == "Invalid") continue;
    const std::uint64_t address = texture["data"].number(capture::kAddressLimit);
    const auto next = std::ranges::upper_bound(whole.regions, address, {},
                                               [](const Region& region) { return region.allocation.address; });
    if (next == whole.regions.begin() || !std::prev(next)->allocation.holds(address)) continue;
    const capture::Allocation& holder = std::prev(next)->allocation;
    whole.textures.push_back(read_texture(texture, use->second, address, holder.address + holder.size - address));
  }
}

Node launched_module(const Node& root) {
  const Node name = root["kernelLaunch"]["module"];
  for (const Node& module : root.list("modules"))
    if (module["name"].text() == name.text()) return module;
  name.refuse(fmt::format("is {}, which is not among the modules", name.text()));
}

void add_launch(const Node& launch, ImportedLaunch& whole) {
  const std::string& name = launch["kernel"].text();
  std::optional<std::vector<image::PtxParameter>> parameters;
  try {
    parameters = image::ptx_parameters(text_of(whole.code), name);
  } catch (const Error& error) {
    launch["kernel"].refuse(fmt::format("cannot be read from the PTX: {}", error.what()));
  }
  if (!parameters) launch["kernel"].refuse(fmt::format("is {}, which the module's PTX does not define", name));
  const std::uint64_t needed = parameters->empty() ? 0 : parameters->back().offset + parameters->back().size;
  Bytes arguments = launch["parameterMemory"].blob();
  if (needed > capture::kLargestArguments || arguments.size() < needed)
    launch["parameterMemory"].refuse(fmt::format("has {} bytes, and the kernel takes {}", arguments.size(), needed));
  arguments.resize(needed);

  whole.kernel = {0, kModule, name, {}};
  for (const auto& [offset, size] : *parameters)
    whole.kernel.parameters.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)});
  whole.launch.call = "cudaLaunch";
  whole.launch.grid = launch.numbers<3>("gridDim");
  whole.launch.block = launch.numbers<3>("blockDim");
  whole.launch.shared = static_cast<std::uint32_t>(launch["sharedMemorySize"].number(INT32_MAX));
  whole.launch.arguments = std::move(arguments);
  if (whole.launch.shared != 0)
    whole.launch.function_attributes.push_back({CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, whole.launch.shared});
}

}  // namespace

ImportedLaunch read_ocelot(std::string_view text) {
  const nlohmann::json document = parse_ocelot_text(text);
  const Node root{document, ""};
  const Node module = launched_module(root);
  const std::string& ptx = module["ptx"].text();
  if (ptx.size() > capture::kLargestImage)
    module["ptx"].refuse("is larger than " + format_size(capture::kLargestImage));
  if (image::ptx_setting(ptx, ".address_size") == "32")
    module["ptx"].refuse("has addresses of 32 bits, which no driver of today runs");
  const std::string_view target = image::ptx_setting(ptx, ".target");

  ImportedLaunch whole;
  whole.info.imported = "Ocelot";
  whole.info.command = {root["application"]["name"].text()};
  whole.context.name = root["application"]["cudaDevice"].text();
  whole.context.architecture =
      static_cast<std::uint32_t>(parse_ocelot_number(target.substr(target.find('_') + 1)).value_or(0));
  whole.code = copy_of(bytes_of(ptx));
  add_launch(root["kernelLaunch"], whole);
  whole.regions = read_allocations(root);
  add_textures(module, whole);
  add_variables(root, module["name"].text(), whole);
  if (whole.regions.empty()) fail("it has no memory, so a replay would compare nothing");
  for (std::uint32_t id = 0; Region & region : whole.regions) region.allocation.id = id++;
  return whole;
}

}  // namespace reprise::imported
