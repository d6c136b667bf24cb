// Work that kernels start or steer: "launch" from the device, "malloc", a "conditional" node, or a device "graph"
// launch.

#include <string>

#include "common.cuh"

__global__ void child(int* out) { out[threadIdx.x] += threadIdx.x + 1; }
__global__ void parent(int* out) { child<<<1, 8>>>(out); }

__global__ void allocate(int** kept) {
  *kept = static_cast<int*>(malloc(8 * sizeof(int)));
  for (int i = 0; i < 8; ++i) (*kept)[i] = i * i;
}
__global__ void use_and_free(int** kept, int* out) {
  for (int i = 0; i < 8; ++i) out[i] += (*kept)[i];
  free(*kept);
}

__global__ void count_up(int* out, cudaGraphConditionalHandle again, int limit) {
  cudaGraphSetConditional(again, ++out[0] < limit);
}
__global__ void start_graph(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphFireAndForget); }

template <class Body>
cudaGraphExec_t capture(cudaStream_t stream, unsigned long long flags, const Body& body) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

void loop_in_graph(cudaStream_t stream, int* out, int limit) {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNodeParams loop{cudaGraphNodeTypeConditional};
  check(cudaGraphCreate(&graph, 0));
  check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  check(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  count_up<<<1, 1, 0, stream>>>(out, loop.conditional.handle, limit);
  check(cudaStreamEndCapture(stream, nullptr));
  check(cudaGraphInstantiate(&executable, graph, 0));
  check(cudaGraphLaunch(executable, stream));
}

int main(int argc, char** argv) {
  const std::string kind = argv[1];
  int* out = zeroed<int>(8);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  if (kind == "launch") parent<<<1, 1>>>(out);
  if (kind == "malloc") {
    int** kept = zeroed<int*>(1);
    allocate<<<1, 1>>>(kept);
    use_and_free<<<1, 1>>>(kept, out);
  }
  if (kind == "conditional") loop_in_graph(stream, out, argc > 2 ? std::stoi(argv[2]) : 5);
  if (kind == "graph") {
    cudaGraphExec_t inner =
        capture(stream, cudaGraphInstantiateFlagDeviceLaunch, [&] { child<<<1, 8, 0, stream>>>(out); });
    check(cudaGraphUpload(inner, stream));
    check(cudaGraphLaunch(capture(stream, 0, [&] { start_graph<<<1, 1, 0, stream>>>(inner); }), stream));
  }
  child<<<1, 8>>>(out);
  print_total(out, 8);
}
