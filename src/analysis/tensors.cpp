#include "analysis/tensors.hpp"

namespace reprise::analysis {

std::optional<KnownTensor> tensor_at(const capture::LaunchMemory& scene, std::uint64_t address) {
  const capture::Block* block = scene.memory().block_at(address);
  if (block == nullptr) return std::nullopt;
  KnownTensor known{{block->address}, {}, block->size, scene.labels().line(block->site), block->stream};
  const auto take = [&](const capture::Tensor& tensor) {
    const bool has_it =
        block->holds(tensor.address) && tensor.span() <= block->end() - tensor.address && tensor.index_at(address);
    if (has_it) known.layout = tensor;
    return has_it;
  };
  for (auto [named, end] = scene.labels().names.equal_range(block->id); named != end; ++named) {
    if (named->second.tensor.dtype && !take(named->second.tensor)) continue;
    known.name = named->second.name;
    return known;
  }
  const std::vector<capture::Tensor>& given = scene.launch().tensors;
  const auto starts_there = [&](const capture::Tensor& one) { return one.address == address && take(one); };
  if (std::ranges::none_of(given, starts_there) && std::ranges::none_of(given, take) && block->tensor)
    take(*block->tensor);
  return known;
}

std::optional<TensorPlace> place_at(const capture::LaunchMemory& scene, std::uint64_t address) {
  const auto tensor = tensor_at(scene, address);
  return tensor ? std::optional{TensorPlace{*tensor, tensor->layout.index_at(address)}} : std::nullopt;
}

bool is_left_over(const capture::LaunchMemory& scene, std::uint64_t pointer) {
  const capture::Block* block = scene.memory().block_at(pointer);
  const std::vector<capture::Tensor>& given = scene.launch().tensors;
  return block != nullptr && !given.empty() &&
         std::ranges::none_of(given, [&](const capture::Tensor& one) { return block->holds(one.address); });
}

}  // namespace reprise::analysis
