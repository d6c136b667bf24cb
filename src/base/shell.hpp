#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// Control characters become '?', so that text from a capture cannot drive the terminal.
std::string printable(std::string_view text);

// So that no command takes it for an option.
inline std::string path_argument(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

// Quoted, where needed, to be one word when pasted into a shell.
std::string shell_word(std::string_view word);
std::string shell_line(const std::vector<std::string>& words);

}  // namespace reprise
