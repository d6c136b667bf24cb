#include "describe/origin_text.hpp"

#include "describe/text.hpp"

namespace reprise::describe {

std::string site_text(const capture::Origin& origin) {
  const auto& [id, python, operation, backward, module] = origin.site;
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  if (python) add(fmt::format("{}:{}", python->file, python->line));
  if (module && !module->empty()) add("in " + *module);
  if (!operation.empty() && operation != backward) add("by " + operation);
  if (!backward.empty()) add(fmt::format("in the backward pass ({})", backward));
  if (origin.iteration && !text.empty()) add(fmt::format("iteration {}", *origin.iteration));
  return text;
}

Lines origin_lines(const capture::Origin& origin, const std::string& verb) {
  Lines lines;
  if (const std::string site = site_text(origin); !site.empty())
    lines.push_back(verb + (origin.site.python ? " at " : " ") + site);
  std::string ranges;
  for (const std::string& range : origin.ranges) ranges += (ranges.empty() ? "inside " : " > ") + range;
  if (!ranges.empty()) lines.push_back(ranges);
  return lines;
}

Json site_json(const capture::Origin& origin) {
  return {{"python", encode(origin.site.python)},
          {"operator", text_or_null(origin.site.operation)},
          {"backward", text_or_null(origin.site.backward)},
          {"module", encode(origin.site.module)},
          {"iteration", encode(origin.iteration)}};
}

Json origin_json(const capture::Origin& origin) {
  Json object = site_json(origin);
  object["ranges"] = origin.ranges;
  return object;
}

}  // namespace reprise::describe
