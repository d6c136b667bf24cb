#pragma once

// A module's variables under new code. Each keeps the value that the program gave it, and one that still holds its old
// initial value takes the new one.

#include "capture/read/cursor.hpp"

namespace reprise::replay {

// Bytes that stand in for recorded ones while new code runs.
struct Substitute {
  std::uint64_t address;
  Bytes bytes;
  bool is_undone = true;  // afterwards
};

class NewVariables {
 public:
  NewVariables(const capture::Cursor& cursor, ByteView new_cubin);

  // The new code's name for each recorded variable that it shares.
  const std::map<std::string, std::string>& names() const { return names_; }
  // Both cubins are rebound. `read` gives a variable of the new code as it was loaded.
  void compare_initial_values(ByteView recorded_cubin, ByteView new_cubin,
                              const std::function<Bytes(const std::string&)>& read);

  struct ForLaunch {
    std::vector<Substitute> substitutes{};
    std::string doubt{};  // why a difference may be the fault of these values, and not of the code
  };
  // Throws an Error if the new code cannot use a recorded value that the launch may need.
  ForLaunch for_launch(const capture::Cursor& cursor) const;

 private:
  struct Changed {
    capture::Allocation recorded;
    std::uint64_t new_size;
    Bytes old_value{};  // the initial ones
    Bytes new_value{};
  };

  std::map<std::string, std::string> names_;
  std::vector<Changed> paired_;
  std::string unset_;  // a variable that only the new program would have given a value
};

}  // namespace reprise::replay
