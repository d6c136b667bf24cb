#include "golden/outputs.hpp"

#include <fmt/ranges.h>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "describe/differences.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::golden {
namespace {

using analysis::Buffer;
using analysis::LaunchBuffers;

struct Written {
  Buffer buffer;
  ByteSet bytes;  // from its start
};

bool is_left_out(const analysis::Policy& policy) { return policy.ignore || policy.nondeterministic; }

ByteSet changed_bytes(const LaunchBuffers& buffers) {
  ByteSet all;
  for (const auto& [key, pieces] : buffers.touched()) {
    ByteSet changed;
    for (const analysis::Piece& piece : pieces) {
      const Bytes earlier = buffers.before(piece.chunk);
      const Bytes now = buffers.after(piece.chunk);
      const std::uint64_t base = piece.buffer.start() + piece.offset - piece.start;
      for (std::size_t at = piece.start, end = piece.start + piece.size; at < end; ++at) {
        const std::size_t start = at;
        while (at < end && earlier[at] != now[at]) ++at;
        changed.add(base + start, at - start);
      }
    }
    all |= changed;
  }
  return all;
}

// Without those that the rules ignore.
std::vector<Written> written_buffers(const LaunchBuffers& buffers, const checking::Accesses* traced) {
  const capture::Cursor& cursor = buffers.cursor();
  ByteSet written = traced != nullptr ? traced->writes : ByteSet{};
  // A launch may write other places in each run. But what changed beside other work may be that work's.
  if (traced == nullptr || !cursor.launch().overlapped.value_or(false)) written |= changed_bytes(buffers);
  std::map<Buffer::Key, Written> extents;
  for (auto at = written.first_from(0); at;) {
    const capture::Allocation* allocation = cursor.memory().holding(*at);
    if (allocation == nullptr || !cursor.in_scope(*allocation))
      fail("it wrote to memory that was not recorded, since its arguments do not lead there");
    const auto chunk = static_cast<std::uint32_t>((*at - allocation->address) / kChunkSize);
    for (const analysis::Piece& piece : buffers.pieces_of({allocation->id, chunk}))
      extents.try_emplace(piece.buffer.key(), Written{piece.buffer, {}})
          .first->second.bytes.add(piece.buffer.start() + piece.offset, piece.size);
    at = written.first_from(allocation->address + capture::chunk_offset(chunk) +
                            capture::chunk_size(*allocation, chunk));
  }
  std::vector<Written> found;
  for (const auto& [key, extent] : extents)
    if (const ByteSet own = extent.bytes & written; !own.empty() && !is_left_out(buffers.policy_of(extent.buffer)))
      found.push_back({extent.buffer, own.moved_by(-extent.buffer.start())});
  return found;
}

struct Part {
  Route route;
  Target target;
  ByteSet bytes;  // from the buffer's start
};

bool leads_into(const LaunchBuffers& buffers, std::uint64_t pointer, const Buffer& buffer) {
  if (buffer.pointer != nullptr || pointer < buffer.start()) return pointer == buffer.start();
  const capture::Allocation* allocation = buffers.cursor().memory().holding(pointer);
  return allocation != nullptr && buffers.buffer_at(*allocation, pointer).key() == buffer.key();
}

// Each byte goes to the nearest pointer below it, so that a slice is the same wherever it lies in its tensor.
std::vector<Part> parts_by_route(const LaunchBuffers& buffers, const std::vector<Written>& all,
                                 const std::map<std::uint64_t, Route>& routes) {
  std::vector<Part> parts;
  for (auto [buffer, bytes] : all) {
    while (!bytes.empty()) {
      const auto above = routes.lower_bound(buffer.start() + (buffer.pointer != nullptr ? 1 : bytes.end()));
      const bool has_route = above != routes.begin() && leads_into(buffers, std::prev(above)->first, buffer);
      const std::uint64_t offset = has_route ? std::prev(above)->first - buffer.start() : 0;
      const ByteSet below = bytes & ByteSet::of_range(0, offset);
      parts.push_back(
          {has_route ? std::prev(above)->second : route_by_age(buffers, buffer), {buffer, offset}, bytes - below});
      bytes = below;
    }
  }
  return parts;
}

// Fewer where the buffer's memory ends.
Bytes values_at(const LaunchBuffers& buffers, const Buffer& buffer, const ByteSet& bytes) {
  constexpr std::uint64_t kWindow = 1 << 20;
  const std::uint64_t end = bytes.end();
  Bytes values;
  Bytes window;
  std::uint64_t window_start = 0;
  bool is_cut = false;
  bytes.each_range([&](std::uint64_t start, std::uint64_t size) {
    while (size != 0 && !is_cut) {
      if (start >= window_start + window.size())
        window = buffers.read(buffer.start() + (window_start = start), std::min(kWindow, end - start), true);
      const ByteView part = ByteView{window}.subspan(start - window_start);
      const std::uint64_t taken = std::min<std::uint64_t>(size, part.size());
      append(values, part.first(taken));
      start += taken, size -= taken, is_cut = taken == 0;
    }
  });
  return values;
}

// A guess goes by the values alone, since what changed depends on what the memory held before.
numeric::TypeGuess type_of_values(const LaunchBuffers& buffers, const Buffer& buffer, ByteView values) {
  constexpr std::size_t kSampled = 16 << 10;
  if (const numeric::TypeGuess& type = buffers.type_of(buffer); type.is_stated()) return type;
  const ByteView sample = values.first(std::min(kSampled, values.size()));
  return guess_type(buffers.hints_of(buffer), {copy_of(sample), sample.size(), 0});
}

ByteSet whole_elements(const ByteSet& bytes, std::uint64_t width) {
  ByteSet whole;
  bytes.each_range([&](std::uint64_t start, std::uint64_t size) {
    whole.add(round_down(start, width), round_up(start + size, width) - round_down(start, width));
  });
  return whole;
}

std::optional<analysis::KnownTensor> tensor_of(const LaunchBuffers& buffers, const Buffer& buffer) {
  auto tensor = analysis::tensor_at(buffers.scene(), buffer.start());
  return tensor && tensor->layout.dtype ? tensor : std::nullopt;
}

diff::Difference difference_at(const LaunchBuffers& buffers, const Buffer& buffer, std::uint64_t offset) {
  diff::Difference difference;
  difference.argument = buffer.argument();
  if (buffer.pointer != nullptr && buffers.is_member(*buffer.pointer)) difference.member = buffer.pointer->offset;
  difference.argument_offset = offset;
  difference.allocation = buffer.allocation->id;
  difference.kind = buffer.allocation->kind;
  difference.name = buffer.allocation->name;
  difference.place = analysis::place_at(buffers.scene(), buffer.start() + offset);
  return difference;
}

std::string label_of(const LaunchBuffers& buffers, const Buffer& buffer) {
  return describe::buffer_text(difference_at(buffers, buffer, 0));
}

std::string index_text(const LaunchBuffers& buffers, const Buffer& buffer, std::uint64_t offset) {
  const auto place = analysis::place_at(buffers.scene(), buffer.start() + offset);
  return place && place->index ? fmt::format("[{}]", fmt::join(*place->index, ", ")) : fmt::format("byte {}", offset);
}

// Where the byte with that number in the set lies.
std::uint64_t place_in(const ByteSet& bytes, std::uint64_t number) {
  std::optional<std::uint64_t> place;
  bytes.each_range([&](std::uint64_t start, std::uint64_t size) {
    if (!place && number < size) place = start + number;
    number -= size;
  });
  return place.value();
}

describe::Lines compare_values_of(const Output& output, const ByteSet& written, const LaunchBuffers& buffers,
                                  const Buffer& buffer) {
  const auto tensor = tensor_of(buffers, buffer);
  if (tensor && output.shape && *output.shape != tensor->layout.shape)
    return {
        fmt::format("{} had the shape [{}] in the golden", label_of(buffers, buffer), fmt::join(*output.shape, ", "))};
  if (output.shape && !tensor && buffer.block == nullptr)
    return {fmt::format("in the golden it wrote {} into a tensor, and no live tensor has that memory now",
                        route_text(output.route))};
  const bool fits = buffer.block == nullptr || buffer.start() + written.end() <= buffer.block->end();
  const Bytes values = fits ? values_at(buffers, buffer, written) : Bytes{};
  if (values.size() != output.values.size())
    return {fmt::format("{} ends before the last byte that the golden has", label_of(buffers, buffer))};
  numeric::TypeGuess type = type_of_values(buffers, buffer, output.values);
  if (type.type != output.dtype) {
    if (type.is_stated() && output.dtype != numeric::ElementType::bytes && output.shape && tensor &&
        type.certainty != numeric::Certainty::given)
      return {fmt::format("{} was of type {} in the golden", label_of(buffers, buffer), name_of(output.dtype))};
    if (whole_elements(written, size_of(type.type)) != written) type = {};
  }

  const auto tolerance = buffers.policy_of(buffer).tolerance;
  const auto compare = [&](std::size_t start, std::size_t size) {
    const ByteView expected = ByteView{output.values}.subspan(start, size);
    const ByteView actual = ByteView{values}.subspan(start, size);
    // With each as the other's earlier state, every element that differs counts.
    return numeric::compare_values(type, tolerance, {actual, expected, expected, actual});
  };
  numeric::ValueDifference all = compare(0, values.size());
  if (all.beyond_tolerance == 0 && all.undecided == 0) return {};

  // The element to show is the first that fails, and not the first that differs.
  const std::size_t width = size_of(type.type);
  std::size_t first = 0;
  for (std::size_t count = values.size() / width; count > 1;) {
    const numeric::ValueDifference half = compare(first * width, count / 2 * width);
    const bool has_it = (all.beyond_tolerance != 0 ? half.beyond_tolerance : half.undecided) != 0;
    first += has_it ? 0 : count / 2;
    count = has_it ? count / 2 : count - count / 2;
  }
  const std::uint64_t offset = place_in(written, first * width);
  const numeric::ValueDifference shown = compare(first * width, width);
  std::tie(all.element, all.expected, all.actual) = std::tuple{offset / width, shown.expected, shown.actual};
  diff::Difference difference = difference_at(buffers, buffer, offset);
  difference.count = all.bytes;
  difference.expected = copy_of(ByteView{output.values}.subspan(first * width, width));
  difference.actual = copy_of(ByteView{values}.subspan(first * width, width));
  difference.standing = all.beyond_tolerance != 0 ? diff::Standing::beyond : diff::Standing::undecided;
  difference.values = all;
  describe::Lines lines = describe::difference_lines({difference}, {"golden", "now"});
  if (all.beyond_tolerance == 0)
    lines.push_back(fmt::format(
        "    it is within the tolerance only if its type was guessed right; state that in the rules file: {}",
        fmt::join(diff::rules_to_state_types(buffers.symbol(), {difference}), ", ")));
  return lines;
}

// The one that an address in the allocator's unused memory lies behind.
const capture::Block* block_overrun_at(const LaunchBuffers& buffers, const Buffer& buffer, std::uint64_t address) {
  const auto& blocks = buffers.cursor().memory().blocks();
  const auto above = blocks.upper_bound(address);
  if (buffer.pointer != nullptr || buffer.block != nullptr || above == blocks.begin()) return nullptr;
  return std::prev(above)->second.end() > buffer.start() ? &std::prev(above)->second : nullptr;
}

// Of a byte that the golden does not have.
std::string stray_label(const LaunchBuffers& buffers, const Buffer& buffer, std::uint64_t address) {
  if (buffer.pointer != nullptr) return label_of(buffers, buffer);
  if (buffer.block != nullptr) {
    for (const capture::ArgumentPointer& pointer : buffers.pointers())
      if (buffer.block->holds(pointer.value))
        return fmt::format("{}, before the pointer in argument {}", label_of(buffers, buffer), pointer.argument);
  } else if (const capture::Block* below = block_overrun_at(buffers, buffer, address)) {
    return fmt::format("memory that no tensor has, {} past the end of {}", counted(address - below->end(), "byte"),
                       label_of(buffers, {buffer.allocation, nullptr, below}));
  }
  return label_of(buffers, buffer) + ", which no argument points to";
}

}  // namespace

GoldenLaunch golden_of(const LaunchBuffers& buffers, const checking::Accesses* traced, std::uint64_t& room) {
  GoldenLaunch launch{template_name(stable_symbol(buffers.symbol()))};
  const std::vector<Written> all = written_buffers(buffers, traced);
  const bool are_given = std::ranges::all_of(all, [](const Written& one) { return one.buffer.pointer != nullptr; });
  const auto routes = routes_of(buffers, traced != nullptr && !are_given ? traced->reads : ByteSet{});
  for (auto& [route, target, bytes] : parts_by_route(buffers, all, routes)) {
    const Buffer& buffer = target.buffer;
    if (const std::uint64_t first = buffer.start() + bytes.first();
        route.size && block_overrun_at(buffers, buffer, first))
      fail("{} writes {}; --reprise-check says where", printable(short_name(buffers.symbol())),
           stray_label(buffers, buffer, first));
    // Part of a number often stays as it was.
    if (traced == nullptr) bytes = whole_elements(bytes, size_of(buffers.type_of(buffer).type));
    if (bytes.size() > room)
      fail(
          "the test's kernels wrote more than {}, which is too much for a golden; use smaller tensors, or mark it "
          "reprise(skip=True)",
          format_size(kLargestGolden / 2));
    room -= bytes.size();
    Output output{route};
    output.values = values_at(buffers, buffer, bytes);
    output.written = bytes.moved_by(-target.offset).steps();
    if (const auto type = type_of_values(buffers, buffer, output.values).type;
        whole_elements(bytes, size_of(type)) == bytes)
      output.dtype = type;
    if (const auto tensor = tensor_of(buffers, buffer)) output.shape = tensor->layout.shape;
    launch.outputs.push_back(std::move(output));
  }
  std::ranges::sort(launch.outputs, {}, &Output::route);
  return launch;
}

describe::Lines compare_outputs(const GoldenLaunch& golden, const LaunchBuffers& buffers,
                                const checking::Accesses* traced) {
  // What changed beside other work may be that work's.
  const bool knows_writes = traced != nullptr || !buffers.scene().launch().overlapped.value_or(false);
  std::vector<Written> rest = knows_writes ? written_buffers(buffers, traced) : std::vector<Written>{};
  describe::Lines lines;
  for (const Output& output : golden.outputs) {
    if (is_left_out(buffers.policy_of(output.route.own_argument()))) continue;
    const std::optional<Target> found = follow(buffers, output.route);
    if (!found) {
      lines.push_back(fmt::format("in the golden it wrote {}, and there is no such {} now", route_text(output.route),
                                  output.route.argument || !output.route.through.empty() ? "pointer" : "memory"));
      continue;
    }
    const Buffer& buffer = found->buffer;
    const ByteSet written = ByteSet::of_steps(output.written).moved_by(found->offset);
    const describe::Lines differences = compare_values_of(output, written, buffers, buffer);
    describe::extend(lines, differences);
    ByteSet unstored = written;
    for (Written& one : rest) {
      if (one.buffer.key() != buffer.key()) continue;
      unstored -= whole_elements(one.bytes & written, size_of(output.dtype));
      one.bytes -= written;
    }
    if (traced == nullptr || !differences.empty()) continue;
    // An update in place may spare itself the store of what it has just read.
    unstored -= traced->reads.moved_by(-buffer.start());
    if (!unstored.empty())
      lines.push_back(fmt::format(
          "{}: it no longer writes {}, which only happened to be right already, the first at {}",
          label_of(buffers, buffer), counted(unstored.size(), "byte"), index_text(buffers, buffer, unstored.first())));
  }
  for (const auto& [buffer, bytes] : rest) {
    if (bytes.empty()) continue;
    const bool has_index = block_overrun_at(buffers, buffer, buffer.start() + bytes.first()) == nullptr;
    lines.push_back(fmt::format("{}: it {} {} that it did not write when the golden was made{}",
                                stray_label(buffers, buffer, buffer.start() + bytes.first()),
                                traced != nullptr ? "wrote" : "changed", counted(bytes.size(), "byte"),
                                has_index ? ", the first at " + index_text(buffers, buffer, bytes.first()) : ""));
  }
  return lines;
}

}  // namespace reprise::golden
