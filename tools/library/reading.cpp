// capture_abi.h: captures, launches and memory.

#include <iterator>
#include <sstream>

#include "analysis/buffers.hpp"
#include "capture/read/selection.hpp"
#include "library/boundary.hpp"

using namespace reprise;
using library::guarded;

struct RepriseScene {
  RepriseScene(const capture::Process& process, std::uint64_t number) : cursor{process, number} {
    bool has_launch = cursor.next();
    while (has_launch && cursor.launch().number < number) has_launch = cursor.next();
    if (!has_launch || cursor.launch().number != number)
      fail("launch {}:{} was not recorded", process.number(), number);
    const analysis::Buffers& all = buffers.emplace(cursor, rules);
    for (const capture::ArgumentPointer& pointer : all.pointers()) {
      const analysis::Buffer buffer = all.buffer_of(pointer);
      const numeric::TypeGuess& type = all.type_of(buffer);
      const bool is_known =
          cursor.launch().after && cursor.launch().skip_reason.empty() && cursor.in_scope(*pointer.allocation);
      const std::optional<bool> is_written = is_known ? all.is_written(buffer) : std::nullopt;
      analysis::KnownTensor& tensor =
          tensors.emplace_back(analysis::tensor_at(cursor, pointer.value).value_or(analysis::KnownTensor{}));
      const bool has_shape = tensor.layout.address == pointer.value && tensor.layout.dtype == type.type;
      const std::size_t axes = has_shape ? tensor.layout.shape.size() : 0;
      for (capture::Extents* extents : {&tensor.layout.shape, &tensor.layout.strides})
        extents->push_back(0);  // a scalar's are not null
      described.push_back({sizeof(RepriseBuffer), pointer.argument, pointer.offset, pointer.value, all.room_of(buffer),
                           name_of(type.type).data(), name_of(type.certainty).data(),
                           is_written ? static_cast<int>(*is_written) : -1, tensor.name.c_str(), axes,
                           has_shape ? tensor.layout.shape.data() : nullptr,
                           has_shape ? tensor.layout.strides.data() : nullptr});
    }
  }

  capture::Cursor cursor;
  analysis::Rules rules;
  std::optional<analysis::Buffers> buffers;
  std::deque<analysis::KnownTensor> tensors;
  std::vector<RepriseBuffer> described;
};

std::string& library::last_error() {
  thread_local std::string text;
  return text;
}

std::vector<std::string> library::words_of(const char* text) {
  std::istringstream stream{text_or_empty(text)};
  return {std::istream_iterator<std::string>{stream}, {}};
}

const char* reprise_version() { return REPRISE_VERSION; }
const char* reprise_error() { return library::last_error().c_str(); }

RepriseCapture* reprise_open(const char* path) {
  return guarded<RepriseCapture*>(nullptr, [&] {
    if (library::text_or_empty(path).empty()) fail("no capture was named");
    // Files are opened as they are needed, and the program may change its folder meanwhile.
    auto opened = std::make_unique<RepriseCapture>(RepriseCapture{capture::Capture{fs::absolute(path)}});
    if (const auto damage = opened->capture.damage()) throw capture::Damage{*damage};
    return opened.release();
  });
}

void reprise_close(RepriseCapture* capture) { delete capture; }
int reprise_is_complete(const RepriseCapture* capture) { return capture->capture.complete(); }

int reprise_each_launch(const RepriseCapture* capture, const char* launches, const char* kernel,
                        int (*visit)(void* user, const RepriseLaunch* launch), void* user) {
  return guarded(-1, [&] {
    std::vector<std::string> ranges = library::words_of(launches);
    capture::resolve_failed(capture->capture, ranges);
    const capture::Selection selection{ranges, {library::text_or_empty(kernel)}};
    selection.check_against(capture->capture);
    bool goes_on = true;
    for (const capture::Process& process : capture->capture.processes()) {
      std::map<std::uint32_t, std::string> names;
      selection.each_launch(process, [&](const capture::Launch& launch) {
        if (!goes_on) return;
        const std::string& symbol = process.kernel(launch).symbol;
        if (!names.contains(launch.kernel)) names[launch.kernel] = demangle(symbol);
        const capture::Site* site = process.labels().site(launch.site);
        const capture::PythonLine* line = site != nullptr && site->python ? &*site->python : nullptr;
        const RepriseLaunch described{sizeof described,
                                      process.number(),
                                      launch.number,
                                      symbol.c_str(),
                                      names[launch.kernel].c_str(),
                                      {launch.grid[0], launch.grid[1], launch.grid[2]},
                                      {launch.block[0], launch.block[1], launch.block[2]},
                                      launch.shared,
                                      launch.stream,
                                      launch.after && launch.skip_reason.empty(),
                                      line != nullptr ? line->file.c_str() : nullptr,
                                      line != nullptr ? line->line : 0,
                                      line != nullptr ? line->function.c_str() : nullptr,
                                      site != nullptr && !site->operation.empty() ? site->operation.c_str() : nullptr,
                                      site != nullptr && site->module ? site->module->c_str() : nullptr};
        goes_on = visit(user, &described) == 0;
      });
    }
    return 0;
  });
}

RepriseScene* reprise_open_scene(const RepriseCapture* capture, uint32_t process, uint64_t number) {
  return guarded<RepriseScene*>(nullptr, [&] {
    const capture::Process* found = capture->capture.find(process);
    if (found == nullptr) fail("the capture has no process {}", process);
    return new RepriseScene{*found, number};
  });
}

void reprise_close_scene(RepriseScene* scene) { delete scene; }

const char* reprise_range(const RepriseScene* scene, size_t index) {
  const std::vector<std::string>& ranges = scene->cursor.launch().ranges;
  return index < ranges.size() ? ranges[index].c_str() : nullptr;
}

const char* reprise_argument_type(const RepriseScene* scene, size_t index) {
  return index < scene->cursor.kernel().parameters.size() ? scene->buffers->type_name(index).c_str() : nullptr;
}

const void* reprise_argument(const RepriseScene* scene, size_t index, size_t* size) {
  const std::vector<capture::Parameter>& parameters = scene->cursor.kernel().parameters;
  if (index >= parameters.size()) return nullptr;
  const ByteView bytes = capture::argument_bytes(scene->cursor.launch(), parameters[index]);
  *size = bytes.size();
  return bytes.empty() ? static_cast<const void*>("") : bytes.data();
}

const RepriseBuffer* reprise_buffer(const RepriseScene* scene, size_t index) {
  return index < scene->described.size() ? &scene->described[index] : nullptr;
}

int reprise_read(const RepriseScene* scene, uint64_t address, size_t size, int after_launch, void* into) {
  return guarded(-1, [&] {
    constexpr std::uint64_t kPiece = 8 << 20;
    const capture::Cursor& cursor = scene->cursor;
    const capture::Launch& launch = cursor.launch();
    if (!scene->buffers->has_bytes() || !launch.skip_reason.empty())
      fail("launch {} has no stored bytes: {}", launch.number,
           launch.skip_reason.empty() ? "record it with --state full" : launch.skip_reason);
    if (after_launch != 0 && !launch.after) fail("launch {} faulted or never finished", launch.number);
    for (std::uint64_t done = 0; done < size;) {
      const capture::Allocation* allocation = cursor.memory().holding(address + done);
      if (allocation == nullptr || !cursor.in_scope(*allocation))
        fail("the snapshots of launch {} have no memory at {:#x}{}", launch.number, address + done,
             done != 0 ? fmt::format("; ask for at most {} bytes", done) : "");
      const std::uint64_t part =
          std::min({kPiece, size - done, allocation->address + allocation->size - (address + done)});
      const Bytes bytes = scene->buffers->read(address + done, part, after_launch != 0);
      std::ranges::copy(slice(bytes, 0, part), static_cast<std::byte*>(into) + done);
      done += part;
    }
    return 0;
  });
}
