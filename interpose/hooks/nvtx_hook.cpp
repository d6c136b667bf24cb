// NVTX is compiled into each of its users, which load the tool that a variable names and let it fill in their tables.

#include <dlfcn.h>

#include <cstdlib>
#include <cwchar>
#include <filesystem>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "hooks/hook_table.hpp"
#include "record/annotations/open_ranges.hpp"

namespace reprise::interpose {
namespace {

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

std::string text_of(const wchar_t* text) {
  return text == nullptr ? "" : std::filesystem::path{std::u32string{text, text + std::wcslen(text)}}.string();
}

std::string text_of(const nvtxEventAttributes_t* event) {
  const int type = event == nullptr ? NVTX_MESSAGE_UNKNOWN : event->messageType;
  if (type == NVTX_MESSAGE_TYPE_UNICODE) return text_of(event->message.unicode);
  const bool is_narrow = type == NVTX_MESSAGE_TYPE_ASCII || type == NVTX_MESSAGE_TYPE_REGISTERED;
  return std::string{text_of(is_narrow ? event->message.ascii : nullptr)};
}

// A wide string may be no Unicode, and the program must not see that thrown.
template <class Name>
std::string name_from(Name name) try {
  return std::string{text_of(name)};
} catch (const std::filesystem::filesystem_error&) {
  return "?";
}

// XLA's is a struct, with the handles of its texts among its members.
std::span<const char* const> payload_of(const nvtxEventAttributes_t* event) {
  constexpr std::uint32_t kExtendedPayload = 0xDFBD0009;
  constexpr std::size_t kMostWords = 32;
  struct PayloadData {
    std::uint64_t schema;
    std::size_t size;
    const char* const* words;
  };
  if (event == nullptr || static_cast<std::uint32_t>(event->payloadType) != kExtendedPayload ||
      event->messageType != NVTX_MESSAGE_TYPE_REGISTERED || event->payload.ullValue == 0)
    return {};
  const std::string_view title = text_of(event->message.ascii);
  if (!title.starts_with("Thunk:#") && !title.starts_with("XlaModule:#")) return {};
  const auto& data = *reinterpret_cast<const PayloadData*>(event->payload.ullValue);
  return {data.words, std::min(kMostWords, data.size / sizeof(void*))};
}
std::span<const char* const> payload_of(const void* /*text*/) { return {}; }

// These answer as they do without a tool.
template <class Name>
int push_in(nvtxDomainHandle_t domain, Name name) {
  OpenRanges::push(domain, name_from(name), payload_of(name));
  return NVTX_NO_PUSH_POP_TRACKING;
}

int pop_in(nvtxDomainHandle_t domain) {
  OpenRanges::pop(domain);
  return NVTX_NO_PUSH_POP_TRACKING;
}

template <class Name>
int push(Name name) {
  return push_in(nullptr, name);
}
int pop() { return pop_in(nullptr); }

template <class Name>
nvtxRangeId_t start(Name name) {
  return OpenRanges::start(name_from(name));
}
nvtxRangeId_t start_in(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* event) { return start(event); }
void end_in(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) { OpenRanges::end(id); }

// The handle of a domain or a registered string is a copy of its text.
template <class Name>
const char* create_domain(Name name) {
  return OpenRanges::keep(name_from(name));
}
template <class Name>
const char* register_string(nvtxDomainHandle_t /*domain*/, Name name) {
  return create_domain(name);
}

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &entries_, &size_) == 0) size_ = 0;
  }

  template <class Function>
  void set(unsigned id, Function* function) const {
    if (id < size_ && entries_[id] != nullptr) *entries_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable entries_ = nullptr;
  unsigned size_ = 0;
};

// Another tool that the user has named there stays. The call goes to glibc's own setenv, since bash has another.
[[gnu::constructor]] void offer_to_nvtx() {
  Dl_info self{};
  const auto set_variable = reinterpret_cast<decltype(&setenv)>(real_dlsym()(RTLD_NEXT, "setenv"));
  if (set_variable != nullptr && dladdr(reinterpret_cast<void*>(&offer_to_nvtx), &self) != 0)
    set_variable(OpenRanges::kToolVariable, self.dli_fname, 0);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  using Event = const nvtxEventAttributes_t*;
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  const Table core{*callbacks, NVTX_CB_MODULE_CORE};
  core.set(NVTX_CBID_CORE_RangePushA, &push<const char*>);
  core.set(NVTX_CBID_CORE_RangePushW, &push<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangePushEx, &push<Event>);
  core.set(NVTX_CBID_CORE_RangePop, &pop);
  core.set(NVTX_CBID_CORE_RangeStartA, &start<const char*>);
  core.set(NVTX_CBID_CORE_RangeStartW, &start<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangeStartEx, &start<Event>);
  core.set(NVTX_CBID_CORE_RangeEnd, &OpenRanges::end);
  const Table domains{*callbacks, NVTX_CB_MODULE_CORE2};
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, &push_in<Event>);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, &pop_in);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, &start_in);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, &end_in);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, &create_domain<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, &create_domain<const wchar_t*>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, &register_string<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, &register_string<const wchar_t*>);
  return 1;
}

// A range may end with a payload, as NCCL's do, and would otherwise stay open.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || module->segmentsCount == 0) return 0;
  const auto set = [&](std::size_t id, auto* function) {
    if (id < module->segments->slotCount)
      module->segments->functionSlots[id] = reinterpret_cast<std::intptr_t>(function);
  };
  set(
      NVTX3EXT_CBID_nvtxRangePushPayload, +[](nvtxDomainHandle_t domain) { return push_in(domain, "unnamed"); });
  set(NVTX3EXT_CBID_nvtxRangePopPayload, &pop_in);
  set(NVTX3EXT_CBID_nvtxRangeEndPayload, &end_in);
  return 1;
}

}  // namespace reprise::interpose
