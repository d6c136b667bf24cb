#include "record/tensors/torch_tensors.hpp"

#include <algorithm>

#include "record/sites/foreign.hpp"

namespace reprise::interpose::torch_tensors {
namespace {

// The functions take the address of an at::Tensor, which is a pointer to a c10::TensorImpl.
constinit struct {
  int (*sizes_of)(const void* const* tensor, const std::uint64_t** sizes);
  int (*dtype_of)(const void* const* tensor, std::int32_t* dtype);
  bool (*is_tensor_list)(const Value*);
  bool (*is_optional_tensor_list)(const Value*);
  const char* virtual_table;  // of a plain TensorImpl; sparse and nested tensors have others
} aten{};

constexpr std::uint32_t kTensorTag = 1;
constexpr std::uint32_t kLeastListTag = 13;
constexpr int kFirstMember =
    16;  // after the virtual table and the counts: a tensor's storage, its data, a list's items
constexpr int kFirstVirtual = 16;
// From a tensor's number of axes, which is followed by its sizes and strides, or a pointer to them.
constexpr std::size_t kInlineAxes = 5;
constexpr int kStorageOffset = 88;
constexpr int kElements = 96;
constexpr int kScalarType = 104;

constexpr int kNotFound = -3;
constexpr int kUnreadable = -2;
constexpr int kUnproved = -1;
constinit std::atomic<int> axes_offset = kNotFound;

std::optional<numeric::ElementType> element_type_of(std::uint16_t scalar_type) {
  using enum numeric::ElementType;
  // clang-format off
  constexpr std::array kTypes{u8, i8, i16, i32, i64, f16, f32, f64, bytes, c64, c128, boolean, bytes, bytes, bytes, bf16,
                              bytes, bytes, bytes, bytes, bytes, bytes, bytes, f8e5m2, f8e4m3, bytes, bytes, u16, u32, u64};
  // clang-format on
  if (scalar_type >= kTypes.size() || kTypes.at(scalar_type) == bytes) return std::nullopt;
  return kTypes.at(scalar_type);
}

// The members before the sizes have changed between versions, so one tensor is asked where its sizes are.
void prove_layout(const void* tensor) {
  constexpr std::uint64_t kFarthest = 256;
  const auto storage = try_member_at<const void*>(tensor, kFirstMember);
  if (storage == nullptr) return;
  const auto data = storage ? try_member_at<const void*>(*storage, kFirstMember) : std::nullopt;
  if (!data) return void(axes_offset = kUnreadable);
  const std::uint64_t* sizes = nullptr;
  std::int32_t dtype = -1;
  // One without data may be a fake tensor, whose sizes are symbols.
  if (*data == nullptr || aten.sizes_of(&tensor, &sizes) != 0 || aten.dtype_of(&tensor, &dtype) != 0) return;
  const std::uint64_t distance = reinterpret_cast<std::uintptr_t>(sizes) - reinterpret_cast<std::uintptr_t>(tensor);
  if (distance > kFarthest) return;  // it has too many axes to hold them itself
  const int offset = static_cast<int>(distance) - 8;
  const std::uint64_t axes = try_member_at<std::uint64_t>(tensor, offset).value_or(UINT64_MAX);
  std::uint64_t elements = 1;
  for (std::size_t axis = 0; axis < axes && axis < kInlineAxes; ++axis) elements *= sizes[axis];
  const bool holds = axes <= kInlineAxes && try_member_at<std::uint64_t>(tensor, offset + kElements) == elements &&
                     try_member_at<std::uint16_t>(tensor, offset + kScalarType) == dtype;
  axes_offset = holds ? offset : kUnreadable;
}

void add_view(const void* tensor, bool is_in_list, std::vector<View>& views) {
  if (tensor == nullptr || member_at<const void*>(tensor, 0) != aten.virtual_table + kFirstVirtual) return;
  if (axes_offset == kUnproved) prove_layout(tensor);
  const int offset = axes_offset;
  const void* storage = offset < 0 ? nullptr : member_at<const void*>(tensor, kFirstMember);
  if (storage == nullptr) return;
  const auto data = member_at<std::uint64_t>(storage, kFirstMember);
  const auto axes = member_at<std::size_t>(tensor, offset);
  const auto dtype = element_type_of(member_at<std::uint16_t>(tensor, offset + kScalarType));
  if (data == 0 || !dtype || axes > View::kMostAxes || member_at<std::uint64_t>(tensor, offset + kElements) == 0)
    return;
  const void* sizes =
      axes <= kInlineAxes ? static_cast<const char*>(tensor) + offset + 8 : member_at<const void*>(tensor, offset + 8);
  const std::uint64_t width = size_of(*dtype);
  const std::uint64_t address = data + member_at<std::uint64_t>(tensor, offset + kStorageOffset) * width;
  View& view =
      views.emplace_back(View{data, address, width, *dtype, static_cast<std::uint8_t>(axes), is_in_list, {}, {}});
  std::memcpy(view.shape.data(), sizes, 8 * axes);
  std::memcpy(view.strides.data(), static_cast<const char*>(sizes) + 8 * std::max(axes, kInlineAxes), 8 * axes);
  for (std::size_t axis = 0; axis < axes; ++axis) view.span += (view.shape[axis] - 1) * view.strides[axis] * width;
}

Values items_of(const Value& list) {
  static constinit std::atomic<bool> is_proved = false;
  using Ends = std::array<const Value*, 2>;
  if (!is_proved) {
    const auto ends = try_member_at<Ends>(list.payload, kFirstMember);
    if (ends && ends->at(0) == ends->at(1)) return {};
    const auto first = ends && ends->at(0) < ends->at(1) ? try_member_at<Value>(ends->at(0), 0) : std::nullopt;
    is_proved = first && first->tag <= kTensorTag && try_member_at<Value>(ends->at(1) - 1, 0);
    if (!is_proved) return axes_offset = kUnreadable, Values{};
  }
  const auto [first, last] = member_at<Ends>(list.payload, kFirstMember);
  return {first, last};
}

}  // namespace

void find_functions(void* library) {
  const bool has_all = find_symbol(library, "aoti_torch_get_sizes", aten.sizes_of) &&
                       find_symbol(library, "aoti_torch_get_dtype", aten.dtype_of) &&
                       find_symbol(library, "_ZNK3c106IValue12isTensorListEv", aten.is_tensor_list) &&
                       find_symbol(library, "_ZNK3c106IValue20isOptionalTensorListEv", aten.is_optional_tensor_list) &&
                       find_symbol(library, "_ZTVN3c1010TensorImplE", aten.virtual_table);
  axes_offset = has_all ? kUnproved : kUnreadable;
}

bool are_unreadable() { return axes_offset == kUnreadable; }

void add_views(Values values, std::vector<View>& views) {
  if (axes_offset < kUnproved) return;
  for (const Value& value : values) {
    if (value.tag == kTensorTag) add_view(value.payload, false, views);
    if (value.tag < kLeastListTag || !(aten.is_tensor_list(&value) || aten.is_optional_tensor_list(&value))) continue;
    for (const Value& item : items_of(value))
      if (item.tag == kTensorTag) add_view(item.payload, true, views);
  }
}

// It holds its tensor right after Python's header, or in older versions after a flag.
void add_view_of_object(const void* object, std::vector<View>& views) {
  if (axes_offset < kUnproved) return;
  for (const int offset : {16, 24})
    if (const void* tensor = try_member_at<const void*>(object, offset).value_or(nullptr);
        try_member_at<const void*>(tensor, 0) == aten.virtual_table + kFirstVirtual)
      return add_view(tensor, false, views);
}

}  // namespace reprise::interpose::torch_tensors
