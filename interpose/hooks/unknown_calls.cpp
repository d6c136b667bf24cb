#include "hooks/unknown_calls.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <string>

#include "base/log.hpp"
#include "hooks/hook_table.hpp"

#define REPRISE_STUB_COUNT 1024
#define REPRISE_TEXT_OF(...) #__VA_ARGS__
#define REPRISE_TEXT(...) REPRISE_TEXT_OF(__VA_ARGS__)

extern "C" [[gnu::visibility("hidden")]] char reprise_stubs[];

namespace reprise::interpose {
namespace {

constexpr std::size_t kStubSize = 16;

// The names in calls.def, each between a space and a comma.
constexpr std::string_view kClassedCalls =
#define REPRISE_CALL(call, arity, role) " " #call ","
#define REPRISE_STREAM_CALL(call, arity, role, suffix) " " #call ","
#define REPRISE_HARMLESS(...) " " #__VA_ARGS__ ","
#define REPRISE_HARMLESS_UNDECLARED REPRISE_HARMLESS
#include "driver/calls.def"
    ;

struct StubTarget {
  std::atomic<void*> address = nullptr;
  std::atomic<const char*> name = nullptr;
};
constinit std::array<StubTarget, REPRISE_STUB_COUNT> stub_targets{};

void* stub_for(const char* symbol, void* driver_address) {
  for (std::size_t index = 0; index < stub_targets.size(); ++index) {
    StubTarget& target = stub_targets[index];
    void* taken = nullptr;
    if (target.address.compare_exchange_strong(taken, driver_address)) target.name = strdup(symbol);
    if (taken == nullptr || taken == driver_address) return reprise_stubs + index * kStubSize;
  }
  report_unknown_call(symbol);  // now or never
  return driver_address;
}

}  // namespace

bool is_unknown_call(std::string_view symbol) {
  if (symbol.size() < 3 || !symbol.starts_with("cu") || symbol[2] < 'A' || symbol[2] > 'Z') return false;
  if (hook_named(symbol) != nullptr) return false;
  if (symbol.ends_with("_ptsz") || symbol.ends_with("_ptds")) symbol.remove_suffix(5);
  return kClassedCalls.find(' ' + std::string{symbol} + ',') == std::string_view::npos;
}

// cuGetProcAddress gives every version of a call under one name. If that name has hooks, an address that has none is
// a newer version.
void* entry_point_for(const char* symbol, void* driver_address) {
  void* const hook = hook_replacing(driver_address);
  const bool is_unknown = hook == nullptr && (hook_named(symbol) != nullptr || is_unknown_call(symbol) ||
                                              hook_named(std::string{symbol} + "_v2") != nullptr);
  if (hook != nullptr || is_unknown)
    log_debug("hooked {}{}", symbol, is_unknown ? ", only to report it: it is unknown" : "");
  return is_unknown ? stub_for(symbol, driver_address) : hook != nullptr ? hook : driver_address;
}

extern "C" [[gnu::used]] void* reprise_route_stub(std::uint32_t index) {
  const StubTarget& target = stub_targets[index];
  const char* name = target.name;
  report_unknown_call(name != nullptr ? name : "a call");
  return target.address;
}

}  // namespace reprise::interpose

// Every register that can hold an argument is kept, and the jump leaves the stack as the caller made it.
#ifdef __aarch64__
asm(R"(
  .pushsection .text
  .globl reprise_stubs
  .hidden reprise_stubs
  .balign 16
reprise_stubs:
  .cfi_startproc
  .set .Lreprise_stub, 0
  .rept )" REPRISE_TEXT(REPRISE_STUB_COUNT) R"(
  hint 34  // bti c
  mov w17, .Lreprise_stub
  b .Lreprise_stub_body
  .balign 16
  .set .Lreprise_stub, .Lreprise_stub + 1
  .endr
.Lreprise_stub_body:
  stp x29, x30, [sp, -224]!
  .cfi_def_cfa_offset 224
  .cfi_offset x29, -224
  .cfi_offset x30, -216
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  str x\n, [sp, 16 + 8 * \n]
  str q\n, [sp, 96 + 16 * \n]
  .endr
  str x8, [sp, 80]
  mov w0, w17
  bl reprise_route_stub
  mov x16, x0
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  ldr x\n, [sp, 16 + 8 * \n]
  ldr q\n, [sp, 96 + 16 * \n]
  .endr
  ldr x8, [sp, 80]
  ldp x29, x30, [sp], 224
  .cfi_restore x30
  .cfi_restore x29
  .cfi_def_cfa_offset 0
  br x16
  .cfi_endproc
  .popsection
)");
#else
asm(R"(
  .pushsection .text
  .globl reprise_stubs
  .hidden reprise_stubs
  .balign 16
reprise_stubs:
  .cfi_startproc
  .set .Lreprise_stub, 0
  .rept )" REPRISE_TEXT(REPRISE_STUB_COUNT) R"(
  endbr64
  mov $.Lreprise_stub, %r11d
  jmp .Lreprise_stub_body
  .balign 16
  .set .Lreprise_stub, .Lreprise_stub + 1
  .endr
.Lreprise_stub_body:
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16 * \n(%rsp)
  .endr
  mov %r11d, %edi
  call reprise_route_stub
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16 * \n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
)");
#endif
