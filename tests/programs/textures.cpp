// Textures over linear and pitched memory and over plain, layered and mipmapped arrays, and surfaces that write them.
// The kernel finds each texture's handle in memory. The arguments are a seed, and "graph" to make one copy in a graph
// that cannot be taken apart.

#include "program.hpp"

namespace {

constexpr Shape kSquare{kSide, kSide};

CUtexObject texture_over(const CUDA_RESOURCE_DESC& resource) {
  CUDA_TEXTURE_DESC sampling{};
  const bool is_mipmapped = resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  sampling.flags = CU_TRSF_READ_AS_INTEGER | (is_mipmapped ? CU_TRSF_NORMALIZED_COORDINATES : 0);
  sampling.maxMipmapLevelClamp = is_mipmapped ? 2 : 0;
  CUtexObject texture = 0;
  CHECK(cuTexObjectCreate(&texture, &resource, &sampling, nullptr));
  return texture;
}

CUDA_RESOURCE_DESC resource_of(CUarray array) {
  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_ARRAY;
  resource.res.array.hArray = array;
  return resource;
}

CUsurfObject surface_over(CUarray array) {
  const CUDA_RESOURCE_DESC resource = resource_of(array);
  CUsurfObject surface = 0;
  CHECK(cuSurfObjectCreate(&surface, &resource));
  return surface;
}

void copy_into(CUarray array, CUdeviceptr from, std::size_t side, std::size_t layers = 1, CUstream stream = nullptr) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = from;
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.dstArray = array;
  copy.srcPitch = copy.WidthInBytes = side * sizeof(unsigned);
  copy.srcHeight = copy.Height = side;
  copy.Depth = layers;
  CHECK(cuMemcpy3DAsync(&copy, stream));
}

void copy_in_graph(CUarray array, CUdeviceptr from) {
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr lasting = 0;
  CHECK(cuMemAllocAsync(&lasting, 4, stream));
  CHECK(cuMemsetD32Async(lasting, 0, 1, stream));
  copy_into(array, from, kSide, 1, stream);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  const unsigned seed = argc > 1 ? std::stoi(argv[1]) : 1;
  const CUdeviceptr noise = allocate();
  const CUdeviceptr out = allocate();
  const CUdeviceptr handle = allocate(sizeof(CUtexObject));
  const auto sample = [&](CUtexObject texture, Lookup lookup) {
    CHECK(cuMemcpyHtoD(handle, &texture, sizeof texture));
    launch(kSquare, kernel(module, "sample"), handle, lookup, out);
    print_digest(out);
  };
  launch(kernel(module, "fill"), noise, 1U);

  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_LINEAR;
  resource.res.linear = {noise, CU_AD_FORMAT_UNSIGNED_INT32, 1, kBytes};
  const CUtexObject early[] = {texture_over(resource), texture_over(resource)};
  const CUtexObject linear = texture_over(resource);
  for (const CUtexObject texture : early) CHECK(cuTexObjectDestroy(texture));
  sample(linear, Lookup::linear);
  resource.resType = CU_RESOURCE_TYPE_PITCH2D;
  resource.res.pitch2D = {noise, CU_AD_FORMAT_UNSIGNED_INT32, 1, kSide, kSide, 512};
  sample(texture_over(resource), Lookup::plane);

  CUarray plane = nullptr;
  CUDA_ARRAY3D_DESCRIPTOR shape{kSide, kSide, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST};
  CHECK(cuArray3DCreate(&plane, &shape));
  copy_into(plane, noise, kSide);
  const CUtexObject over_plane = texture_over(resource_of(plane));
  const CUsurfObject canvas = surface_over(plane);
  launch(kSquare, kernel(module, "paint"), canvas, seed);
  sample(over_plane, Lookup::plane);
  argc > 2 ? copy_in_graph(plane, noise + 4096) : copy_into(plane, noise + 4096, kSide);
  sample(over_plane, Lookup::plane);
  CHECK(cuTexObjectDestroy(over_plane));
  CHECK(cuSurfObjectDestroy(canvas));
  CHECK(cuArrayDestroy(plane));

  CUmipmappedArray pyramid = nullptr;
  CUarray level = nullptr;
  CHECK(cuMipmappedArrayCreate(&pyramid, &shape, 3));
  for (const unsigned number : {0, 2, 1}) {
    CHECK(cuMipmappedArrayGetLevel(&level, pyramid, number));
    copy_into(level, noise + 512 * number, kSide >> number);
  }
  resource = {};
  resource.resType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  resource.res.mipmap.hMipmappedArray = pyramid;
  const CUtexObject over_pyramid = texture_over(resource);
  launch({kSide / 2, kSide / 2}, kernel(module, "paint"), surface_over(level), 3U);
  sample(over_pyramid, Lookup::second_level);

  CUarray layers = nullptr;
  shape = {kSide, kSide, 3, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_LAYERED};
  CHECK(cuArray3DCreate(&layers, &shape));
  copy_into(layers, noise, kSide, 3);
  sample(texture_over(resource_of(layers)), Lookup::second_layer);
}
