#include "record/sites/python_stack.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "record/sites/foreign.hpp"

namespace reprise::interpose {

// Offsets in CPython's structs, or -1 where it has no such member. tests/python/layout.c prints a version's row.
struct PythonStack::Layout {
  std::string_view version;
  int top;                                         // in PyThreadState: the frame, or a _PyCFrame
  int cframe;                                      // in that: the frame
  int code, previous, instruction, owner, locals;  // in a frame
  int bytecode, file, name;                        // in a code object
  int ascii, unicode;                              // where a compact string's characters begin
  int dict_version;
};

namespace {

// clang-format off
constexpr PythonStack::Layout kLayouts[] = {
    {"3.10.", 24, -1, 32, 24, 96, -1, 352, -1, 104, 112, 48, 72, 24},
    {"3.11.", 56, 8, 32, 48, 56, 69, 72, 184, 112, 120, 48, 72, 24},
    {"3.12.", 56, 0, 0, 8, 56, 70, 72, 192, 112, 120, 40, 56, 24},
    {"3.13.", 72, -1, 0, 8, 56, 70, 72, 200, 112, 120, 40, 56, 24},
    {"3.14.", 72, -1, 0, 8, 56, 74, 80, 208, 112, 120, 40, 56, -1},
};
// clang-format on

constexpr int kTypeOffset = 8;
constexpr int kLengthOffset = 16;
constexpr int kStringStateOffset = 32;
constexpr char kFirstOwnerWithoutCode = 3;  // FRAME_OWNED_BY_CSTACK, and from 3.14 FRAME_OWNED_BY_INTERPRETER
constexpr int kMostFramesToProve = 64;

// From 3.14, a frame's references carry flags in their low bits.
void* untagged(std::uintptr_t reference) { return reinterpret_cast<void*>(reference & ~std::uintptr_t{3}); }

bool has_type(const void* object, const void* type) { return try_member_at<const void*>(object, kTypeOffset) == type; }

bool has_part(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

}  // namespace

Authorship authorship_of(std::string_view file) {
  if (file == "__init__") return Authorship::framework;  // from 3.13, the interpreter's own frame around a constructor
  if (file.starts_with('<')) {
    const bool is_typed = file == "<stdin>" || has_part(file, "python-input-");
    return is_typed ? Authorship::user : file == "<string>" ? Authorship::package : Authorship::framework;
  }
  if (has_part(file, "-packages/torch/") || has_part(file, "/torchinductor")) return Authorship::framework;
  const bool is_installed_command = has_part(file, "/bin/") && !file.ends_with(".py");
  return has_part(file, "/site-packages/") || has_part(file, "/dist-packages/") || has_part(file, "/lib/python3.") ||
                 has_part(file, "/lib64/python3.") || is_installed_command
             ? Authorship::package
             : Authorship::user;
}

PythonStack::PythonStack(std::function<void(const std::string&)> turn_off) : turn_off_{std::move(turn_off)} {
  const char* (*get_version)() = nullptr;
  if (!find_symbol(RTLD_DEFAULT, "Py_GetVersion", get_version)) return;
  const std::string_view version = get_version();
  version_ = version.substr(0, version.find(' '));
  const auto* layout =
      std::ranges::find_if(kLayouts, [&](const Layout& one) { return version.starts_with(one.version); });
  const bool is_known =
      layout != std::end(kLayouts) && !has_part(version, "free-threading") &&
      find_symbol(RTLD_DEFAULT, "Py_IsInitialized", is_initialised_) &&
      find_symbol(RTLD_DEFAULT, "PyGILState_GetThisThreadState", thread_state_) &&
      find_symbol(RTLD_DEFAULT, "PyCode_Addr2Line", address_to_line_) &&
      find_symbol(RTLD_DEFAULT, "PyType_GetSlot", type_slot_) &&
      find_symbol(RTLD_DEFAULT, "PyTuple_GetItem", tuple_item_) &&
      find_symbol(RTLD_DEFAULT, "PyDict_Next", dict_next_) && find_symbol(RTLD_DEFAULT, "PyCode_Type", code_type_) &&
      find_symbol(RTLD_DEFAULT, "PyUnicode_Type", string_type_) &&
      find_symbol(RTLD_DEFAULT, "PyTuple_Type", tuple_type_) && find_symbol(RTLD_DEFAULT, "PyDict_Type", dict_type_);
  if (is_known) layout_ = layout;
  if (!is_known)
    turn_off_(fmt::format("launches have no Python lines: that needs CPython 3.10 to 3.14 with its GIL, and this is {}",
                          version_));
}

bool PythonStack::prove(std::atomic<Proof>& proof, const std::function<bool()>& holds) {
  if (Proof open = Proof::open; proof == open) {
    const Proof found = holds() ? Proof::holds : Proof::fails;
    if (proof.compare_exchange_strong(open, found) && found == Proof::fails)
      turn_off_(fmt::format("launches have no {}: reprise cannot read the frames of this Python {}",
                            &proof == &frames_ ? "Python lines" : "modules", version_));
  }
  return proof == Proof::holds;
}

bool PythonStack::frames_are_as_expected(const void* frame) const {
  for (int depth = 0; frame != nullptr && depth < kMostFramesToProve; ++depth) {
    const auto older = try_member_at<const void*>(frame, layout_->previous);
    const auto owner = layout_->owner < 0 ? '\0' : try_member_at<char>(frame, layout_->owner);
    if (!older || !owner) return false;
    const void* code = untagged(try_member_at<std::uintptr_t>(frame, layout_->code).value_or(0));
    const auto is_string = [&](int offset) {
      return has_type(try_member_at<const void*>(code, offset).value_or(nullptr), string_type_);
    };
    if (*owner < kFirstOwnerWithoutCode &&
        !(has_type(code, code_type_) && is_string(layout_->file) && is_string(layout_->name)))
      return false;
    frame = *older;
  }
  return true;
}

// Whether *args is that local variable, and **kwargs the next.
bool PythonStack::has_starred_arguments(const void* frame, int index) const {
  const auto local = [&](int at) {
    return untagged(try_member_at<std::uintptr_t>(frame, layout_->locals + 8 * at).value_or(0));
  };
  return has_type(local(index), tuple_type_) && has_type(local(index + 1), dict_type_);
}

const void* PythonStack::local_of(const void* frame, int index) const {
  return untagged(member_at<std::uintptr_t>(frame, layout_->locals + 8 * index));
}

const void* PythonStack::top() {
  // As the interpreter ends, it frees the frames of daemon threads under them.
  if (layout_ == nullptr || frames_ == Proof::fails || is_initialised_() == 0) return nullptr;
  const void* state = thread_state_();
  if (state == nullptr) return nullptr;
  const auto read = [&](const void* object, int offset) {
    return frames_ == Proof::holds ? std::optional{member_at<const void*>(object, offset)}
                                   : try_member_at<const void*>(object, offset);
  };
  auto frame = read(state, layout_->top);
  if (frame && layout_->cframe >= 0) frame = read(*frame, layout_->cframe);
  if (frame == nullptr) return nullptr;
  return prove(frames_, [&] { return frame && frames_are_as_expected(*frame); }) ? frame.value_or(nullptr) : nullptr;
}

const void* PythonStack::previous(const void* frame) const { return member_at<const void*>(frame, layout_->previous); }

// Null for the frames that mark where C called Python.
const void* PythonStack::code_of(const void* frame) const {
  if (layout_->owner >= 0 && member_at<char>(frame, layout_->owner) >= kFirstOwnerWithoutCode) return nullptr;
  const void* code = untagged(member_at<std::uintptr_t>(frame, layout_->code));
  return code != nullptr && member_at<const void*>(code, kTypeOffset) == code_type_ ? code : nullptr;
}

int PythonStack::line_of(const void* frame, const void* code) const {
  if (layout_->bytecode < 0) return address_to_line_(code, 2 * member_at<int>(frame, layout_->instruction));
  const char* start = static_cast<const char*>(code) + layout_->bytecode;
  return address_to_line_(code, static_cast<int>(member_at<const char*>(frame, layout_->instruction) - start));
}

// Nothing is cached by address, since a code object's memory may be reused for another.
std::string_view PythonStack::text_of(const void* string, std::string& storage) const {
  constexpr unsigned kCompact = 0x20;
  constexpr unsigned kAscii = 0x40;
  const auto state = member_at<unsigned>(string, kStringStateOffset);
  const auto length = member_at<std::size_t>(string, kLengthOffset);
  if ((state & kCompact) == 0) return "<unknown>";
  if ((state & kAscii) != 0) return {static_cast<const char*>(string) + layout_->ascii, length};
  const std::size_t width = (state >> 2) & 7;
  std::u32string wide(length, 0);
  for (std::size_t index = 0; index < length; ++index) {
    std::memcpy(&wide[index], static_cast<const char*>(string) + layout_->unicode + index * width, width);
    if (wide[index] >= 0xd800 && wide[index] < 0xe000) wide[index] = 0xfffd;  // it stands for a byte that is no UTF-8
  }
  return storage = fs::path{wide}.string();
}

// Every frame is asked after several times for each launch, and searching its path costs far more than comparing it.
Authorship PythonStack::known_authorship(const void* file) {
  std::string storage;
  const std::string_view path = text_of(file, storage);
  auto& [known, authorship] = files_.at(reinterpret_cast<std::uintptr_t>(file) % files_.size());
  if (known != path || path.empty()) std::tie(known, authorship) = std::pair{path, authorship_of(path)};
  return authorship;
}

std::optional<capture::PythonLine> PythonStack::user_line(const void* top) {
  const std::lock_guard lock{files_mutex_};
  std::string storage;
  const void* best = nullptr;
  auto best_authorship = Authorship::framework;
  for (const void* frame = top; frame != nullptr && best_authorship != Authorship::user; frame = previous(frame)) {
    const void* code = code_of(frame);
    if (code == nullptr) continue;
    const Authorship authorship = known_authorship(member_at<const void*>(code, layout_->file));
    if (authorship > best_authorship) std::tie(best, best_authorship) = std::tie(frame, authorship);
  }
  if (best == nullptr) return std::nullopt;
  const void* code = code_of(best);
  const auto text_at = [&](int offset) { return std::string{text_of(member_at<const void*>(code, offset), storage)}; };
  return capture::PythonLine{text_at(layout_->file), static_cast<std::uint32_t>(std::max(line_of(best, code), 0)),
                             text_at(layout_->name)};
}

ModuleCalls PythonStack::module_calls(const void* top) {
  std::string storage;
  ModuleCalls calls;
  for (const void* frame = top; frame != nullptr; frame = previous(frame)) {
    const void* code = code_of(frame);
    if (code == nullptr || text_of(member_at<const void*>(code, layout_->name), storage) != "_wrapped_call_impl" ||
        !text_of(member_at<const void*>(code, layout_->file), storage).ends_with("torch/nn/modules/module.py"))
      continue;
    if (!prove(arguments_, [&] { return has_starred_arguments(frame, 1); })) return {};
    void* self = untagged(member_at<std::uintptr_t>(frame, layout_->locals));
    const void* keywords = local_of(frame, 2);
    if (self == nullptr) continue;
    calls.modules.push_back(self);
    // Each call gets a new dict for its keywords, and each dict a version that none has had before.
    const bool has_tag = layout_->dict_version >= 0 && keywords != nullptr &&
                         member_at<const void*>(keywords, kTypeOffset) == dict_type_;
    calls.call_tag = has_tag ? member_at<std::uint64_t>(keywords, layout_->dict_version) : 0;
  }
  return calls;
}

bool PythonStack::is_tensor(const void* object) const {
  constexpr int kTypeNameOffset = 24;
  constexpr int kBaseSlot = 48;  // Py_tp_base
  for (const void* type = member_at<const void*>(object, kTypeOffset); type != nullptr;
       type = type_slot_(type, kBaseSlot))
    if (const std::string_view name = member_at<const char*>(type, kTypeNameOffset);
        name.starts_with("torch._C.") && name.ends_with("TensorBase"))
      return true;
  return false;
}

// They are the arguments of JITFunction.run(self, *args, grid, warmup, **kwargs), which no other thread can change.
std::vector<const void*> PythonStack::triton_tensors(const void* top) {
  constexpr int kMostFramesAbove = 4;
  constexpr int kMostNamedArguments = 8;
  std::string storage;
  const auto is_run = [&](const void* code) {
    return code != nullptr && text_of(member_at<const void*>(code, layout_->name), storage) == "run" &&
           text_of(member_at<const void*>(code, layout_->file), storage).ends_with("triton/runtime/jit.py");
  };
  const void* frame = top;
  for (int above = 0; frame != nullptr && !is_run(code_of(frame)); ++above)
    frame = above == kMostFramesAbove ? nullptr : previous(frame);
  if (frame == nullptr) return {};
  if (triton_arguments_ == 0) {
    int index = 1;
    while (index <= kMostNamedArguments && !has_starred_arguments(frame, index)) ++index;
    triton_arguments_ = index <= kMostNamedArguments ? index : -1;
  }
  if (triton_arguments_ < 0) return {};
  const auto local = [&](int index, const void* type) {
    const void* object = local_of(frame, index);
    return object != nullptr && member_at<const void*>(object, kTypeOffset) == type ? object : nullptr;
  };
  std::vector<const void*> objects;
  if (const void* tuple = local(triton_arguments_, tuple_type_))
    for (std::ptrdiff_t index = 0; index < member_at<std::ptrdiff_t>(tuple, kLengthOffset); ++index)
      objects.push_back(tuple_item_(tuple, index));
  const void* value = nullptr;
  std::ptrdiff_t position = 0;
  if (const void* keywords = local(triton_arguments_ + 1, dict_type_))
    while (dict_next_(keywords, &position, nullptr, &value) != 0) objects.push_back(value);
  std::erase_if(objects, [&](const void* object) { return !is_tensor(object); });
  return objects;
}

bool PythonStack::recomputes(const void* top, const void* base) const {
  std::string storage;
  for (const void* frame = top; frame != nullptr && frame != base; frame = previous(frame))
    if (const void* code = code_of(frame);
        code != nullptr &&
        text_of(member_at<const void*>(code, layout_->file), storage).ends_with("torch/utils/checkpoint.py"))
      return true;
  return false;
}

}  // namespace reprise::interpose
