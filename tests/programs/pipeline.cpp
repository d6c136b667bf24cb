// pipeline BUILD STEP[=VALUE]...: runs those steps on a few buffers of floats, with the "first" or "second" build of
// numerics.cu.

#include <nvtx3/nvToolsExtPayload.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <map>

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start("numerics-" + mode(argc, argv) + ".fatbin");
  const CUdeviceptr x = allocate();
  const CUdeviceptr y = allocate();
  const CUdeviceptr z = allocate();
  const CUdeviceptr words = allocate();
  const CUdeviceptr sum = allocate(sizeof(float));
  const CUdeviceptr table = allocate(2 * sizeof x);
  const CUstream streams[] = {nullptr, new_stream(), new_stream()};
  Shape shape;
  std::string value;
  const auto number = [&](float otherwise) { return value.empty() ? otherwise : std::stof(value); };
  const auto word = [&] { return static_cast<unsigned>(value.empty() ? 0 : std::stoul(value, nullptr, 0)); };
  const auto run = [&](const char* symbol, auto... arguments) { launch(shape, kernel(module, symbol), arguments...); };
  const auto upload = [&] {
    std::vector<float> values(kCount);
    for (unsigned i = 0; i < kCount; ++i) values[i] = i == 7 ? number(1) : 100 / static_cast<float>(1 + i % 1013);
    CHECK(cuMemcpyHtoD(x, values.data(), kBytes));
  };
  const std::map<std::string, std::function<void()>> steps{
      {"upload", upload},
      {"pad", [&] { CHECK(cuMemsetD32(z, word(), kCount)); }},
      {"stream", [&] { shape.stream = streams[word()]; }},
      {"block",
       [&] {
         shape = {kCount / word(), word(), shape.stream};
       }},
      {"push", [&] { nvtxRangePushA(value.c_str()); }},
      {"shell", [&] { std::printf("%d\n", std::system(value.c_str())); }},  // NOLINT(bugprone-command-processor)
      {"pause",
       [&] {
         const auto sleep = [](void* time) { usleep(1000 * reinterpret_cast<std::uintptr_t>(time)); };
         CHECK(cuLaunchHostFunc(shape.stream, sleep, reinterpret_cast<void*>(std::uintptr_t{word()})));
       }},
      {"pop", [] { nvtxRangePop(); }},
      {"pop_with_payload", [] { nvtxRangePopPayload(nullptr, nullptr, 0); }},
      {"axpy", [&] { run("_Z4axpyfPKfPf", number(2), x, y); }},
      {"copy", [&] { run("_Z4copyPKfPf", y, z); }},
      {"copy_v2", [&] { run("_Z7copy_v2PKfPf", y, z); }},
      {"total", [&] { run("_Z5totalPKfPf", x, sum); }},
      {"spread", [&] { run("_Z6spreadPKfS0_Pf", x, sum, z); }},
      {"mask", [&] { run("_Z4maskPKfPf", x, z); }},
      {"nan", [&] { run("_Z6dividePff", y, 0.0F); }},
      {"past",
       [&] {
         launch({1, 1}, kernel(module, "_Z6dividePff"), table + 2 * sizeof x + word(), 0.0F);
       }},
      {"count", [&] { run("_Z5countPii", words, word()); }},
      {"small_words", [&] { run("store_words", words, word(), 1U); }},
      {"float_words", [&] { run("store_words", words, 0x3f800000 + word(), 977U); }},
      {"link",
       [&] {
         launch({1, 1}, kernel(module, "_Z4linkPPfS_S_"), table, x, y);
       }},
      {"table",
       [&] {
         CHECK(cuMemcpyHtoD(table, std::array{x, y}.data(), 2 * sizeof x));
       }},
      {"follow", [&] { run("_Z6followPKPf", table); }},
      {"claim", [&] { launch({4000}, kernel(module, "_Z5claimPi"), words); }},
      {"race", [&] {
         launch({2000, 1024}, kernel(module, "_Z4racePKfPf"), x, z);
       }}};
  for (int i = 2; i < argc; ++i) {
    const std::string step = argv[i];
    const std::size_t equals = step.find('=');
    value = equals == std::string::npos ? "" : step.substr(equals + 1);
    steps.at(step.substr(0, equals))();
  }
  CHECK(cuCtxSynchronize());
}
