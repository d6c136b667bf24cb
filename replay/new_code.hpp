#pragma once

#include <deque>
#include <map>

#include "capture/capture.hpp"
#include "image/fatbin.hpp"

namespace reprise::replay {

// The kernels in the files of --with that have the names of recorded ones.
class NewCode {
 public:
  struct Match {
    const image::Code* code;
    std::string symbol;
    int rank;  // the lower, the better
  };

  NewCode(const std::vector<std::string>& files, const std::vector<std::string>& nvrtc_options,
          const capture::Process& process, std::uint32_t architecture);

  // Null if there is none.
  const Match* find(const std::string& recorded_symbol) const;

 private:
  void add(image::Code code, int file_rank);

  std::multimap<std::string, std::string> symbols_by_name_;  // the recorded ones, without their parameters
  std::deque<image::Code> code_;
  std::map<std::string, Match> matches_;
};

// Throws an Error unless the two kernels take the same types, as far as their names tell.
void check_signatures(const std::string& recorded_symbol, const std::string& new_symbol);

}  // namespace reprise::replay
