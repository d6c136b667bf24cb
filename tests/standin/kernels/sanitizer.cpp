// As much of NVIDIA's Sanitizer API as reprise uses, with the product's patches and kernels from their real source.
// REPRISE_SANITIZER names the stand-in driver itself.

#include "standin/code.hpp"
#include "standin/host_cuda.hpp"

#include "replay/trace/kernels.cu"  // NOLINT(bugprone-suspicious-include)
#include "replay/trace/patches.cu"  // NOLINT(bugprone-suspicious-include)

namespace standin {
namespace {

using namespace reprise::trace;

constexpr Word kFirstPc = 0x1000;
Patches next_patches = Patches::none;

}  // namespace

HostModule trace_kernels() {
  return {"reprise_list_steps",
          nullptr,
          true,
          {{"reprise_write_spans", host_kernel(&reprise_write_spans)},
           {"reprise_compare_spans", host_kernel(&reprise_compare_spans)},
           {"reprise_mark_boxes", host_kernel(&reprise_mark_boxes)},
           {"reprise_list_steps", host_kernel(&reprise_list_steps)},
           {"reprise_clear_marks", host_kernel(&reprise_clear_marks)}}};
}

bool enter_block() {
  return running.patches == Patches::none || reprise::trace::enter_block(running.patch_data, kFirstPc) == 0;
}

void reach_barrier() {
  if (running.patches == Patches::shared) shared_barrier(running.patch_data, kFirstPc, 0, 0, 0);
}

// Its pc lies in no kernel, so it has no source line.
void announce_access(const volatile void* address, unsigned size, unsigned flags, bool is_shared) {
  const auto patch = is_shared ? (running.patches == Patches::shared ? &shared_access : nullptr)
                     : running.patches == Patches::trace ? &trace_global
                     : running.patches == Patches::watch ? &watch_global
                                                         : nullptr;
  if (patch != nullptr) patch(running.patch_data, kFirstPc - 1, reinterpret_cast<Word>(address), size, flags, nullptr);
}

}  // namespace standin

using namespace standin;

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {

int sanitizerSubscribe(void** /*subscriber*/, void* /*callback*/, void* /*data*/) { return 0; }
int sanitizerAddPatches(const void* /*image*/, CUcontext /*context*/) { return 0; }
int sanitizerGetResultString(int /*result*/, const char** /*text*/) { return 0; }

int sanitizerPatchInstructions(unsigned /*instruction*/, CUmodule /*module*/, const char* patch) {
  const std::string_view name = patch;
  next_patches = name.starts_with("trace")   ? Patches::trace
                 : name.starts_with("watch") ? Patches::watch
                                             : Patches::shared;
  return 0;
}

int sanitizerPatchModule(CUmodule module) {
  reinterpret_cast<Module*>(module)->patches = next_patches;
  return 0;
}

int sanitizerSetCallbackData(CUfunction function, void* data) {
  reinterpret_cast<Function*>(function)->patch_data = data;
  return 0;
}

int sanitizerGetFunctionPcAndSize(CUmodule /*module*/, const char* /*name*/, std::uint64_t* pc, std::uint64_t* size) {
  std::tie(*pc, *size) = std::pair{kFirstPc, 0};
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
