// regressions first|second STEP...: launches the kernels of regressions.cu.

#include <functional>
#include <map>
#include <random>

#include "program.hpp"

namespace {

CUdeviceptr floats(float low, float high) {
  std::minstd_rand random{1};
  std::vector<float> values(kCount);
  for (float& value : values) value = std::uniform_real_distribution{low, high}(random);
  const CUdeviceptr address = allocate();
  CHECK(cuMemcpyHtoD(address, values.data(), kBytes));
  return address;
}

void set_variable(CUmodule module, const char* name, std::size_t index, float value) {
  CUdeviceptr address = 0;
  CHECK(cuModuleGetGlobal(&address, nullptr, module, name));
  CHECK(cuMemcpyHtoD(address + index * sizeof value, &value, sizeof value));
}

void launch_early(CUfunction function, CUdeviceptr out) {
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, kBlock, 1, 1, 0, new_stream(), &early, 1};
  void* arguments[] = {&out};
  CHECK(cuLaunchKernelEx(&config, function, arguments, nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start("regressions-" + mode(argc, argv) + ".cubin");
  const auto named = [&](const char* symbol) { return kernel(module, symbol); };
  const CUdeviceptr in = floats(0, 1);
  const auto reset = [&](int which) {
    const CUdeviceptr targets[] = {in, allocate()};
    const CUdeviceptr table = allocate();
    CHECK(cuMemcpyHtoD(table, targets, sizeof targets));
    launch(named("_Z5resetPPfS_i"), table, allocate(), which);
  };
  const std::map<std::string, std::function<void()>> steps{
      {"reset_variable", [&] { reset(0); }},
      {"reset_by_table", [&] { reset(1); }},
      {"reset_padding", [&] { reset(2); }},
      {"add_steps", [&] { launch(named("_Z9add_stepsPKfPf"), in, floats(1, 1)); }},
      {"all_signs", [&] { launch(named("_Z9summarisePKfPfj"), in, allocate(), 99U); }},
      {"one_sign", [&] { launch(named("_Z9summarisePKfPfj"), in, allocate(), 1U); }},
      {"no_sign", [&] { launch(named("_Z9summarisePKfPfj"), in, allocate(), 0U); }},
      {"sum_in_order", [&] { launch(named("_Z12sum_in_orderPKfPf"), in, allocate()); }},
      {"sum_columns", [&] { launch(named("_Z11sum_columnsPKfPf"), floats(-1, 1), allocate()); }},
      {"rectify", [&] { launch(named("_Z7rectifyPKfPf"), in, allocate()); }},
      {"check_range", [&] { launch(named("_Z11check_rangePKfPfPi"), in, allocate(), allocate()); }},
      {"double_into_zeros", [&] { launch(named("_Z9double_upPKfPf"), in, allocate()); }},
      {"double_into_used", [&] { launch(named("_Z9double_upPKfPf"), in, floats(5, 6)); }},
      {"halve", [&] { launch(named("_Z15halve_when_freePViPf"), allocate(), in); }},
      {"slow", [&] { launch(named("_Z6lingerPfjj"), in, 200U, 0U); }},
      {"stuck", [&] { launch(named("_Z6lingerPfjj"), in, 0U, 4000U); }},
      {"add_bias", [&] { launch(named("_Z8add_biasPf"), in); }},
      {"set_bias", [&] { set_variable(module, "bias", 0, 7); }},
      {"apply_gain", [&] { launch(named("_Z10apply_gainPf"), in); }},
      {"set_other_gain", [&] { set_variable(module, "gains", 1, 7); }},
      {"tag", [&] { launch(named("_Z3tagP6Tagged"), allocate(4 * kBytes)); }},
      {"tiled", [&] { launch(named("_Z5tiledILi4EEvPf"), in); }},
      {"dependent", [&] { launch_early(named("_Z9dependentPf"), in); }}};
  for (int i = 2; i < argc; ++i) {
    steps.at(argv[i])();
    CHECK(cuCtxSynchronize());
  }
}
