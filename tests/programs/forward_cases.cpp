// Programs that a forward replay could misjudge. The argument names one of the functions below.

#include <unistd.h>

#include <atomic>
#include <map>
#include <thread>

#include "program.hpp"

namespace {

struct Cases {
  CUmodule module = start();
  CUfunction fill = kernel(module, "fill");
  CUfunction add = kernel(module, "add");
  CUdeviceptr values = allocate();
  CUdeviceptr total = allocate();

  void sum_and_read(CUdeviceptr sum) const {
    float result = 0;
    launch({2000}, kernel(module, "sum_atomically"), sum);
    CHECK(cuMemcpyDtoH(&result, sum, sizeof result));
  }

  // The launch that is queued last runs first.
  void race() const {
    CHECK(cuCtxSynchronize());
    CUstream slow = new_stream();
    CUstream quick = new_stream();
    launch({1, 1, slow}, kernel(module, "spin"), 300U);
    launch({.stream = slow}, fill, values, 9U);
    launch({.stream = quick}, add, values, total);
  }

  void sums() const {
    for (int round = 0; round < 6; ++round) sum_and_read(allocate(sizeof(float)));
  }
  void sums_then_race() const { sums(), race(); }
  void sums_then_clock() const { sums(), launch({1, 1}, kernel(module, "write_clock"), values); }

  void race_then_fault() const {
    race();
    CHECK(cuCtxSynchronize());
    launch(add, total, values - (CUdeviceptr{1} << 41));
  }

  void fault_then_reset() const {
    launch(add, total, values - (CUdeviceptr{1} << 41));
    std::printf("%d\n", cuCtxSynchronize());
    CHECK(cuDevicePrimaryCtxReset(0));
    CUfunction again = kernel(start(), "fill");
    launch(again, allocate(), 4U);
  }

  void free_all() const {
    launch({1, 1}, kernel(module, "write_clock"), values);
    launch(add, values, total);
    CHECK(cuCtxSynchronize());
    for (const CUdeviceptr address : {values, total}) CHECK(cuMemFree(address));
    CHECK(cuModuleUnload(module));
  }

  void leave_at_once() const {
    for (int round = 0; round < 5; ++round) launch(add, values, total), print_digest(total);
    std::fflush(stdout);
    _exit(0);
  }

  void share_a_stream() const {
    std::vector<std::jthread> threads(4);
    for (std::size_t number = 0; number < threads.size(); ++number)
      threads[number] = std::jthread{[this, number, context = current_context()] {
        CHECK(cuCtxSetCurrent(context));
        std::vector<unsigned> host(kBlock);
        for (unsigned round = 0; round < 40; ++round) {
          host.assign(kBlock, 100 * number + round);
          CHECK(cuMemcpyHtoD(values, host.data(), kBlock * sizeof(unsigned)));
          launch({1}, add, values, total);
          CHECK(cuMemcpyDtoH(host.data(), total, kBlock * sizeof(unsigned)));
        }
      }};
  }

  // The host stands for the other rank. A replay that ran the collective would wait for it in vain.
  void collectives() const {
    volatile unsigned* flags = new_flags();
    launch(fill, values, 6U);
    launch({1, 1}, kernel(module, "ncclDevKernel_Exchange"), flags, flags + 1, values, 4000U);
    for (int tries = 0; tries < 4000 && flags[0] == 0; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    flags[1] = 1;
    launch(add, values, total);
    print_digest(total);
  }

  void collective_in_graph() const {
    volatile unsigned* flags = new_flags();
    CUstream stream = new_stream();
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch({.stream = stream}, fill, values, 6U);
    launch({1, 1, stream}, kernel(module, "ncclDevKernel_Exchange"), flags, flags + 1, values, 4000U);
    launch({.stream = stream}, add, values, total);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuCtxSynchronize());
    for (unsigned round = 0; round < 3; ++round) {
      flags[1] = 7 + round;
      CHECK(cuGraphLaunch(executable, stream));
      CHECK(cuCtxSynchronize());
    }
    print_digest(total);
  }

  // As XLA's autotuner holds a stream back.
  void released_by_host() const {
    unsigned* flag = nullptr;
    CHECK(cuMemAllocHost(reinterpret_cast<void**>(&flag), sizeof *flag));
    *flag = 0;
    launch({1, 1}, kernel(module, "delay"), flag, 400U);
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    std::atomic_ref{*flag}.store(1);
    launch(fill, values, 6U);
    print_digest(values);
  }

  void host_then_hang() const {
    volatile unsigned* flags = new_flags();
    launch({1, 1}, kernel(module, "wait_for"), flags, flags + 1, values, 4000U);
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    flags[1] = 1;
    CHECK(cuCtxSynchronize());
    launch({1, 1}, kernel(module, "spin"), 1000U);
  }

  // In the order of the log, the first kernel reads its table before that is mended.
  void value_then_fault() const {
    const CUdeviceptr wild = values - (CUdeviceptr{1} << 41);
    const CUdeviceptr table = allocate();
    const CUdeviceptr pointers[] = {wild, total, values, 0};
    CHECK(cuMemcpyHtoD(table, pointers, sizeof pointers));
    CUstream waits = new_stream();
    CUstream writes = new_stream();
    CHECK(cuStreamWaitValue32(waits, table + 24, 1, CU_STREAM_WAIT_VALUE_EQ));
    launch({.stream = waits}, kernel(module, "through_table"), table);
    CHECK(cuMemcpyDtoDAsync(table, table + 16, sizeof wild, writes));
    CHECK(cuStreamWriteValue32(writes, table + 24, 1, 0));
    CHECK(cuStreamSynchronize(waits));
    launch(add, wild, total);
  }

  void fault_beside_copy() const {
    const CUdeviceptr flag = allocate();
    CHECK(cuCtxSynchronize());
    CUstream waits = new_stream();
    CUstream faults = new_stream();
    CHECK(cuStreamWaitValue32(waits, flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    CHECK(cuMemcpyHtoDAsync(values, const_cast<unsigned*>(new_flags()), sizeof(unsigned), waits));
    launch({.stream = faults}, add, total, values - (CUdeviceptr{1} << 41));
    cuStreamSynchronize(faults);
    _exit(1);
  }

  void never_idle() const {
    CUevent earlier = nullptr;
    CHECK(cuEventCreate(&earlier, 0));
    for (int round = 0; round < 60; ++round) {
      CHECK(cuEventRecord(earlier, nullptr));
      launch({1, 1}, kernel(module, "spin"), 45U);
      CHECK(cuEventSynchronize(earlier));
    }
  }

  void wait_for_value() const {
    const CUdeviceptr flag = allocate();
    CHECK(cuCtxSynchronize());
    CUstream waits = new_stream();
    CUstream writes = new_stream();
    CHECK(cuStreamWaitValue32(waits, flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    launch({.stream = waits}, add, values, total);
    launch({.stream = writes}, fill, values, 5U);
    CHECK(cuStreamWriteValue32(writes, flag, 1, 0));
  }
};

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (Cases::*)() const> by_name{{"sums", &Cases::sums},
                                                               {"sums_then_race", &Cases::sums_then_race},
                                                               {"sums_then_clock", &Cases::sums_then_clock},
                                                               {"race_then_fault", &Cases::race_then_fault},
                                                               {"fault_then_reset", &Cases::fault_then_reset},
                                                               {"collectives", &Cases::collectives},
                                                               {"collective_in_graph", &Cases::collective_in_graph},
                                                               {"released_by_host", &Cases::released_by_host},
                                                               {"host_then_hang", &Cases::host_then_hang},
                                                               {"value_then_fault", &Cases::value_then_fault},
                                                               {"fault_beside_copy", &Cases::fault_beside_copy},
                                                               {"never_idle", &Cases::never_idle},
                                                               {"free_all", &Cases::free_all},
                                                               {"leave_at_once", &Cases::leave_at_once},
                                                               {"share_a_stream", &Cases::share_a_stream},
                                                               {"wait_for_value", &Cases::wait_for_value}};
  const Cases cases;
  // Loading a kernel at its first launch could wait for the other streams.
  launch(cases.fill, cases.values, 1U);
  launch(cases.add, cases.values, cases.total);
  (cases.*by_name.at(mode(argc, argv)))();
  std::printf("%d\n", cuCtxSynchronize());
}
