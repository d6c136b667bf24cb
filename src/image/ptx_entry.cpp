#include "image/ptx_entry.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/quantity.hpp"
#include "image/ptx_tokens.hpp"

namespace reprise::image {
namespace {

// 4 for ".f32", and 0 for what is no type.
std::uint64_t size_of_type(std::string_view token) {
  if (token.size() < 3 || token[0] != '.' || std::string_view{"bsuf"}.find(token[1]) == std::string_view::npos)
    return 0;
  const std::string_view bits = token.substr(2);
  return bits == "8" ? 1 : bits == "16" ? 2 : bits == "32" ? 4 : bits == "64" ? 8 : 0;
}

// From after the opening parenthesis.
std::vector<PtxParameter> read_parameters(PtxTokens& tokens) {
  std::vector<PtxParameter> parameters;
  std::uint64_t end = 0;
  for (std::string_view token = tokens.next(); token != ")";) {
    std::uint64_t element = 0;
    std::uint64_t alignment = 1;
    std::uint64_t count = 1;
    bool is_about_target = false;  // after .ptr, an alignment is that of what it points to
    for (; token != "," && token != ")"; token = tokens.next()) {
      if (token.empty()) fail("its list of parameters has no end");
      is_about_target |= token == ".ptr";
      if (token == ".align" && !is_about_target) alignment = parse_index(tokens.next());
      if (token == "[") count = parse_index(tokens.next());
      element = std::max(element, size_of_type(token));
    }
    if (element == 0) fail("parameter {} has no type that reprise knows", parameters.size());
    parameters.push_back({round_up(end, std::max(element, alignment)), element * count});
    end = parameters.back().offset + parameters.back().size;
    if (token == ",") token = tokens.next();
  }
  return parameters;
}

}  // namespace

std::optional<std::vector<PtxParameter>> ptx_parameters(std::string_view ptx, std::string_view kernel) {
  PtxTokens tokens{ptx};
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next())
    if (token == ".entry" && tokens.next() == kernel)
      return tokens.next() == "(" ? read_parameters(tokens) : std::vector<PtxParameter>{};
  return std::nullopt;
}

std::string_view ptx_setting(std::string_view ptx, std::string_view directive) {
  PtxTokens tokens{ptx};
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next())
    if (token == directive) return tokens.next();
  return {};
}

// tex.1d.v4.f32.s32 {...}, [name, {...}]: the last type is that of the coordinates.
std::map<std::string, TextureUse> ptx_texture_uses(std::string_view ptx, std::string_view kernel) {
  bool is_in_other_kernel = false;
  std::map<std::string, TextureUse> uses;
  PtxTokens tokens{ptx};
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token == ".entry" || token == ".func") is_in_other_kernel = token == ".entry" && tokens.next() != kernel;
    if (is_in_other_kernel || (token != "tex" && token != "tld4")) continue;
    unsigned dimensions = 0;
    std::string_view coordinates;
    for (token = tokens.next(); token.starts_with('.'); token = tokens.next()) {
      if (token == ".1d" || token == ".2d" || token == ".3d") dimensions = token[1] - '0';
      coordinates = token;
    }
    if (coordinates.empty()) continue;  // a name, and no instruction
    while (!token.empty() && token != "[") token = tokens.next();
    uses[std::string{tokens.next()}] = {dimensions, dimensions == 1 && coordinates == ".s32"};
  }
  return uses;
}

}  // namespace reprise::image
