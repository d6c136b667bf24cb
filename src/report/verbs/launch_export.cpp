#include "report/verbs/launch_export.hpp"

#include <fmt/format.h>

#include "analysis/buffer_sizes.hpp"
#include "base/log.hpp"
#include "base/quantity.hpp"
#include "describe/launch_details.hpp"
#include "image/fatbin.hpp"
#include "numeric/arithmetic.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

using numeric::ElementType;

// NumPy has no bf16 or fp8.
bool is_widened(ElementType type) {
  return type == ElementType::bf16 || type == ElementType::f8e4m3 || type == ElementType::f8e5m2;
}

// Version 1.0 of the format, which numpy.lib.format describes.
std::string npy_header(ElementType type, const capture::Extents& shape) {
  using namespace std::string_literals;
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kPrefix = 10;
  const char kind = is_complex(type)               ? 'c'
                    : is_floating(type)            ? 'f'
                    : is_signed_integer(type)      ? 'i'
                    : type == ElementType::boolean ? 'b'
                                                   : 'u';
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind,
                  is_widened(type) ? 4 : size_of(type), fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.resize(round_up(kPrefix + header.size() + 1, kAlignment) - kPrefix - 1, ' ');
  const auto length = static_cast<std::uint16_t>(header.size() + 1);
  return "\x93NUMPY\x01\x00"s + std::string{text_of(object_bytes(length))} + header + '\n';
}

Bytes widened(ElementType type, ByteView elements) {
  Bytes floats(elements.size() / size_of(type) * sizeof(float));
  for (std::size_t i = 0; i < floats.size() / sizeof(float); ++i)
    store(floats, i * sizeof(float), static_cast<float>(value_of(type, bits_at(type, &elements[i * size_of(type)]))));
  return floats;
}

// They name users and projects.
void drop_folders_of_frames(Json& json) {
  for (const char* key : {"object", "file"})
    if (json.contains(key)) json[key] = fs::path{json[key].get<std::string>()}.filename().string();
  if (json.is_structured())
    for (Json& inner : json) drop_folders_of_frames(inner);
}

class Exporter {
 public:
  Exporter(const analysis::LaunchBuffers& buffers, const fs::path& folder) : buffers_{buffers}, folder_{folder} {}

  File create(const std::string& name) { return File::create(folder_ / names_.emplace_back(name)); }

  Json write_buffer(const analysis::Buffer& buffer, const std::string& stem, std::uint64_t known_size,
                    std::uint64_t most_bytes) {
    const ElementType type = buffers_.type_of(buffer).type;
    const std::uint64_t room = buffers_.room_of(buffer);
    const std::uint64_t wanted = std::min(round_up(known_size, size_of(type)), room);
    const std::uint64_t size = round_down(std::min(most_bytes, wanted), size_of(type));
    Json files{{"elements", size / size_of(type)}, {"truncated", most_bytes < wanted}, {"may_go_on", wanted < room}};
    if (wanted < room)
      tell_user(fmt::format("{} stops after {}, since the capture does not show that more is its own; --whole goes on",
                            stem, counted(size / size_of(type), "element")));
    write_arrays(stem, type, {size / size_of(type)}, files, [&](std::uint64_t at, std::uint64_t count, bool is_after) {
      return buffers_.read(buffer.start() + at, count, is_after);
    });
    return files;
  }

  // In row-major order, whatever its strides.
  Json write_tensor(const capture::Tensor& tensor, const std::string& stem) {
    const numeric::ElementType type = tensor.dtype.value();
    const std::size_t width = size_of(type);
    Json files{{"elements", tensor.elements()}, {"shape", tensor.shape}, {"truncated", false}, {"may_go_on", false}};
    std::array<Bytes, 2> wholes;
    write_arrays(stem, type, tensor.shape, files, [&](std::uint64_t at, std::uint64_t count, bool is_after) {
      if (tensor.is_row_major()) return buffers_.read(tensor.address + at, count, is_after);
      Bytes& whole = wholes.at(is_after);
      if (whole.empty()) (whole = buffers_.read(tensor.address, tensor.span(), is_after)).resize(tensor.span());
      Bytes piece(count);
      for (std::uint64_t done = 0; done < count; done += width)
        std::memcpy(&piece[done], &whole[tensor.offset_of((at + done) / width)], width);
      return piece;
    });
    return files;
  }

  Json write_code() {
    const capture::Process& process = buffers_.cursor().process();
    const capture::Module* module = process.module(buffers_.cursor().launch());
    Json files = Json::array();
    if (module == nullptr) return files;
    const Bytes image = process.chunks().read_image(*module);
    for (const image::CodeKind kind : {image::CodeKind::cubin, image::CodeKind::ptx}) {
      const auto all = image::code_of_kind(image, process.context(buffers_.cursor().launch()).architecture, kind);
      if (all.empty()) continue;
      const std::string_view code = text_of(all[image::index_of_kernel(all, buffers_.symbol())].bytes);
      const bool is_ptx = kind == image::CodeKind::ptx;
      create(is_ptx ? "kernel.ptx" : "kernel.cubin").append(bytes_of(is_ptx ? code.substr(0, code.find('\0')) : code));
      files.push_back(names_.back());
    }
    return files;
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  // `read` gives some of the array's bytes, from an offset on.
  template <class Read>
  void write_arrays(const std::string& stem, ElementType type, const capture::Extents& shape, Json& files,
                    const Read& read) {
    constexpr std::uint64_t kPiece = 8 << 20;
    const std::uint64_t size = capture::Tensor{.shape = shape}.elements() * size_of(type);
    for (const bool is_after : {false, true}) {
      if (is_after && !buffers_.cursor().launch().after) continue;
      const char* moment = is_after ? "after" : "before";
      const File file = create(fmt::format("{}-{}.npy", stem, moment));
      files[moment] = names_.back();
      file.append(bytes_of(npy_header(type, shape)));
      for (std::uint64_t at = 0; at < size; at += kPiece) {
        Bytes piece = read(at, std::min(kPiece, size - at), is_after);
        piece.resize(std::min(kPiece, size - at));
        file.append(is_widened(type) ? widened(type, piece) : piece);
      }
    }
  }

  const analysis::LaunchBuffers& buffers_;
  const fs::path& folder_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<std::string> export_launch(const analysis::LaunchBuffers& buffers, const fs::path& folder,
                                       std::uint64_t most_bytes, bool whole) {
  const capture::Cursor& cursor = buffers.cursor();
  Exporter exporter{buffers, folder};
  KernelNames names;
  Json launch = launch_json(names, cursor.process(), cursor.launch());
  launch.update(launch_details_json(buffers));
  launch["code"] = exporter.write_code();
  const auto sizes = whole ? std::map<std::uint64_t, std::uint64_t>{} : analysis::known_sizes(buffers);
  std::map<std::uint64_t, Json> written;
  for (const capture::ArgumentPointer& pointer : buffers.pointers()) {
    if (!cursor.in_scope(*pointer.allocation) || (!whole && analysis::is_left_over(cursor, pointer.value))) continue;
    Json& argument = launch["arguments"][pointer.argument];
    const std::string stem =
        fmt::format("argument{}{}", pointer.argument,
                    argument["size"] == sizeof pointer.value ? "" : fmt::format("-at{}", pointer.offset));
    const analysis::Buffer buffer = buffers.buffer_of(pointer);
    const auto tensor = analysis::tensor_at(cursor, pointer.value).value_or(analysis::KnownTensor{}).layout;
    const bool has_shape = !whole && tensor.dtype == buffers.type_of(buffer).type && tensor.span() <= most_bytes &&
                           tensor.elements() <= most_bytes / size_of(buffers.type_of(buffer).type);
    if (has_shape && !written.contains(pointer.value)) written[pointer.value] = exporter.write_tensor(tensor, stem);
    if (!written.contains(pointer.value))
      written[pointer.value] =
          exporter.write_buffer(buffer, stem, whole ? buffers.room_of(buffer) : sizes.at(pointer.value), most_bytes);
    for (Json& described : argument["pointers"])
      if (described["at"] == pointer.offset) described["export"] = written[pointer.value];
  }
  drop_folders_of_frames(launch);
  exporter.create("launch.json").append(bytes_of(launch.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'));
  return exporter.names();
}

}  // namespace reprise::report
