#include "describe/launch_brief.hpp"

#include <fmt/format.h>

#include "base/quantity.hpp"
#include "describe/launch_details.hpp"
#include "describe/pointer_notes.hpp"
#include "describe/tensor_text.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::describe {
namespace {

// A few values are listed. Of more integers the extremes are given, since a bad index is one of those.
std::string values_text(const analysis::LaunchBuffers& buffers, const analysis::GivenTensor& given) {
  constexpr std::uint64_t kMostListed = 16;
  constexpr std::uint64_t kMostFloatsListed = 4;
  constexpr std::uint64_t kMostRead = 16 << 20;
  const capture::Tensor& tensor = given.tensor.layout;
  if (!tensor.dtype || !buffers.has_bytes() || tensor.span() > kMostRead || tensor.elements() > kMostRead) return {};
  const numeric::ElementType type = *tensor.dtype;
  const bool is_listed = tensor.elements() <= (is_floating(type) ? kMostFloatsListed : kMostListed);
  if (!is_listed && !is_signed_integer(type)) return {};
  const Bytes bytes = buffers.read(tensor.address, tensor.span(), given.is_written == true);
  if (bytes.size() != tensor.span()) return {};
  const auto text_at = [&](std::uint64_t offset) { return numeric::value_text(type, &bytes[offset]); };
  if (is_listed) {
    Lines values;
    for (std::uint64_t element = 0; element < tensor.elements(); ++element)
      values.push_back(text_at(tensor.offset_of(element)));
    return fmt::format(" = [{}]", fmt::join(values, " "));
  }
  const auto value_at = [&](std::uint64_t offset) { return sign_extended(type, bits_at(type, &bytes[offset])); };
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  for (std::uint64_t element = 0; element < tensor.elements(); ++element) {
    const std::uint64_t offset = tensor.offset_of(element);
    if (value_at(offset) < value_at(least)) least = offset;
    if (value_at(offset) > value_at(most)) most = offset;
  }
  const auto extreme = [&](std::uint64_t offset) {
    const auto index = tensor.index_at(tensor.address + offset);
    return text_at(offset) + (index ? fmt::format(" at [{}]", fmt::join(*index, ", ")) : "");
  };
  return fmt::format(", from {} to {}", extreme(least), extreme(most));
}

}  // namespace

Lines brief_lines(const analysis::LaunchBuffers& buffers) {
  constexpr std::size_t kMostTensors = 6;
  constexpr std::size_t kLongestLine = 240;  // a rule that names one of PyTorch's kernels is longer
  const capture::Launch& launch = buffers.cursor().launch();
  const capture::Process& process = buffers.cursor().process();
  Lines lines;
  const auto add = [&](std::string_view label, const std::string& text) {
    if (!text.empty()) lines.push_back(fmt::format("{:<12}{}", label, text));
  };
  add("from", site_text(origin_of(process, launch)));
  add("launch", fmt::format("{}, of {}{}{}", to_string({process.number(), launch.number}), short_name(buffers.symbol()),
                            launch.graph ? "; " : "", graph_text(launch)));
  add("inside", fmt::format("{}", fmt::join(launch.ranges, " > ")));
  for (const auto caught = launch.caught.value_or(capture::Catch{}); const std::string& line : caught.details)
    if (line.size() <= kLongestLine) add("caught", line);
  if (!launch.caught) add("no result", launch_problem(launch));

  std::vector<analysis::GivenTensor> tensors = tensors_of(buffers);
  std::ranges::stable_partition(tensors, [](const analysis::GivenTensor& one) { return one.is_written == true; });
  for (const analysis::GivenTensor& given : std::span{tensors}.first(std::min(kMostTensors, tensors.size())))
    add(given.is_written == true ? "wrote" : "given", tensor_text(given.tensor) + strides_text(given.tensor) +
                                                          values_text(buffers, given) + allocated_text(given.tensor));
  if (tensors.size() > kMostTensors) add("", "and " + counted(tensors.size() - kMostTensors, "more tensor"));

  // Only a fault is likely to come from a stray pointer.
  if (launch.caught && is_in_values(launch.caught->event)) return lines;
  const PointerNotes notes{buffers.cursor()};
  for (std::uint32_t argument = 0; argument < buffers.cursor().kernel().parameters.size(); ++argument)
    for (const std::string& line : notes.sure_lines(argument)) add(fmt::format("argument {}", argument), line);
  return lines;
}

}  // namespace reprise::describe
