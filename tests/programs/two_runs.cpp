// two_runs CASE [WORD]...: small programs with variants, chosen by the words, for diff to tell apart or to let pass.
// The word "rebuilt" takes the second build of two_runs.cu.

#include <cstring>
#include <functional>
#include <map>
#include <set>
#include <thread>

#include "program.hpp"

namespace {

constexpr std::size_t kRow = kBlock * sizeof(int);

std::set<std::string> words;
CUmodule module = nullptr;

bool has(const char* word) { return words.contains(word); }

template <class... Arguments>
void run(CUstream stream, const char* name, Arguments... arguments) {
  launch({.blocks = 1, .stream = stream}, kernel(module, name), arguments...);
}

// One stream makes what another reads.
void handover() {
  const CUdeviceptr made = allocate(kRow);
  const CUdeviceptr out = allocate(kRow);
  const CUdeviceptr other = allocate(kRow);
  const auto flag = reinterpret_cast<CUdeviceptr>(new_flags());
  CUstream producer = new_stream();
  CUstream consumer = new_stream();
  CUevent done = nullptr;
  CHECK(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
  run(producer, "set", made, 1);
  CHECK(cuEventRecord(done, producer));
  CHECK(cuStreamWriteValue32(producer, flag, 1, 0));
  if (has("event")) CHECK(cuStreamWaitEvent(consumer, done, 0));
  if (has("value")) CHECK(cuStreamWaitValue32(consumer, flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
  if (has("host")) CHECK(cuStreamSynchronize(producer));
  if (has("copy")) {
    CHECK(cuMemcpyDtoDAsync(out, made, kRow, consumer));
  } else {
    run(consumer, "twice", has("unrelated") ? other : made, out);
  }
}

// A table of several chunks, of which nothing says that it holds pointers.
void addresses() {
  constexpr unsigned kBlocks = 256;
  const CUdeviceptr table = allocate(std::size_t{kBlocks} * kBlock * sizeof table);
  const CUdeviceptr target = has("host") ? reinterpret_cast<CUdeviceptr>(&words) : allocate(kRow);
  launch({.blocks = kBlocks}, kernel(module, "spread"), table, target);
}

void download() {
  const CUdeviceptr made = allocate(kRow);
  CUstream stream = new_stream();
  void* pinned = nullptr;
  CHECK(cuMemAllocHost(&pinned, kRow));
  run(stream, "set", made, 1);
  CHECK(cuMemcpyDtoHAsync(pinned, made, kRow, stream));
  if (has("wait")) CHECK(cuStreamSynchronize(stream));
}

// What the host uploads comes back unchanged.
void round_trip() {
  std::vector<int> values(has("large") ? 1 << 16 : 8, has("other") ? 2 : 1);
  const CUdeviceptr sent = allocate(values.size() * sizeof(int));
  run(nullptr, "set", allocate(kRow), 1);
  CHECK(cuMemcpyHtoD(sent, values.data(), values.size() * sizeof(int)));
  if (has("launch")) run(nullptr, "set", allocate(kRow), 1);
  CHECK(cuMemcpyDtoH(values.data(), sent, values.size() * sizeof(int)));
}

// A kernel is given no pointer to the pinned memory that it writes.
void hidden_pointer() {
  void* pinned = nullptr;
  CHECK(cuMemAllocHost(&pinned, 4 * kRow));
  run(nullptr, "set", allocate(kRow), 1);
  const CUdeviceptr base = allocate(kRow);
  run(nullptr, "store_far", base, reinterpret_cast<CUdeviceptr>(pinned) - base, has("other") ? 2 : 1);
}

void graph_edge() {
  const CUdeviceptr made = allocate(kRow);
  const CUdeviceptr out = allocate(kRow);
  CUgraph graph = nullptr;
  CHECK(cuGraphCreate(&graph, 0));
  const auto add = [&](const char* name, const CUgraphNode* after, auto... arguments) {
    void* pointers[] = {&arguments...};
    const CUDA_KERNEL_NODE_PARAMS node{kernel(module, name), 1, 1, 1, kBlock, 1, 1, 0, pointers, nullptr, {}, {}};
    CUgraphNode added = nullptr;
    CHECK(cuGraphAddKernelNode(&added, graph, after, after != nullptr ? 1 : 0, &node));
    return added;
  };
  CUgraphNode producer = add("set", nullptr, made, 1);
  add("twice", has("edge") ? &producer : nullptr, made, out);
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, new_stream()));
}

void dependent() {
  CUdeviceptr made = allocate(kRow);
  CUdeviceptr out = allocate(kRow);
  CUstream stream = new_stream();
  run(stream, "set", made, 1);
  if (has("after")) run(stream, "twice", made, allocate(kRow));
  CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {}, {}};
  early.value.programmaticStreamSerializationAllowed = has("early") ? 1 : 0;
  const CUlaunchConfig config{1, 1, 1, kBlock, 1, 1, 0, stream, &early, 1};
  int value = 5;
  void* of_twice[] = {&made, &out};
  void* of_mix[] = {&out, &value};
  CHECK(cuLaunchKernelEx(&config, kernel(module, has("after") ? "mix" : "twice"), has("after") ? of_mix : of_twice,
                         nullptr));
}

// The second result goes to row 1 or 3, and the host reads it there or reads rows 0 and 1.
void rows() {
  const CUdeviceptr out = allocate(5 * kRow);
  const CUdeviceptr row = out + (has("third") ? 3 : has("same") ? 0 : 1) * kRow;
  run(nullptr, "set", out, 1);
  CHECK(cuCtxSynchronize());
  run(has("streams") ? new_stream() : nullptr, "set", row, 1);
  CHECK(cuCtxSynchronize());
  has("followed") ? print_digest(row, has("wide") ? 2 * kRow : kRow) : print_digest(out, 2 * kRow);
}

void copies() {
  const CUdeviceptr made = allocate(2 * kRow);
  const CUdeviceptr out = allocate(2 * kRow);
  run(nullptr, "set", made, 1);
  if (!has("none")) CHECK(cuMemcpyDtoD(out, made, has("short") || has("split") ? kRow / 2 : kRow));
  if (has("split")) CHECK(cuMemcpyDtoD(out + kRow / 2, made + kRow / 2, kRow / 2));
  CHECK(cuMemsetD32(out + kRow, has("ones") ? 1 : 0, kBlock));
  print_digest(out + (has("later") ? kRow : 0), has("less") || has("later") || has("earlier") ? kRow : 2 * kRow);
}

// As Fortran indexes, from 1.
void one_based() {
  CUdeviceptr out = 0;
  if (has("managed")) {
    CHECK(cuMemAllocManaged(&out, kBytes, CU_MEM_ATTACH_GLOBAL));
  } else {
    CHECK(cuMemAllocHost(reinterpret_cast<void**>(&out), kBytes));
  }
  std::memset(reinterpret_cast<void*>(out), 0, kBytes);
  run(nullptr, "set", allocate(kRow), 1);
  run(nullptr, "ramp", out - sizeof(int), 1);
}

void heap() {
  CUmodule with_heap = nullptr;
  CHECK(cuModuleLoadData(&with_heap, read_image("heap-first.fatbin").c_str()));
  launch({1, 1}, kernel(with_heap, "pass_through_heap"), allocate(kRow), has("other") ? 8 : 7);
}

void local() {
  const std::string hash = has("rebuilt") ? "0c51d2b8" : "e7a679af";
  run(nullptr, ("_ZN31_GLOBAL__N__" + hash + "_4_a_cu_ptr5localEPi").c_str(), allocate(kRow));
}

// The host fills the rest of a pinned buffer during the launch or after it.
void staging() {
  const CUdeviceptr out = allocate(kRow);
  volatile unsigned* pinned = new_flags();
  launch({1, 1}, kernel(module, "await_host"), pinned, out);
  while (pinned[0] == 0) continue;
  if (has("during")) pinned[8] = 7;
  pinned[1] = 1;
  CHECK(cuCtxSynchronize());
  pinned[8] = 7;
}

void threads() {
  CUcontext context = current_context();
  const CUdeviceptr common = allocate(kRow);
  const auto work = [&](int id) {
    CHECK(cuCtxSetCurrent(context));
    CUstream stream = has("one_stream") ? nullptr : new_stream();
    const CUdeviceptr own = has("common") ? common : allocate(kRow);
    const std::vector<int> start(kBlock, 100 * (id + 1));
    if (!has("common")) CHECK(cuMemcpyHtoDAsync(own, start.data(), kRow, stream));
    run(stream, "mix", own, has("common") ? id + 1 : 1 + static_cast<int>(id == 1 && has("wrong")));
    CHECK(cuStreamSynchronize(stream));
    print_digest(own, kRow);
  };
  for (const int id : {0, 1}) std::thread{work, has("swapped") ? 1 - id : id}.join();
}

// A block is used again, with something else left in it.
void leftovers() {
  const CUdeviceptr block = allocate(2 * kRow);
  CHECK(cuMemsetD32(block, has("other") ? 5 : 6, 2 * kBlock));
  run(nullptr, "set", block, 1);
  run(nullptr, "twice", block, allocate(kRow));
}

void padding() {
  Padded padded;
  std::memset(&padded, has("garbage") ? 0x5a : 0, sizeof padded);
  padded.tag = 1;
  padded.weight = 2;
  padded.count = 3;
  CUdeviceptr out = allocate(kRow);
  int extra = has("extra") ? 1 : 0;
  void* arguments[] = {&padded, &out, &extra};
  CHECK(cuLaunchKernel(kernel(module, "weigh"), 1, 1, 1, kBlock, 1, 1, 0, nullptr, arguments, nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  words.insert(argv + 1, argv + argc);
  module = start(has("rebuilt") ? "two_runs-second.fatbin" : "two_runs-first.fatbin");
  const std::map<std::string, std::function<void()>> cases{
      {"addresses", addresses}, {"handover", handover}, {"graph", graph_edge},      {"dependent", dependent},
      {"rows", rows},           {"copies", copies},     {"one_based", one_based},   {"heap", heap},
      {"local", local},         {"staging", staging},   {"threads", threads},       {"leftovers", leftovers},
      {"padding", padding},     {"download", download}, {"round_trip", round_trip}, {"hidden_pointer", hidden_pointer}};
  cases.at(mode(argc, argv))();
  CHECK(cuCtxSynchronize());
}
