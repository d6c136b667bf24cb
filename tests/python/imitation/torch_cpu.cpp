// As much of PyTorch's operators and tensors as reprise reads, under the same symbols. That the real ones are laid out
// like these is for the tests that have PyTorch to show.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#pragma GCC visibility push(default)

namespace c10 {

struct Storage {
  std::array<void*, 2> header;
  std::uint64_t data;
};

struct TensorImpl {
  TensorImpl() = default;
  TensorImpl(TensorImpl&&) = delete;
  virtual ~TensorImpl();

  std::uint64_t references = 1;
  Storage* storage = &own_storage;
  std::array<void*, 5> others{};
  std::size_t axes = 0;
  std::array<std::int64_t, 5> sizes{};
  std::array<std::int64_t, 5> strides{};
  std::int64_t offset = 0;
  std::int64_t elements = 1;
  std::uint16_t dtype = 0;
  Storage own_storage{};
};
TensorImpl::~TensorImpl() = default;

struct IValue {
  TensorImpl* payload;
  std::uint32_t tag;

  bool isTensorList() const;
  bool isOptionalTensorList() const;
};
bool IValue::isTensorList() const { return tag != 1; }
bool IValue::isOptionalTensorList() const { return tag != 1; }

}  // namespace c10

namespace at {

struct RecordFunction {
  std::string own_name;
  std::int64_t sequence = -1;
  std::span<const c10::IValue> inputs{};
  std::unordered_map<std::string, int> keywords{};
  std::vector<c10::IValue> outputs{};
  std::uint64_t forward_thread = 0;
  std::vector<void (*)(const RecordFunction&, void*)> ends{};
  std::array<void*, 32> others{};

  const char* name() const;
  static std::uint64_t currentThreadId();
};
const char* RecordFunction::name() const { return own_name.c_str(); }
std::uint64_t RecordFunction::currentThreadId() { return 1; }

struct RecordFunctionCallback {
  std::unique_ptr<char> (*start)(const RecordFunction&);
  void (*end)(const RecordFunction&, void*);
  double probability;
  std::array<bool, 10> scopes;
  bool needs_inputs;
  bool needs_outputs;
};

namespace {
std::map<std::uint64_t, RecordFunctionCallback> callbacks;
}

std::uint64_t addGlobalCallback(RecordFunctionCallback callback) {
  static std::uint64_t handles = 0;
  return callbacks.emplace(++handles, callback).first->first;
}
void removeCallback(std::uint64_t handle) { callbacks.erase(handle); }

namespace sequence_number {
std::uint64_t peek() { return 0; }
}  // namespace sequence_number

}  // namespace at

namespace {

std::vector<c10::IValue> values_of(c10::TensorImpl* const* tensors) {
  std::vector<c10::IValue> values;
  for (; *tensors != nullptr; ++tensors) values.push_back({*tensors, 1});
  return values;
}

}  // namespace

extern "C" {

int aoti_torch_get_sizes(c10::TensorImpl** tensor, std::int64_t** sizes) { return *sizes = (*tensor)->sizes.data(), 0; }
int aoti_torch_get_dtype(c10::TensorImpl** tensor, std::int32_t* dtype) { return *dtype = (*tensor)->dtype, 0; }

// `numbers` are the type, the offset, the number of axes, the sizes and the strides.
c10::TensorImpl* make_tensor(std::uint64_t data, const std::int64_t* numbers) {
  auto* tensor = new c10::TensorImpl;
  tensor->storage->data = data;
  tensor->dtype = numbers[0];
  tensor->offset = numbers[1];
  tensor->axes = numbers[2];
  for (std::size_t axis = 0; axis < tensor->axes; ++axis) {
    tensor->elements *= tensor->sizes.at(axis) = numbers[3 + axis];
    tensor->strides.at(axis) = numbers[3 + tensor->axes + axis];
  }
  return tensor;
}

// Lists of tensors end in a null.
at::RecordFunction* begin_operator(const char* name, c10::TensorImpl* const* inputs) {
  auto* function = new at::RecordFunction{name};
  const std::vector<c10::IValue> values = values_of(inputs);
  for (const auto& [handle, callback] : std::map{at::callbacks}) {
    if (!callback.scopes[0]) continue;
    if (callback.needs_inputs) function->inputs = values;
    callback.start(*function);
    function->ends.push_back(callback.end);
  }
  function->inputs = {};
  return function;
}

void end_operator(at::RecordFunction* function, c10::TensorImpl* const* outputs) {
  function->outputs = values_of(outputs);
  for (const auto end : function->ends) end(*function, nullptr);
  delete function;
}
}

#pragma GCC visibility pop
