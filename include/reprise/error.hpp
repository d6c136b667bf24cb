#pragma once

#include <stdexcept>

namespace reprise {

/// Its message is fit for the user: it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace reprise
