#include "describe/stacks.hpp"

namespace reprise::describe {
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
  for (const capture::Frame& frame : found->frames) {
    const std::string line = source_line_of(frame);
    lines.push_back(fmt::format("    {}{}+{:#x}{}", frame.symbol.empty() ? "" : brief_name(frame.symbol) + "  ",
                                frame.object, frame.address, line.empty() ? "" : "  " + line));
  }
  return lines;
}

Json stack_json(const capture::Process& process, std::optional<std::uint32_t> stack) {
  const capture::Stack* found = process.stack(stack);
  if (found == nullptr) return {};
  Json frames = Json::array();
  for (const capture::Frame& frame : found->frames)
    frames.push_back({{"function", text_or_null(demangle(frame.symbol))},
                      {"object", frame.object},
                      {"address", fmt::format("{:#x}", frame.address)},
                      {"source", text_or_null(source_line_of(frame))}});
  return frames;
}

}  // namespace reprise::describe
