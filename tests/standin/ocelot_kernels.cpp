// The twins of the kernels in ocelot/kernels.ptx, and texture references.

#include "standin/code.hpp"
#include "standin/host_cuda.hpp"

extern "C" const char ocelot_cubin[];

namespace standin {
namespace {

unsigned& variable(const char* name) { return *static_cast<unsigned*>(variable_address(name)); }

void gather(unsigned shift, const unsigned* const* table, unsigned* out) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  out[at] = (*table)[at] * variable("factor") + variable("bias") + shift;
  if (at == 0) ++variable("ocelot_twins");
}

void look_up(unsigned* out) {
  const auto& textures = running.module->textures;
  out[threadIdx.x] =
      texel(textures.at("by_index"), threadIdx.x, 0, 0, 0) + texel(textures.at("by_place"), threadIdx.x, 1, 0, 0);
}

CUresult bind(CUtexref reference, const CUDA_RESOURCE_DESC& resource) {
  return cuTexObjectCreate(reinterpret_cast<CUtexObject*>(reference), &resource, nullptr, nullptr);
}

}  // namespace

HostModule ocelot_kernels() {
  return {"ocelot_twins", ocelot_cubin, false, {{"gather", host_kernel(&gather)}, {"look_up", host_kernel(&look_up)}}};
}

}  // namespace standin

using namespace standin;

CUresult cuModuleGetTexRef(CUtexref* reference, CUmodule module, const char* name) {
  return with_context([&](Context&, Lock&) {
    return *reference = reinterpret_cast<CUtexref>(&reinterpret_cast<Module*>(module)->textures[name]), CUDA_SUCCESS;
  });
}

CUresult cuTexRefSetAddress_v2(size_t* offset, CUtexref reference, CUdeviceptr address, size_t size) {
  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_LINEAR;
  resource.res.linear = {address, CU_AD_FORMAT_UNSIGNED_INT32, 1, size};
  *offset = 0;
  return bind(reference, resource);
}

CUresult cuTexRefSetArray(CUtexref reference, CUarray array, unsigned /*flags*/) {
  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_ARRAY;
  resource.res.array.hArray = array;
  return bind(reference, resource);
}

// The stand-in's textures have one format, and no filter.
CUresult cuTexRefSetFormat(CUtexref /*reference*/, CUarray_format format, int channels) {
  return format == CU_AD_FORMAT_UNSIGNED_INT32 && channels == 1 ? driver_status() : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuTexRefSetFlags(CUtexref /*reference*/, unsigned flags) {
  return flags == CU_TRSF_READ_AS_INTEGER ? driver_status() : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuTexRefSetFilterMode(CUtexref /*reference*/, CUfilter_mode mode) {
  return mode == CU_TR_FILTER_MODE_POINT ? driver_status() : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuTexRefSetAddressMode(CUtexref /*reference*/, int /*axis*/, CUaddress_mode /*mode*/) {
  return driver_status();
}
