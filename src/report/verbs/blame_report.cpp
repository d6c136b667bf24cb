#include "report/verbs/blame_report.hpp"

#include "base/quantity.hpp"
#include "describe/tensor_text.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::report {
namespace {

using analysis::Writer;

std::string copy_text(std::uint32_t process, const Writer& writer) {
  return fmt::format("{} of {}, before launch {}", writer.copy.name, format_size(writer.copied()),
                     to_string({process, writer.launch}));
}

std::string writer_text(std::uint32_t process, const Writer& writer, std::string_view object) {
  const std::string id = to_string({process, writer.launch});
  switch (writer.kind) {
    case Writer::Kind::launch:
      return fmt::format("launch {} wrote {}, in {}{}", id, object, short_name(writer.kernel->symbol),
                         writer.overlapped ? ", unless the work that ran beside it did" : "");
    case Writer::Kind::copy:
      return fmt::format("{}, wrote {}", copy_text(process, writer), object);
    case Writer::Kind::allocation:
      return fmt::format("nothing had changed {} since the capture first saw it", object);
    case Writer::Kind::unrecorded:
      return fmt::format("the host or work that was not recorded wrote {}, before launch {}", object, id);
    default:
      return fmt::format("'reprise show --history' can say who wrote {}", object);
  }
}

// The runs may number their launches differently, so a number that is not the same in both comes with its run.
std::string writers_text(std::uint32_t process, const diff::DifferingInput& input) {
  const std::string_view object = input.is_whole_chunk ? "to that chunk" : "that";
  const auto text_for = [&](const Writer& writer) {
    const bool takes_to = writer.kind != Writer::Kind::allocation;
    return writer_text(process, writer, takes_to || !input.is_whole_chunk ? object : "that chunk");
  };
  const Writer& writer = *input.writers[0];
  std::string first = text_for(writer);
  const std::string second = text_for(*input.writers[1]);
  if (first != second) return fmt::format("in the first run, {}; in the second, {}", first, second);
  if (!input.parts_runs) return first;
  return fmt::format("the runs part at a {}: {}", writer.copy.name.starts_with("cuMemset") ? "memset" : "host copy",
                     copy_text(process, writer));
}

}  // namespace

std::string blame_text(std::uint32_t process, const diff::Blame& blame) {
  constexpr std::array kUnseen{"too much of the memory around its inputs differed to tell",
                               "it may have read memory that was not recorded",
                               "the program uses the device heap, which is not recorded",
                               "some of the memory that it was given has no counterpart in the other run"};
  if (blame.role == diff::Role::cause)
    return fmt::format("a cause: the memory that it {} was equal in both runs",
                       blame.is_by_reads ? "read" : "was given");
  if (!blame.input) return fmt::format("a cause or an effect: {}", kUnseen.at(static_cast<std::size_t>(blame.unseen)));
  const diff::DifferingInput& input = *blame.input;
  const std::string buffer = input.tensor     ? tensor_text(*input.tensor)
                             : input.argument ? fmt::format("argument {}", *input.argument)
                                              : input.allocation;
  const std::string what =
      blame.is_by_old_contents
          ? fmt::format("{}: what it overwrote in {} differed before it ran{}",
                        blame.role == diff::Role::effect ? "an effect, if it works in place" : "a cause or an effect",
                        buffer, input.is_whole_chunk ? ", or else the rest of that chunk" : "")
      : blame.is_by_reads ? fmt::format("{}: what it read of {} differed before it ran",
                                        blame.role == diff::Role::effect ? "an effect" : "a cause or an effect", buffer)
      : blame.role == diff::Role::effect
          ? fmt::format("an effect: {} differed before it ran", buffer)
          : fmt::format("a cause or an effect: {} {} {} differed, which it may have read",
                        input.is_whole_chunk ? "the hash of a chunk" : "memory",
                        input.argument && !input.tensor ? "at or after" : "in", buffer);
  return fmt::format("{}; {}", what, writers_text(process, input));
}

Json differing_input_json(std::uint32_t process, const diff::DifferingInput& input) {
  Json object{
      {"argument", encode(input.argument)}, {"allocation", input.allocation}, {"launch", nullptr}, {"copy", nullptr}};
  object["tensor"] = input.tensor ? tensor_json(*input.tensor) : Json{};
  const Writer& writer = input.writer();
  if (writer.kind != Writer::Kind::launch && writer.kind != Writer::Kind::copy) return object;
  const std::string id = to_string({process, writer.launch});
  object["run"] = input.is_in_second_run ? "second" : "first";
  if (writer.kind == Writer::Kind::launch) {
    object["launch"] = id;
  } else {
    object["copy"] = {{"call", writer.copy.name}, {"size", writer.copied()}, {"before", id}};
  }
  return object;
}

}  // namespace reprise::report
