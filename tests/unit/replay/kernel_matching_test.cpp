#include "replay/code/kernel_matching.hpp"

#include <gmock/gmock.h>

namespace reprise::test {
namespace {

using replay::KernelBuild;
using KernelBuilds = std::vector<KernelBuild>;

KernelBuild kernel_build(const std::string& symbol, const std::string& code, const std::string& neighbour = "") {
  auto module = std::make_shared<replay::ModuleOutline>();
  module->hash = hash_bytes(bytes_of(symbol + code + neighbour));
  module->names = {"apply"};
  module->machine_code[symbol] = hash_bytes(bytes_of(code));
  if (!neighbour.empty()) module->names.insert(neighbour), module->machine_code[neighbour] = {};
  return {symbol, module, nullptr, true};
}

KernelBuild specialisation(const std::string& code, bool is_selected = true) {
  return {"apply", kernel_build("apply", code).module, nullptr, is_selected, true};
}

// For each recorded kernel: the index of its new build, '-' if the files lack it, or '?' if that is in doubt.
std::string pairs_of(const KernelBuilds& recorded, const KernelBuilds& candidates) {
  std::string pairs;
  for (const KernelBuild& kernel : recorded) {
    const auto [build, problem] = pair_kernel(kernel, recorded, candidates);
    pairs += build != nullptr ? std::to_string(build - candidates.data()) : problem.empty() ? "-" : "?";
  }
  return pairs;
}

TEST(KernelMatching, LocalKernelsGoByTheirFiles) {
  const KernelBuilds recorded{kernel_build("_ZN31_GLOBAL__N__e7a679af_4_a_cu_ptr5applyEv", "add"),
                              kernel_build("_ZN31_GLOBAL__N__e7a679af_4_b_cu_ptr5applyEv", "multiply")};
  const KernelBuild new_a = kernel_build("_ZN31_GLOBAL__N__0badcafe_4_a_cu_ptr5applyEv", "subtract");
  const KernelBuild new_b = kernel_build("_ZN31_GLOBAL__N__0badcafe_4_b_cu_ptr5applyEv", "divide");
  EXPECT_EQ(pairs_of(recorded, {new_b, new_a}), "10");
  EXPECT_EQ(pairs_of(recorded, {new_b}), "-0");
}

TEST(KernelMatching, StaticKernelsGoByTheirNeighboursOrByWhatDidNotChange) {
  const auto of = [](const char* code, const char* neighbour = "") {
    return kernel_build("_Z5applyv", code, neighbour);
  };
  EXPECT_EQ(pairs_of({of("add", "x"), of("multiply", "y")}, {of("divide", "y"), of("subtract", "x")}), "10");
  EXPECT_EQ(pairs_of({of("add"), of("multiply")}, {of("multiply"), of("add")}), "10");
  EXPECT_EQ(pairs_of({of("add"), of("multiply")}, {of("divide"), of("add")}), "10");
  EXPECT_EQ(pairs_of({of("add"), of("multiply")}, {of("divide"), of("subtract")}), "??");
  EXPECT_EQ(pairs_of({of("add"), of("multiply")}, {of("divide")}), "??");
}

TEST(KernelMatching, ATemplateInSeveralFilesIsOneKernel) {
  const auto of = [](const char* code, const char* neighbour) {
    return kernel_build("_Z5applyILi1EEvv", code, neighbour);
  };
  EXPECT_EQ(pairs_of({of("add", "x"), of("add", "y")}, {of("subtract", "z"), of("subtract", "w")}), "00");
}

TEST(KernelMatching, ASpecialisationIsNeverGuessed) {
  const KernelBuild aligned = specialisation("aligned");
  const KernelBuild general = specialisation("general");
  const KernelBuild changed = specialisation("changed");
  EXPECT_EQ(pairs_of({aligned}, {changed}), "0");
  EXPECT_EQ(pairs_of({aligned, general}, {general, aligned}), "10");
  EXPECT_EQ(pairs_of({aligned, general}, {general}), "?0");
  EXPECT_EQ(pairs_of({aligned, general}, {changed}), "??");
  EXPECT_EQ(pairs_of({aligned}, {aligned, changed}), "?");
  EXPECT_EQ(pairs_of({aligned, specialisation("general", false)}, {changed})[0], '0');
}

}  // namespace
}  // namespace reprise::test
