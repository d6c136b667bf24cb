#pragma once

// Which of several kernels of one name is the new build of a recorded one. Files may each have a local kernel of that
// name, and Triton gives all of a function's specialisations the same.

#include <map>
#include <memory>
#include <set>

#include "base/hash.hpp"
#include "image/fatbin.hpp"

namespace reprise::replay {

// What a piece of code holds.
struct ModuleOutline {
  ModuleOutline() = default;
  explicit ModuleOutline(const image::Code& code);

  Hash hash{};
  std::set<std::string> names;               // of its kernels and variables, demangled
  std::map<std::string, Hash> machine_code;  // by kernel
};

struct KernelBuild {
  std::string symbol;
  std::shared_ptr<const ModuleOutline> module;
  const image::Code* code = nullptr;  // of a new one
  // Of a recorded one.
  bool is_selected = false;
  bool is_specialised = false;  // it was compiled alone while the program ran, so its name says little

  bool has_code_of(const KernelBuild& other) const;
};

struct Pairing {
  const KernelBuild* build = nullptr;
  std::string problem{};  // why there is none, unless the files simply lack the kernel
};

// `recorded` has all the recorded kernels of that name, `kernel` among them.
Pairing pair_kernel(const KernelBuild& kernel, const std::vector<KernelBuild>& recorded,
                    const std::vector<KernelBuild>& candidates);

}  // namespace reprise::replay
