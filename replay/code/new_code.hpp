#pragma once

#include <deque>
#include <map>

#include "capture/read/selection.hpp"
#include "replay/code/kernel_matching.hpp"

namespace reprise::replay {

// The kernels in the files of --with that stand for recorded ones.
class NewCode {
 public:
  struct Match {
    const image::Code* code = nullptr;
    std::string symbol{};
    bool is_same_kernel = false;  // its machine code is the recorded one
    bool is_same_module = false;  // and so is all around it
    std::string problem{};        // why there is no `code` to run, although the files seem to have some
  };

  NewCode(const std::vector<std::string>& files, const std::vector<std::string>& nvrtc_options,
          const capture::Process& process, const capture::Selection& selection, std::uint32_t architecture);

  // Null if the files have nothing of that kernel.
  const Match* find(const capture::Kernel& recorded) const;

 private:
  struct Found {
    KernelBuild build;
    std::size_t file;
  };

  void read(const fs::path& path, const std::vector<std::string>& nvrtc_options, std::size_t file);
  void add(image::Code code, std::size_t file);
  KernelBuild build_of(const capture::Kernel& kernel);
  std::vector<KernelBuild> candidates_for(const KernelBuild& kernel) const;
  void match(const std::vector<const capture::Kernel*>& namesakes, const capture::Selection& selection);
  void look_for_other_instantiation(const capture::Kernel& kernel);

  const capture::Process& process_;
  std::uint32_t architecture_;
  std::multimap<std::string, const capture::Kernel*> recorded_;  // by template_name()
  std::set<std::string> recorded_names_;                         // by qualified_name()
  std::deque<image::Code> code_;
  std::multimap<std::string, Found> found_;                                              // the same
  std::map<std::string, std::set<std::string>> instantiations_;                          // symbols, by template_name()
  std::map<std::uint32_t, std::vector<std::shared_ptr<const ModuleOutline>>> outlines_;  // of recorded modules
  std::set<std::uint32_t> bare_modules_;                                                 // that came in no fatbin
  std::optional<std::set<std::uint32_t>> selected_;                                      // kernels
  std::map<std::uint32_t, Match> matches_;
};

// Throws an Error unless the two kernels take the same types, as far as their names tell.
void check_signatures(const std::string& recorded_symbol, const std::string& new_symbol);

}  // namespace reprise::replay
