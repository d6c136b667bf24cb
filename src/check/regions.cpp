#include "check/regions.hpp"

#include "base/quantity.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::checking {
namespace {

Region region_of(const capture::Block& block, analysis::KnownTensor tensor) {
  const auto type = tensor.layout.dtype;
  return {block.address, block.end(), std::move(tensor), {}, type};
}

// A pool's buffers lie side by side, so the nearest pointer below the byte speaks for it.
void add_argument(Region& region, const capture::LaunchMemory& scene, std::uint64_t address) {
  const capture::Allocation& allocation = *scene.memory().holding(address);
  const auto pointers = argument_pointers(scene.kernel(), scene.launch(), scene.memory());
  const capture::ArgumentPointer* owner = owner_of(pointers, allocation, address - allocation.address);
  if (owner == nullptr || owner->value < region.start) return;
  region.label.insert(region.label.size() - 1, fmt::format(", argument {}", owner->argument));
  const std::vector<std::string> types = parameter_types(scene.kernel().symbol);
  const numeric::TypeHints hints =
      numeric::type_hints({}, owner->argument < types.size() ? types[owner->argument] : "");
  if (!hints.may_carry_floats) region.type = hints.declared;
}

}  // namespace

std::string Region::text() const {
  return tensor ? describe::tensor_text(*tensor) + describe::allocated_text(*tensor) : label;
}

std::optional<analysis::TensorPlace> Region::place_at(std::uint64_t address) const {
  return tensor ? std::optional{analysis::TensorPlace{*tensor, tensor->layout.index_at(address)}} : std::nullopt;
}

std::string Region::text_at(std::uint64_t address) const {
  if (const auto place = place_at(address); place && place->index)
    return describe::place_text(*place) + describe::allocated_text(place->tensor);
  const std::uint64_t offset = address - start;
  return type ? fmt::format("{} element {} of {}", name_of(*type), offset / size_of(*type), text())
              : fmt::format("byte {} of {}", offset, text());
}

std::string Region::amount(std::uint64_t size) const {
  return type ? counted(round_up(size, size_of(*type)) / size_of(*type), "element") : counted(size, "byte");
}

Region region_of(const capture::Labels& labels, const capture::Block& block) {
  Region region = region_of(block, describe::tensor_of(labels, block));
  if (const auto named = labels.names.find(block.id); named != labels.names.end() && labels.names.count(block.id) == 1)
    region.tensor.value().name = named->second.name;
  return region;
}

Region region_of(const capture::Allocation& allocation) {
  return {allocation.address,
          allocation.address + allocation.size,
          {},
          fmt::format("{} ({})", analysis::allocation_label(allocation), format_size(allocation.size))};
}

std::optional<Region> region_at(const capture::LaunchMemory& scene, std::uint64_t address, bool is_for_launch) {
  const capture::MemoryState& memory = scene.memory();
  const capture::Block* live = memory.block_at(address);
  const std::span<const capture::Block> own = is_for_launch ? scene.launch().blocks : std::span<const capture::Block>{};
  for (const capture::Block& block : own)
    if (block.holds(address) && (live == nullptr || live->id != block.id)) return region_of(scene.labels(), block);
  if (live != nullptr)
    return is_for_launch ? region_of(*live, analysis::tensor_at(scene, address).value())
                         : region_of(scene.labels(), *live);

  const capture::Allocation* allocation = memory.holding(address);
  if (allocation == nullptr) return std::nullopt;
  Region region = region_of(*allocation);
  if (is_for_launch) add_argument(region, scene, address);
  if (const capture::Block* next = memory.block_from(address)) region.end = std::min(region.end, next->address);
  for (const capture::Block& block : own)
    if (block.address > address) region.end = std::min(region.end, block.address);
  return region;
}

std::vector<Region> regions_of(const capture::LaunchMemory& scene, const ByteSet& bytes) {
  std::vector<Region> regions;
  for (auto at = bytes.first_from(0); at;) {
    std::optional<Region> region = region_at(scene, *at);
    // Allocations lie at least this far apart, but for a module's variables.
    constexpr std::uint64_t kAlignment = 256;
    at = bytes.first_from(region ? region->end : round_down(*at, kAlignment) + kAlignment);
    if (region) regions.push_back(std::move(*region));
  }
  return regions;
}

}  // namespace reprise::checking
