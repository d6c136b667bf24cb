// Graphs: "captured", "built" by hand, "updated", "alternating" between streams, "allocating", with "scratch" memory,
// "scratch-copies" or a "scratch-download", a "batch" of writes, a "pageable" copy, "conditional" nodes, or "branches"
// that wait for each other.

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <vector>

#include "program.hpp"

namespace {

using Nodes = std::vector<CUgraphNode>;

CUgraph new_graph() {
  CUgraph graph = nullptr;
  CHECK(cuGraphCreate(&graph, 0));
  return graph;
}

CUgraphExec instantiate(CUgraph graph, unsigned long long flags = 0) {
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiate(&executable, graph, flags));
  return executable;
}

// The arguments live only as long as the call that `use` makes.
template <class Use, class... Arguments>
void with_kernel(const Use& use, Shape shape, CUfunction function, Arguments... arguments) {
  void* pointers[] = {&arguments...};
  use(CUDA_KERNEL_NODE_PARAMS{function, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared, pointers, nullptr,
                              nullptr, nullptr});
}

template <class... Arguments>
CUgraphNode add_kernel(CUgraph graph, const Nodes& after, Shape shape, CUfunction function, Arguments... arguments) {
  CUgraphNode node = nullptr;
  with_kernel([&](const auto& given) { CHECK(cuGraphAddKernelNode(&node, graph, after.data(), after.size(), &given)); },
              shape, function, arguments...);
  return node;
}

template <class Add, class... Arguments>
CUgraphNode add(const Add& call, CUgraph graph, const Nodes& after, Arguments... arguments) {
  CUgraphNode node = nullptr;
  CHECK(call(&node, graph, after.data(), after.size(), arguments...));
  return node;
}

CUDA_MEMCPY3D upload(CUdeviceptr to, const void* from, std::size_t size) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = from;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = to;
  copy.WidthInBytes = size;
  copy.Height = copy.Depth = 1;
  return copy;
}

std::span<unsigned> staged;  // filled by a host node just before it is copied

void stage(void* step) {
  for (unsigned& value : staged) value += reinterpret_cast<std::uintptr_t>(step);
}

struct Work {
  CUmodule module = start();
  CUstream stream = new_stream();
  CUdeviceptr left = allocate();
  CUdeviceptr right = allocate();
  CUdeviceptr total = allocate();

  void run(CUgraphExec executable) const { CHECK(cuGraphLaunch(executable, stream)); }
};

void captured(const Work& work) {
  constexpr unsigned kLargeTile = 60 << 10;
  CUfunction use_shared = kernel(work.module, "use_shared");
  CHECK(cuFuncSetAttribute(use_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kLargeTile));
  CUlibrary library = nullptr;
  CUkernel library_add = nullptr;
  CHECK(cuLibraryLoadFromFile(&library, image_path("second.fatbin").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&library_add, library, "add"));
  CUgraph graph = nullptr;
  launch({.stream = work.stream}, kernel(work.module, "fill"), work.left, 1U);
  CHECK(cuStreamBeginCapture(work.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch({.stream = work.stream}, kernel(work.module, kScale), work.left, 3U);
  launch({.stream = work.stream, .shared = kLargeTile}, use_shared, work.left, kLargeTile);
  launch({.stream = work.stream}, reinterpret_cast<CUfunction>(library_add), work.left, work.total);
  CHECK(cuStreamEndCapture(work.stream, &graph));
  CUgraphExec executable = instantiate(graph);
  CHECK(cuGraphDestroy(graph));
  CHECK(cuFuncSetAttribute(use_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1024));
  work.run(executable);
  work.run(executable);
  CHECK(cuGraphExecDestroy(executable));
}

// One graph, launched on two streams in turn.
void alternating(const Work& work) {
  CUgraph graph = new_graph();
  CUgraphNode slow = add_kernel(graph, {}, {1, 1}, kernel(work.module, "spin"), 20U);
  CUgraphNode filled = add_kernel(graph, {slow}, {}, kernel(work.module, "stamp_build"), work.left);
  add_kernel(graph, {filled}, {}, kernel(work.module, "add"), work.left, work.total);
  CUgraphExec executable = instantiate(graph);
  CHECK(cuGraphLaunch(executable, new_stream()));
  work.run(executable);
  CHECK(cuCtxSynchronize());
}

// Two branches that meet: a kernel and a memset; and a host function, a copy and a child graph.
struct Diamond {
  static CUgraph child(const Work& work, unsigned seed) {
    CUgraph graph = new_graph();
    CUgraphNode first = add_kernel(graph, {}, {}, kernel(work.module, kScale), work.right, 2 * seed + 1);
    add_kernel(graph, {first}, {}, kernel(work.module, "add"), work.right, work.total);
    return graph;
  }

  Diamond(const Work& work, unsigned seed) {
    const CUDA_MEMSET_NODE_PARAMS pattern{work.left, 0, seed, 4, 1000, 1};
    const CUDA_HOST_NODE_PARAMS call{stage, reinterpret_cast<void*>(std::uintptr_t{seed})};
    const CUDA_MEMCPY3D rows = upload(work.right, staged.data(), staged.size_bytes());
    fill = add_kernel(graph, {}, {}, kernel(work.module, "fill"), work.left, seed);
    memset = add(cuGraphAddMemsetNode, graph, {fill}, &pattern, current_context());
    host = add(cuGraphAddHostNode, graph, {}, &call);
    copy = add(cuGraphAddMemcpyNode, graph, {host}, &rows, current_context());
    nested = add(cuGraphAddChildGraphNode, graph, {copy}, child(work, seed));
    last = add_kernel(graph, {add(cuGraphAddEmptyNode, graph, {memset, nested})}, {}, kernel(work.module, "add"),
                      work.left, work.total);
  }

  CUgraph graph = new_graph();
  CUgraphNode fill, memset, host, copy, nested, last;
};

void built(const Work& work, unsigned seed) {
  std::array<CUevent, 2> events{};
  for (CUevent& event : events) CHECK(cuEventCreate(&event, 0));
  const Diamond diamond{work, seed};
  CUgraphNode waited = add(cuGraphAddEventWaitNode, diamond.graph, {diamond.last}, events[0]);
  CUgraphNode scaled = add_kernel(diamond.graph, {waited}, {}, kernel(work.module, "add"), work.left, work.right);
  add(cuGraphAddEventRecordNode, diamond.graph, {scaled}, events[1]);
  CUgraphExec executable = instantiate(diamond.graph);

  CUstream other = new_stream();
  for (int round = 0; round < 2; ++round) {
    CHECK(cuEventRecord(events[0], other));
    work.run(executable);
    CHECK(cuStreamWaitEvent(other, events[1], 0));
    launch({.stream = other}, kernel(work.module, "add"), work.right, work.total);
    CHECK(cuStreamSynchronize(other));
  }
}

void updated(const Work& work) {
  const Diamond first{work, 1};
  CUgraphExec executable = instantiate(first.graph);
  const auto set_fill = [&](const auto& given) {
    CHECK(cuGraphExecKernelNodeSetParams(executable, first.fill, &given));
  };
  work.run(executable);

  const CUDA_MEMSET_NODE_PARAMS pattern{work.left + 8000, 0, 77, 4, 1000, 1};
  const CUDA_HOST_NODE_PARAMS call{stage, reinterpret_cast<void*>(std::uintptr_t{9})};
  const CUDA_MEMCPY3D rows = upload(work.right + 70000, staged.data(), staged.size_bytes());
  with_kernel(set_fill, {}, kernel(work.module, kScale), work.left, 7U);
  CHECK(cuGraphExecMemsetNodeSetParams(executable, first.memset, &pattern, current_context()));
  CHECK(cuGraphExecHostNodeSetParams(executable, first.host, &call));
  CHECK(cuGraphExecMemcpyNodeSetParams(executable, first.copy, &rows, current_context()));
  CHECK(cuGraphExecChildGraphNodeSetParams(executable, first.nested, Diamond::child(work, 4)));
  work.run(executable);

  // The node stays off through an update, and one that is refused changes nothing.
  CUgraphExecUpdateResultInfo result{};
  CHECK(cuGraphNodeSetEnabled(executable, first.last, 0));
  const Diamond second{work, 5};
  CHECK(cuGraphExecUpdate(executable, second.graph, &result));
  CHECK(cuGraphDestroy(second.graph));
  std::printf("%d\n", cuGraphExecUpdate(executable, Diamond::child(work, 6), &result));
  work.run(executable);

  CHECK(cuGraphNodeSetEnabled(executable, first.last, 1));
  CHECK(cuGraphNodeSetEnabled(executable, first.memset, 0));
  with_kernel(set_fill, {.blocks = 3}, kernel(work.module, "fill"), work.left, 8U);
  work.run(executable);
}

// One allocation lasts only for the graph, and the other, which holds its only result, outlives it.
void allocating(const Work& work, unsigned seed) {
  CUgraph graph = new_graph();
  CUDA_MEM_ALLOC_NODE_PARAMS brief{};
  brief.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  brief.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  brief.bytesize = kBytes;
  CUDA_MEM_ALLOC_NODE_PARAMS lasting = brief;
  lasting.bytesize += 64;  // that nothing writes
  const Nodes allocations{add(cuGraphAddMemAllocNode, graph, {}, &brief),
                          add(cuGraphAddMemAllocNode, graph, {}, &lasting)};
  CUgraphNode node = add_kernel(graph, allocations, {}, kernel(work.module, "fill"), brief.dptr, seed);
  node = add_kernel(graph, {node}, {}, kernel(work.module, "fill"), lasting.dptr, 1U);
  node = add_kernel(graph, {node}, {}, kernel(work.module, "add"), brief.dptr, lasting.dptr);
  add(cuGraphAddMemFreeNode, graph, {node}, brief.dptr);
  CUgraphExec executable = instantiate(graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
  for (int round = 0; round < 2; ++round) {
    work.run(executable);
    launch({.stream = work.stream}, kernel(work.module, "add"), lasting.dptr, work.total);
  }
  CUgraph freeing = new_graph();
  node = add_kernel(freeing, {}, {}, kernel(work.module, kScale), lasting.dptr, 5U);
  node = add_kernel(freeing, {node}, {}, kernel(work.module, "add"), lasting.dptr, work.left);
  add(cuGraphAddMemFreeNode, freeing, {node}, lasting.dptr);
  work.run(instantiate(freeing));
  launch({.stream = work.stream}, kernel(work.module, kScale), work.total, 3U);
}

template <class Queue>
void capture_into(CUgraph graph, const Work& work, const Nodes& after, const Queue& queue) {
  CHECK(cuStreamBeginCaptureToGraph(work.stream, graph, after.data(), nullptr, after.size(),
                                    CU_STREAM_CAPTURE_MODE_GLOBAL));
  queue();
  CHECK(cuStreamEndCapture(work.stream, &graph));
}

// As a library takes a workspace while it is being captured, or signals with a value.
void with_scratch(const Work& work, bool writes_values) {
  CUgraph graph = new_graph();
  capture_into(graph, work, {}, [&] {
    CUdeviceptr scratch = work.right;
    if (!writes_values) CHECK(cuMemAllocAsync(&scratch, kBytes, work.stream));
    CHECK(cuMemsetD32Async(scratch, 3, kCount, work.stream));
    if (writes_values) CHECK(cuStreamWriteValue32(work.stream, scratch, 9, 0));
    launch({.stream = work.stream}, kernel(work.module, kScale), scratch, 7U);
    if (writes_values) CHECK(cuStreamWaitValue32(work.stream, scratch, 63, 0));
    launch({.stream = work.stream}, kernel(work.module, "add"), scratch, work.total);
    if (!writes_values) CHECK(cuMemFreeAsync(scratch, work.stream));
  });
  CUgraphExec executable = instantiate(graph);
  CHECK(cuGraphDestroy(graph));
  work.run(executable);
  work.run(executable);
  CHECK(cuGraphExecDestroy(executable));
}

// Two graphs take turns on two streams. Each fills rows of its scratch memory, and copies it here and there.
void copy_scratch(const Work& work) {
  std::array<CUgraphExec, 2> executables{};
  for (unsigned value = 0x0102; CUgraphExec & executable : executables) {
    CUgraph graph = new_graph();
    capture_into(graph, work, {}, [&] {
      CUdeviceptr scratch = 0;
      CHECK(cuMemAllocAsync(&scratch, kBytes, work.stream));
      CHECK(cuMemcpyDtoDAsync(scratch, work.total, kBytes, work.stream));
      CHECK(cuMemsetD2D16Async(scratch + 2, 32, ++value, 5, 3, work.stream));
      launch({.stream = work.stream}, kernel(work.module, "add"), scratch, work.total);
      CUDA_MEMCPY2D rows{};
      rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
      std::tie(rows.srcDevice, rows.srcPitch) = std::tuple{scratch + 1, 32};
      std::tie(rows.dstDevice, rows.dstPitch) = std::tuple{work.left, 64};
      std::tie(rows.WidthInBytes, rows.Height) = std::tuple{13, 4};
      CHECK(cuMemcpy2DAsync(&rows, work.stream));
      rows.dstDevice = scratch + 1024;
      CHECK(cuMemcpy2DAsync(&rows, work.stream));
      std::tie(rows.srcDevice, rows.dstDevice) = std::tuple{scratch + 1024, work.right};
      CHECK(cuMemcpy2DAsync(&rows, work.stream));
      CHECK(cuMemcpyDtoHAsync(staged.data(), scratch, staged.size_bytes(), work.stream));
      CHECK(cuMemFreeAsync(scratch, work.stream));
    });
    executable = instantiate(graph);
  }
  for (CUstream stream : {work.stream, new_stream()}) {
    for (CUgraphExec executable : executables) CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuStreamSynchronize(stream));
  }
  for (const unsigned value : staged) std::printf("%x\n", value);
}

CUgraph add_conditional(CUgraph graph, const Nodes& after, CUgraphConditionalHandle handle,
                        CUgraphConditionalNodeType type) {
  CUgraphNodeParams given{};
  given.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  given.conditional = {handle, type, 1, nullptr, current_context()};
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddNode(&node, graph, after.data(), nullptr, after.size(), &given));
  return given.conditional.phGraph_out[0];
}

// A loop of five turns, of which the odd ones copy and halve. Its limit is changed for a second launch.
void conditional(const Work& work, unsigned build) {
  CUmodule loops = nullptr;
  CHECK(cuModuleLoad(&loops, image_path(build == 2 ? "loops-second.fatbin" : "loops-first.fatbin").c_str()));
  CUgraph graph = new_graph();
  CUgraphConditionalHandle again = 0;
  CUgraphConditionalHandle is_odd = 0;
  CHECK(cuGraphConditionalHandleCreate(&again, graph, current_context(), 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNode filled = add_kernel(graph, {}, {}, kernel(work.module, "fill"), work.left, 1000U);
  CUgraph loop = add_conditional(graph, {filled}, again, CU_GRAPH_COND_TYPE_WHILE);
  CHECK(cuGraphConditionalHandleCreate(&is_odd, loop, current_context(), 0, 0));
  CUgraphNode counted = add_kernel(loop, {}, {1, 1}, kernel(loops, "loops_repeat"), again, work.total, 5U);
  CUgraphNode chosen = add_kernel(loop, {counted}, {1, 1}, kernel(loops, "loops_choose"), is_odd, work.total);
  capture_into(add_conditional(loop, {chosen}, is_odd, CU_GRAPH_COND_TYPE_IF), work, {}, [&] {
    CHECK(cuMemcpyDtoDAsync(work.right, work.left, build == 3 ? 32 : 64, work.stream));
    launch({1, 32, work.stream}, kernel(loops, "loops_halve"), work.left);
  });
  CUgraphExec executable = instantiate(graph);
  work.run(executable);
  with_kernel([&](const auto& given) { CHECK(cuGraphExecKernelNodeSetParams(executable, counted, &given)); }, {1, 1},
              kernel(loops, "loops_repeat"), again, work.total, 7U);
  work.run(executable);
}

void branches(const Work& work) {
  CUgraph graph = new_graph();
  add_kernel(graph, {}, {1, 1}, kernel(work.module, "wait_for"), work.left, work.right, work.total, 4000U);
  add_kernel(graph, {}, {1, 1}, kernel(work.module, "wait_for"), work.right, work.left, work.total + 4, 4000U);
  work.run(instantiate(graph));
}

}  // namespace

int main(int argc, char** argv) {
  const Work work;
  const std::string kind = mode(argc, argv);
  const unsigned seed = argc > 2 ? std::stoi(argv[2]) : 1;
  std::array<unsigned, 16> pageable{};
  staged = {kind == "pageable" || kind == "scratch-download" ? pageable.data() : const_cast<unsigned*>(new_flags()),
            pageable.size()};
  if (kind == "captured") captured(work);
  if (kind == "built" || kind == "pageable") built(work, seed);
  if (kind == "alternating") alternating(work);
  if (kind == "updated") updated(work);
  if (kind == "allocating") allocating(work, seed);
  if (kind == "scratch" || kind == "batch") with_scratch(work, kind == "batch");
  if (kind == "scratch-copies" || kind == "scratch-download") copy_scratch(work);
  if (kind == "conditional") conditional(work, seed);
  if (kind == "branches") branches(work);
  CHECK(cuStreamSynchronize(work.stream));
  for (const CUdeviceptr values : {work.left, work.right, work.total}) print_digest(values);
}
