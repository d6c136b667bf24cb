#pragma once

#include "base/bytes.hpp"
#include "standin/driver.hpp"

namespace standin {

struct Library;

// A CUfunction, or with `library` set, a CUkernel.
struct Function {
  std::string name;
  const HostKernel* kernel = nullptr;
  Module* module = nullptr;
  Library* library = nullptr;
  std::map<CUfunction_attribute, int> attributes{{CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 48 << 10},
                                                 {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1},
                                                 {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
                                                 {CU_FUNC_ATTRIBUTE_NUM_REGS, 32}};
  // For cuLaunchGrid.
  Index3 block{};
  reprise::Bytes arguments{};
  void* patch_data = nullptr;
};

struct Variable {
  CUdeviceptr address = 0;
  std::size_t size = 0;
  CUdeviceptr address_in_code = 0;
};

struct Module {
  const HostModule* host = nullptr;
  std::map<std::string, Variable> variables;
  std::map<std::string, Function> functions;
  std::map<std::string, CUtexObject> textures;
  Patches patches = Patches::none;
};

struct Library {
  reprise::Bytes image;
  std::map<const Stream*, Module*> modules{};  // by a context's legacy stream, which is new after a reset
  std::map<std::string, Function> kernels{};
};

// The function that a launch handle means in this context. Null for a null handle.
Function* function_for(CUfunction handle, Context& context);
// Null for code that has no host twin.
const HostModule* recognise(reprise::ByteView code);

}  // namespace standin
