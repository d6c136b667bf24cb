#pragma once

#include <nlohmann/json.hpp>

namespace reprise::imported {

// Ocelot's files are not quite JSON: strings hold raw newlines and escape only '"', and a word may stand for a string.
// Every number and truth value comes as its text, and the words of an "image" as one binary value.
// Throws an Error that names the line.
nlohmann::json parse_ocelot_text(std::string_view text);

// "123" or "0x7b". Nothing for any other text.
std::optional<std::uint64_t> parse_ocelot_number(std::string_view text);

}  // namespace reprise::imported
