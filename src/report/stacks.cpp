#include "report/stacks.hpp"

#include "image/kernel_name.hpp"

namespace reprise::report {
namespace {

std::string brief_name(const std::string& symbol) {
  constexpr std::size_t kLongest = 100;
  const std::string name = demangle(symbol);
  return name.size() <= kLongest ? name : name.substr(0, kLongest) + "...";
}

}  // namespace

Lines stack_lines(const capture::Process& process, std::optional<std::uint32_t> stack, const std::string& heading) {
  const capture::Stack* found = process.stack(stack);
  if (found == nullptr) return {};
  Lines lines{heading};
  for (const auto& [object, address, symbol] : found->frames)
    lines.push_back(fmt::format("    {}{}+{:#x}", symbol.empty() ? "" : brief_name(symbol) + "  ", object, address));
  return lines;
}

Json stack_json(const capture::Process& process, std::optional<std::uint32_t> stack) {
  const capture::Stack* found = process.stack(stack);
  if (found == nullptr) return {};
  Json frames = Json::array();
  for (const auto& [object, address, symbol] : found->frames)
    frames.push_back(
        {{"function", text_or_null(demangle(symbol))}, {"object", object}, {"address", fmt::format("{:#x}", address)}});
  return frames;
}

}  // namespace reprise::report
