#include "replay/code/kernel_matching.hpp"

#include <algorithm>

#include "image/cubin.hpp"
#include "image/kernel_finder.hpp"
#include "image/kernel_name.hpp"
#include "image/variables.hpp"

namespace reprise::replay {
namespace {

using Builds = std::vector<const KernelBuild*>;

// The evidence that two builds are of one kernel, the strongest first.
auto likeness(const KernelBuild& recorded, const KernelBuild& candidate) {
  const auto is_shared = [&](const std::string& name) { return candidate.module->names.contains(name); };
  return std::tuple{stable_symbol(recorded.symbol) == stable_symbol(candidate.symbol),
                    recorded.module->hash == candidate.module->hash, recorded.symbol == candidate.symbol,
                    std::ranges::count_if(recorded.module->names, is_shared), recorded.has_code_of(candidate)};
}

// Those most like it, of the candidates that are not more like another recorded kernel.
Builds likeliest(const KernelBuild& kernel, const std::vector<KernelBuild>& recorded,
                 const std::vector<KernelBuild>& candidates) {
  Builds best;
  for (const KernelBuild& candidate : candidates) {
    const auto like = likeness(kernel, candidate);
    const auto claims_it = [&](const KernelBuild& other) {
      return !other.has_code_of(kernel) && likeness(other, candidate) > like;
    };
    if (std::ranges::any_of(recorded, claims_it) || (!best.empty() && like < likeness(kernel, *best[0]))) continue;
    if (!best.empty() && like > likeness(kernel, *best[0])) best.clear();
    const auto is_copy = [&](const KernelBuild* one) { return one->module->hash == candidate.module->hash; };
    if (std::ranges::none_of(best, is_copy)) best.push_back(&candidate);
  }
  return best;
}

}  // namespace

ModuleOutline::ModuleOutline(const image::Code& code) : hash{hash_bytes(code.bytes)} {
  for (const std::string& symbol : image::kernels_in(code)) {
    names.insert(demangle(symbol));
    machine_code[symbol] = hash;
  }
  for (const image::Variable& variable : image::variables_of(code)) names.insert(demangle(variable.name));
  if (code.kind != image::CodeKind::cubin) return;
  const image::Cubin cubin{code.bytes};
  for (const image::Cubin::Symbol& symbol : cubin.symbols())
    if (const auto kernel = machine_code.find(std::string{symbol.name});
        kernel != machine_code.end() && symbol.entry.st_shndx < cubin.sections().size())
      kernel->second = hash_bytes(cubin.contents(cubin.sections()[symbol.entry.st_shndx]));
}

bool KernelBuild::has_code_of(const KernelBuild& other) const {
  const auto ours = module->machine_code.find(symbol);
  const auto theirs = other.module->machine_code.find(other.symbol);
  if (ours == module->machine_code.end() || theirs == other.module->machine_code.end()) return this == &other;
  return ours->second == theirs->second;
}

Pairing pair_kernel(const KernelBuild& kernel, const std::vector<KernelBuild>& recorded,
                    const std::vector<KernelBuild>& candidates) {
  const Builds best = likeliest(kernel, recorded, candidates);
  if (best.empty()) {
    const auto is_of_its_file = [&](const KernelBuild& one) { return std::get<0>(likeness(kernel, one)); };
    if (std::ranges::none_of(candidates, is_of_its_file)) return {};
    return {nullptr,
            "the new code's kernel of this name belongs to other launches, so this one was not run; add the "
            "file that has it, or select those launches"};
  }
  const KernelBuild& match = *best[0];
  const bool is_unchanged = kernel.has_code_of(match);

  // A cache of specialisations may hold the old build beside the new.
  const auto may_be_it_too = [&](const KernelBuild& other) {
    return !other.has_code_of(match) &&
           std::ranges::none_of(recorded, [&](const KernelBuild& known) { return known.has_code_of(other); });
  };
  const auto differs = [&](const KernelBuild* other) { return !other->has_code_of(match); };
  if (kernel.is_specialised ? std::ranges::any_of(candidates, may_be_it_too)
                            : best.size() > 1 && (match.module->names.size() > match.module->machine_code.size() ||
                                                  std::ranges::any_of(best, differs)))
    return {nullptr,
            "the new code has several kernels of this name, and nothing says which is this one; give only the "
            "file that has it"};

  const auto wants_it_too = [&](const KernelBuild& other) {
    if (!other.is_selected || other.has_code_of(kernel)) return false;
    return kernel.is_specialised ? !is_unchanged
                                 : std::ranges::count(likeliest(other, recorded, candidates), &match) != 0;
  };
  if (std::ranges::any_of(recorded, wants_it_too))
    return {nullptr,
            "several recorded kernels have this name, and nothing says which of them the new code replaces; "
            "select its launches by number"};
  return {&match};
}

}  // namespace reprise::replay
