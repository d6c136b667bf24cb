#pragma once

#include "base/file.hpp"
#include "results/extract_result.hpp"

namespace reprise::report {

// `next` is the command that runs what was written.
void print_extraction(const results::ExtractResult& result, const fs::path& output, const std::string& next,
                      bool is_standalone);
void print_extraction_json(const results::ExtractResult& result, const fs::path& output);

}  // namespace reprise::report
