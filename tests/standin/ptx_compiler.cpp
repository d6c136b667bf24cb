// The driver's PTX compiler, which is this same library under another name. It gives the cubin that nvcc built,
// and fails for a module that has none.

#include <algorithm>

#include "image/fatbin.hpp"
#include "standin/code.hpp"

using standin::HostModule;

#pragma GCC visibility push(default)
extern "C" {

int nvPTXCompilerCreate(const HostModule** compiler, size_t size, const char* ptx) {
  *compiler = standin::recognise(reprise::bytes_of({ptx, size}));
  return *compiler == nullptr || (*compiler)->cubin == nullptr;
}

int nvPTXCompilerCompile(const HostModule* /*compiler*/, int /*count*/, const char* const* /*options*/) { return 0; }
int nvPTXCompilerDestroy(const HostModule** /*compiler*/) { return 0; }

int nvPTXCompilerGetCompiledProgramSize(const HostModule* compiler, size_t* size) {
  *size = reprise::image::measure(compiler->cubin).size();
  return 0;
}

int nvPTXCompilerGetCompiledProgram(const HostModule* compiler, std::byte* cubin) {
  std::ranges::copy(reprise::image::measure(compiler->cubin), cubin);
  return 0;
}
}
#pragma GCC visibility pop
