#pragma once

// Sizes, times and counts as people type and read them.

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprise {

// "2G", "2GiB", "500mb", "1.5 GB", "4096". KB, MB, GB and TB are powers of 1000; the other units are powers of 1024.
std::uint64_t parse_size(std::string_view text);
// "30s", "500ms", "2m", "1h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text);
std::uint64_t parse_count(std::string_view text);
// Of a GPU or an argument. A count that is too large for one stays too large.
std::uint32_t parse_index(std::string_view text);
// "256", "16,16" or "8x8x4". Those left out are 1.
std::array<std::uint32_t, 3> parse_dimensions(std::string_view text);

// The threads of a block, or the blocks of a grid. It stops at the largest number.
std::uint64_t product(const std::array<std::uint32_t, 3>& dimensions);
// "5%", as 0.05.
double parse_percentage(std::string_view text);

// "256" or "16x16"
std::string dimensions_text(const std::array<std::uint32_t, 3>& dimensions);
// 13000 as "13.0"
std::string cuda_version_text(std::uint32_t version);
std::string format_size(std::uint64_t bytes);
std::string format_duration(std::chrono::milliseconds duration);
// "1 launch", "2 launches"
std::string counted(std::uint64_t count, std::string_view noun);

std::string_view trimmed(std::string_view text);
std::string lowercase(std::string_view text);

}  // namespace reprise
