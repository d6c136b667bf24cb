#pragma once

#include <algorithm>
#include <string_view>

namespace reprise::image {

// Splits PTX into words and single punctuation marks, without comments and strings.
class PtxTokens {
 public:
  explicit PtxTokens(std::string_view text) : rest_{text.substr(0, text.find('\0'))} {}

  // Empty at the end.
  std::string_view next() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//")) {
        skip_past("\n");
      } else if (rest_.starts_with("/*")) {
        skip_past("*/");
      } else if (rest_[0] == '"') {
        skip_past("\"");
      } else if (static_cast<unsigned char>(rest_[0]) <= ' ') {
        rest_.remove_prefix(1);
      } else {
        const auto* end = rest_.begin() + 1;
        if (rest_[0] == '.' || in_word(rest_[0])) end = std::find_if_not(end, rest_.end(), in_word);
        const std::string_view token{rest_.begin(), end};
        rest_.remove_prefix(token.size());
        return token;
      }
    }
    return {};
  }

 private:
  static bool in_word(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
           letter == '_' || letter == '$' || letter == '%';
  }

  void skip_past(std::string_view end) {
    const std::size_t found = rest_.find(end, 1);
    rest_.remove_prefix(found == std::string_view::npos ? rest_.size() : found + end.size());
  }

  std::string_view rest_;
};

}  // namespace reprise::image
