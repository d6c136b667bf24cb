// explain STEP[=VALUE]...: runs those steps on two allocations, and on the slots of a third, as a framework has them.

#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <random>

#include "program.hpp"

namespace {

constexpr unsigned kGpuNan = 0x7fffffff;
constexpr unsigned kWords = 12 * kBlock;
constexpr std::size_t kSlot = kWords * sizeof(unsigned);

// Words of that kind of data. Those named with "nan" have one in element 100.
std::vector<unsigned> words_for(const std::string& kind) {
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  const auto real = [&] { return std::uniform_real_distribution<float>{0.5, 40}(random); };
  const auto is = [&](const char* part) { return kind.find(part) != std::string::npos; };
  std::vector<unsigned> words(kWords);
  for (unsigned i = 0; i < kWords; ++i) {
    if (is("records")) words[i] = i % 3 == 1 ? std::bit_cast<unsigned>(real()) : i;
    if (is("floats")) words[i] = std::bit_cast<unsigned>(real());
    if (is("integers")) words[i] = random() % 7 == 3 ? INT_MAX : random() % 50000;
    if (is("largest")) words[i] = INT_MAX;
    for (int byte = 0; is("fp8") && byte < 4; ++byte)
      words[i] = words[i] << 8 | (std::bit_cast<unsigned>(real()) - (120U << 23)) >> 20;
    if (is("sentinels") && i % 3 == 0 && random() % 5 == 0) words[i] = INT_MAX;
    if (is("lost") && i % 3 == 1) words[i] = kGpuNan;
  }
  if (is("nan")) words[100] = is("fp8") ? words[100] | 0x7f : kGpuNan;
  return words;
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start("explain-first.fatbin");
  const CUdeviceptr x = allocate(kSlot);
  const CUdeviceptr y = allocate(kSlot);
  const CUdeviceptr pool = allocate(4 * kSlot);
  CUstream stream = nullptr;
  CUgraphExec captured = nullptr;
  std::string value;
  const auto word = [&] { return static_cast<unsigned>(std::stoul(value, nullptr, 0)); };
  const auto run_on = [&](unsigned count, const char* symbol, auto... arguments) {
    launch({count / kBlock, kBlock, stream}, kernel(module, symbol), arguments...);
  };
  const auto run = [&](const char* symbol, auto... arguments) { run_on(kWords, symbol, arguments...); };
  const std::map<std::string, std::function<void()>> steps{
      {"upload", [&] { CHECK(cuMemcpyHtoD(x, words_for(value).data(), kSlot)); }},
      {"download", [&] { CHECK(cuMemcpyDtoH(words_for("").data(), y, kSlot)); }},
      {"move", [&] { run("move_words", x, y); }},
      {"move_records", [&] { run_on(kWords / 3, "_Z12move_recordsPK6RecordPS_", x, y); }},
      {"move_vectors", [&] { run_on(kWords / 4, "_Z12move_vectorsPK5uint4PS_", x, y); }},
      {"set_indirectly",
       [&] {
         const CUdeviceptr slot = pool + kSlot;
         CHECK(cuMemcpyHtoD(x, &slot, sizeof slot));
         run("_Z14set_indirectlyPKfPKPj", pool, x);
       }},
      {"fill_nan", [&] { run("_ZN2at6native5applyINS0_11FillFunctorIfEEEEvT_Pc", std::nanf(""), x); }},
      {"fill_largest", [&] { run("_ZN2at6native5applyINS0_11FillFunctorIiEEEEvT_Pc", INT_MAX, x); }},
      {"set", [&] { run("set_words", x, word()); }},
      {"set_slot", [&] { run("set_words", pool, word()); }},
      {"set_half_slot", [&] { run_on(kWords / 2, "set_words", pool, word()); }},
      {"set_next_slot", [&] { run("set_words", pool + kSlot, word()); }},
      {"clear_slot", [&] { CHECK(cuMemsetD32(pool, word(), kWords)); }},
      {"clear_rows", [&] { CHECK(cuMemsetD2D32(pool, 1024, word(), 16, 4)); }},
      {"read_slot", [&] { run("move_words", pool, y); }},
      {"read_blocks", [&] { run_on(word() * kBlock, "move_words", pool, y); }},
      {"read_gap", [&] { run("move_words", pool + 128, y); }},
      {"far",
       [&] {
         std::vector<CUdeviceptr> table(2000, pool);
         table.back() = x;
         const CUdeviceptr copy = allocate(table.size() * sizeof x);
         CHECK(cuMemcpyHtoD(copy, table.data(), table.size() * sizeof x));
         run("follow_far", copy, 1999U, y);
       }},
      {"capture_clear",
       [&] {
         CUgraph graph = nullptr;
         stream = new_stream();
         CHECK(cuCtxSynchronize());
         CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
         CHECK(cuMemsetD32Async(pool, word(), kWords, stream));
         run("move_words", pool, y);
         CHECK(cuStreamEndCapture(stream, &graph));
         CHECK(cuGraphInstantiate(&captured, graph, 0));
       }},
      {"launch_captured", [&] { CHECK(cuGraphLaunch(captured, stream)); }},
      {"opaque",
       [&] {
         CUgraph graph = nullptr;
         CUgraphExec executable = nullptr;
         CUdeviceptr scratch = 0;
         stream = new_stream();
         CHECK(cuCtxSynchronize());
         CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
         CHECK(cuMemAllocAsync(&scratch, 64, stream));  // it outlives the graph
         value.empty() ? run("move_words", x, y) : run("set_words", y, word());
         CHECK(cuStreamEndCapture(stream, &graph));
         CHECK(cuGraphInstantiate(&executable, graph, 0));
         CHECK(cuGraphLaunch(executable, stream));
       }},
      {"padded", [&] {
         std::array<std::uint64_t, 41> padded{};
         padded.fill(reinterpret_cast<std::uintptr_t>(&padded));
         padded[0] = allocate(64 << 20);
         CHECK(cuMemFree(padded[0]));
         if (value == "null") padded[0] = 0;
         run("store_through", padded);
         cuCtxSynchronize();
         std::exit(0);
       }}};
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    const std::size_t equals = step.find('=');
    value = equals == std::string::npos ? "" : step.substr(equals + 1);
    steps.at(step.substr(0, equals))();
  }
  CHECK(cuCtxSynchronize());
}
