// Programs that load the driver themselves, the static CUDA runtime among them, find its calls through dlsym.
// This file and the table of hooks are built without sanitizers, whose runtimes call dlsym before they are ready.

#include <dlfcn.h>

#include "hooks/hook_table.hpp"
#include "hooks/unknown_calls.hpp"

namespace reprise::interpose {
namespace {

#ifdef __x86_64__
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif

// RTLD_DEFAULT also searches the libraries that the caller was loaded with.
void* find_beside_caller(void* caller, const char* name) {
  Dl_info info{};
  void* library = dladdr(caller, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* found = real_dlsym()(library, name);
  dlclose(library);
  return found;
}

// Answers as if this library exported nothing, then swaps the driver's address for its hook.
void* find_hooked_symbol(void* handle, const char* name) {
  find_loaded_driver();
  void* const hook = hook_named(name);
  void* found = real_dlsym()(handle, name);
  if (found == hook) {
    found = real_dlsym()(RTLD_NEXT, name);
    if (found == nullptr && handle == RTLD_DEFAULT) found = find_beside_caller(__builtin_return_address(0), name);
    if (found == nullptr || found == hook) found = real_dlsym()(RTLD_NEXT, name);  // fails, and sets dlerror
  }
  return hook_replacing(found) != nullptr ? hook : found;
}

void* find_unknown_symbol(void* handle, const char* name) {
  void* const of_driver = driver_symbol(name);
  void* found = real_dlsym()(handle, name);
  if (found == nullptr && handle == RTLD_DEFAULT) found = find_beside_caller(__builtin_return_address(0), name);
  if (found == nullptr) return real_dlsym()(handle, name);  // fails, and sets dlerror
  return found == of_driver ? entry_point_for(name, found) : found;
}

}  // namespace

Dlsym real_dlsym() {
  static void* cached = nullptr;
  void* real = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (real == nullptr) real = dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc);
  __atomic_store_n(&cached, real, __ATOMIC_RELAXED);
  return reinterpret_cast<Dlsym>(real);
}

extern "C" [[gnu::used]] Dlsym reprise_route_dlsym(void* /*handle*/, const char* name) {
  // Most libraries that a program loads are entered through here.
  if (is_driver_found()) redirect_unknown_imports();
  if (name == nullptr || name[0] != 'c' || name[1] != 'u' || name[2] > 'Z') return real_dlsym();
  if (hook_named(name) != nullptr) return &find_hooked_symbol;
  if (!is_unknown_call(name)) return real_dlsym();
  find_loaded_driver();
  return driver_symbol(name) != nullptr ? &find_unknown_symbol : real_dlsym();
}

}  // namespace reprise::interpose

// The real dlsym finds RTLD_NEXT from its return address, so it must be jumped to and not called. No compiler promises
// a tail call at every optimisation level.
#ifdef __aarch64__
asm(R"(
  .pushsection .text
  .balign 4
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  hint 34  // bti c
  stp x29, x30, [sp, -32]!
  .cfi_def_cfa_offset 32
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  stp x0, x1, [sp, 16]
  bl reprise_route_dlsym
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_restore x30
  .cfi_restore x29
  .cfi_def_cfa_offset 0
  br x16
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  push %rdi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  call reprise_route_dlsym
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rdi
  .cfi_adjust_cfa_offset -8
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#endif
