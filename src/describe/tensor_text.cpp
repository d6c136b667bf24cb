#include "describe/tensor_text.hpp"

#include <fmt/format.h>

#include "base/quantity.hpp"
#include "describe/text.hpp"

namespace reprise::describe {

std::string tensor_text(const analysis::KnownTensor& tensor) {
  const auto& [address, dtype, shape, strides] = tensor.layout;
  if (dtype)
    return fmt::format("{}{}{}[{}]", tensor.name, tensor.name.empty() ? "" : " ", name_of(*dtype),
                       fmt::join(shape, ", "));
  const std::string size = format_size(tensor.block_size);
  return tensor.name.empty() ? "a block of " + size : fmt::format("{} ({})", tensor.name, size);
}

std::string strides_text(const analysis::KnownTensor& tensor) {
  const capture::Tensor& layout = tensor.layout;
  return layout.is_row_major() ? "" : fmt::format(" with strides ({})", fmt::join(layout.strides, ", "));
}

std::string place_text(const analysis::TensorPlace& place) {
  const bool has_index = place.index && !place.index->empty();
  return tensor_text(place.tensor) + (has_index ? fmt::format(" at [{}]", fmt::join(*place.index, ", ")) : "");
}

std::string allocated_text(const analysis::KnownTensor& tensor) {
  const auto& line = tensor.allocated_at;
  return line && tensor.name.empty() ? fmt::format(", allocated at {}:{}", line->file, line->line) : "";
}

analysis::KnownTensor tensor_of(const capture::Labels& labels, const capture::Block& block) {
  return {block.tensor.value_or(capture::Tensor{block.address}), {}, block.size, labels.line(block.site), block.stream};
}

Json tensor_json(const analysis::KnownTensor& tensor) {
  const auto& [address, dtype, shape, strides] = tensor.layout;
  return {{"name", text_or_null(tensor.name)},        {"dtype", encode(dtype)},
          {"shape", dtype ? Json(shape) : Json{}},    {"strides", dtype ? Json(strides) : Json{}},
          {"address", fmt::format("{:#x}", address)}, {"block_size", tensor.block_size},
          {"stream", encode(tensor.stream)},          {"allocated_at", encode(tensor.allocated_at)}};
}

Json place_json(const std::optional<analysis::TensorPlace>& place) {
  return {{"tensor", place ? tensor_json(place->tensor) : Json{}}, {"index", place ? encode(place->index) : Json{}}};
}

}  // namespace reprise::describe
