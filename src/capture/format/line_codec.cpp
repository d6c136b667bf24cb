#include "capture/format/line_codec.hpp"

#include "base/json.hpp"
#include "capture/format/layout.hpp"
#include "capture/format/line_reader.hpp"

namespace reprise::capture {
namespace {

// A line ends in a member that covers all the text before it.
std::string check_member(std::string_view covered) {
  const std::uint64_t check = checksum(bytes_of(covered));
  return fmt::format(R"(,"check":"{}"}})", to_hex(object_bytes(check)));
}
constexpr std::size_t kCheckMemberSize = 28;

template <class T>
void write_value(std::string& text, const T& value);

template <class T>
void write_members(std::string& text, const T& object) {
  json_detail::each_field(object, [&](std::string_view key, const auto& member) {
    if (json_detail::is_absent(member)) return;
    text.append(text.ends_with('{') ? "\"" : ",\"").append(key).append("\":");
    write_value(text, member);
  });
}

// The text of encode(value), without the tree. That takes 14 to 90 us for a launch, which a program's waits would feel.
template <class T>
void write_value(std::string& text, const T& value) {
  using namespace json_detail;
  if constexpr (Described<T>) {
    text += '{';
    write_members(text, value);
    text += '}';
  } else if constexpr (Optional<T>) {
    write_value(text, value.value());
  } else if constexpr (std::same_as<T, Bytes>) {
    text.append(1, '"').append(to_hex(value)) += '"';
  } else if constexpr (std::is_integral_v<T> && !std::same_as<T, bool>) {
    text += std::to_string(value);
  } else if constexpr (Emptiable<T> && !Mapping<T> && !std::same_as<T, std::string>) {
    text += '[';
    for (const auto& element : value) write_value(text.append(text.ends_with('[') ? "" : ","), element);
    text += ']';
  } else {
    text += json_text(encode(value));
  }
}

template <class T>
std::string checked_line(const T& object, std::string text = "{") {
  write_members(text, object);
  text += check_member(text);
  text += '\n';
  return text;
}

void verify_line(std::string_view line) {
  const std::size_t covered = line.size() - std::min(line.size(), kCheckMemberSize);
  if (line.substr(covered) != check_member(line.substr(0, covered))) fail("its checksum is wrong");
}

Json parse(std::string_view line) {
  return Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepestLine) fail("it is nested deeper than {}", kDeepestLine);
    return true;
  });
}

void validate(const Allocation& allocation) {
  if (allocation.size == 0 || allocation.size > kLargestAllocation || allocation.address > kAddressLimit)
    fail("allocation {} has an impossible address or size", allocation.id);
}

void validate(const Tensor& tensor) {
  if (!tensor.is_possible()) fail("a tensor has an impossible shape");
}

void validate(const TensorName& name) { validate(name.tensor); }

void validate(const Call& call) {
  if (call.source_tensor) validate(*call.source_tensor);
}

void validate(const Block& block) {
  if (block.size == 0 || block.size > kLargestAllocation || block.address > kAddressLimit)
    fail("block {} has an impossible address or size", block.id);
  if (block.tensor) validate(*block.tensor);
}

void validate(const Keyframe& keyframe) {
  for (const Block& block : keyframe.blocks) validate(block);
  for (const Allocation& allocation : keyframe.allocations) validate(allocation);
}

void validate(const Module& module) {
  if (module.size > kLargestImage || module.chunks.size() != round_up(module.size, kChunkSize) / kChunkSize)
    fail("module {} has an impossible size", module.id);
}

void validate(const Kernel& kernel) {
  for (const Parameter& parameter : kernel.parameters)
    if (std::uint64_t{parameter.offset} + parameter.size > kLargestArguments)
      fail("kernel {} has an impossible parameter", kernel.id);
}

void validate(const Launch& launch) {
  if (launch.arguments.size() > kLargestArguments || (launch.after && !launch.before))
    fail("launch {} is impossible", launch.number);
  for (const Tensor& tensor : launch.tensors) validate(tensor);
  for (const Block& block : launch.blocks) validate(block);
  for (const StoredNode& node : launch.nodes) {
    const auto is_whole = [](const Call& copy) { return copy.address && copy.size && (copy.value || copy.source); };
    if (node.arguments.size() > kLargestArguments || !std::ranges::all_of(node.copies, is_whole))
      fail("node {} of launch {} is impossible", node.number, launch.number);
  }
}

void validate(const Readback& read) {
  if (std::max(read.width, read.height) > kLargestReadback || read.size() == 0 || read.size() > kLargestReadback ||
      (!read.bytes.empty() && read.bytes.size() != read.size()) ||
      ((read.output || !read.chunks.empty()) && read.chunks.size() != round_up(read.size(), kChunkSize) / kChunkSize))
    fail("a readback has an impossible size");
}

void validate(const auto& /*record*/) {}

template <std::size_t Alternative = 0>
std::optional<Record> decode_as(std::string_view type, std::string_view line) {
  if constexpr (Alternative == std::variant_size_v<Record>) {
    return std::nullopt;
  } else {
    using Type = std::variant_alternative_t<Alternative, Record>;
    if (type != Type::kType) return decode_as<Alternative + 1>(type, line);
    std::optional<Record> record{std::in_place, std::in_place_type<Type>};
    LineReader reader{line};
    reader.read(std::get<Type>(*record));
    reader.expect_end();
    validate(std::get<Type>(*record));
    return record;
  }
}

// A line with its newline. `inspect` sees it before its checksum is judged.
template <class T, class Inspect>
T decode_document(std::string_view line, const fs::path& file, const Inspect& inspect) {
  try {
    if (!line.ends_with('\n')) fail<Damage>("it is cut short");
    line.remove_suffix(1);
    const Json json = parse(line);
    if (const std::optional<std::string> refusal = inspect(json)) throw std::invalid_argument{*refusal};
    verify_line(line);
    return decoded<T>(json);
  } catch (const std::invalid_argument& refusal) {
    fail("{} {}", file.string(), refusal.what());
  } catch (const std::exception& error) {
    fail<Damage>("{} is damaged ({}); copy or record the capture again", file.string(), error.what());
  }
}

template <class T, class Inspect>
T read_document(const fs::path& file, const Inspect& inspect) {
  return decode_document<T>(text_of(read_file(file, kLongestLine)), file, inspect);
}

std::optional<std::string> accept_any(const Json& /*json*/) { return std::nullopt; }

}  // namespace

std::string encode_line(const Record& record) {
  return std::visit([](const auto& body) { return checked_line(body, fmt::format(R"({{"type":"{}")", body.kType)); },
                    record);
}

std::string encode_line(const Manifest& manifest) { return checked_line(manifest); }
std::string encode_line(const ProcessInfo& info) { return checked_line(info); }
std::string encode_line(const Seal& seal) { return checked_line(seal); }
std::string encode_line(const ProcessListEntry& entry) { return checked_line(entry); }

ProcessListEntry decode_process_list_entry(std::string_view line, const fs::path& file) {
  return decode_document<ProcessListEntry>(line, file, accept_any);
}

std::optional<Record> decode_record(std::string_view line) {
  verify_line(line);
  std::optional<std::string> type;
  LineReader reader{line};
  reader.each_member([&](std::string_view key) { return key == "type" ? reader.read(type) : reader.skip(), !type; });
  if (!type) fail("it has no type");
  return decode_as(*type, line);
}

Manifest read_manifest(const fs::path& file) {
  // The version comes first, since a later format may checksum its lines in another way.
  auto manifest = read_document<Manifest>(file, [](const Json& json) -> std::optional<std::string> {
    const auto format = decoded<std::uint32_t>(json.at("format"));
    if (format <= kFormatVersion) return std::nullopt;
    return fmt::format("is of format {}, and this reprise reads formats up to {}; upgrade reprise", format,
                       kFormatVersion);
  });
  if (manifest.format == 0 || manifest.hash != kHashName || manifest.chunk_size != kChunkSize)
    fail<Damage>("{} names a format, hash or chunk size that reprise never wrote", file.string());
  return manifest;
}

ProcessInfo read_process_info(const fs::path& file) { return read_document<ProcessInfo>(file, accept_any); }

Seal read_seal(const fs::path& file) {
  auto seal = read_document<Seal>(file, accept_any);
  for (const AddressRange& range : seal.index.footprint)
    if (range.start >= range.end || range.end > 2 * kAddressLimit)
      fail<Damage>("{} is damaged (an address range is impossible); record the capture again", file.string());
  return seal;
}

}  // namespace reprise::capture
