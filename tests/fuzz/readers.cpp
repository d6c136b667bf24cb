#include "fuzz/readers.hpp"

#include <fstream>

#include "base/draft_folder.hpp"
#include "capture/format/launch_table.hpp"
#include "capture/read/selection.hpp"
#include "describe/launch_brief.hpp"
#include "describe/launch_details.hpp"
#include "golden/golden.hpp"
#include "image/cubin.hpp"
#include "image/instructions.hpp"
#include "image/kernel_finder.hpp"
#include "image/line_table.hpp"
#include "image/ptx_entry.hpp"
#include "image/rebind.hpp"
#include "image/variables.hpp"
#include "import/ocelot.hpp"
#include "import/relocation.hpp"
#include "record/sites/range_sites.hpp"

namespace reprise::fuzz {
namespace {

// Each part is tried by itself, so that one refusal does not hide the next part.
template <class Part>
void attempt(const Part& part) {
  try {
    part();
  } catch (const Error&) {
    // That is how bad input should end.
  }
}

void use_code(const image::Code& code) {
  attempt([&] { image::kernels_in(code); });
  image::VariableAddresses addresses;
  attempt([&] {
    for (const image::Variable& variable : image::variables_of(code)) addresses[variable.name] = 0x7000'0000'0000;
  });
  if (code.kind == image::CodeKind::ptx) return;
  attempt([&] { image::cubin_size(code.bytes); });
  attempt([&] { image::hazards_of(code.bytes); });
  attempt([&] {
    for (const std::string& symbol : image::kernels_in(code)) {
      attempt([&] { image::instructions_of(code.bytes, symbol); });
      image::source_line(code.bytes, symbol, 64);
    }
  });
  attempt([&] {
    Bytes cubin = code.bytes;
    image::rebind(cubin, addresses);
  });
}

void mend_lines(std::string& text) {
  constexpr std::string_view kMember = R"(,"check":")";
  constexpr std::size_t kDigits = 16;
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string_view line = std::string_view{text}.substr(start, end - start);
    const std::size_t member = line.rfind(kMember);
    if (member == std::string_view::npos || member + kMember.size() + kDigits > line.size()) continue;
    const std::uint64_t check = checksum(bytes_of(line.substr(0, member)));
    text.replace(start + member + kMember.size(), kDigits, to_hex(object_bytes(check)));
  }
}

// docs/internals/format.md gives the layouts of these two.
void mend_states(std::span<std::byte> bytes) {
  constexpr std::size_t kHeader = 32;
  while (bytes.size() >= kHeader) {
    const std::uint64_t wanted = load<std::uint32_t>(bytes, 16) * 24ULL + load<std::uint32_t>(bytes, 20) * 4ULL;
    const std::size_t body = std::min<std::uint64_t>(wanted, bytes.size() - kHeader);
    store(bytes, 24, checksum(bytes.subspan(kHeader, body)));
    store(bytes, 0, checksum(bytes.subspan(8, kHeader - 8)));
    bytes = bytes.subspan(kHeader + body);
  }
}

void mend_rows(std::span<std::byte> bytes) {
  constexpr std::size_t kRow = sizeof(capture::LaunchRow);
  for (; bytes.size() >= kRow; bytes = bytes.subspan(kRow))
    store(bytes, 0, static_cast<std::uint32_t>(checksum(bytes.subspan(4, kRow - 4))));
}

fs::path lay_out(std::string_view input, const fs::path& folder) {
  constexpr std::string_view kMark = "\n>>> ";
  constexpr std::array<std::string_view, 11> kNames{
      "manifest.json",        "roster.jsonl",         "process-0.json",       "process-0/journal.jsonl",
      "process-0/seal.json",  "process-0/states.bin", "process-0/chunks.idx", "process-0/launches.idx",
      "process-0/pack-0.bin", "process-0/pack-1.bin", "process-0/pack-2.bin"};
  if (!input.starts_with(kMark)) {
    std::ofstream{folder / "file"} << input;
    return folder / "file";
  }
  fs::create_directory(folder / "process-0");
  while (input.starts_with(kMark)) {
    const std::string_view part =
        input.substr(0, input.find(kMark, 1)).substr(std::min(kMark.size(), input.find(kMark, 1)));
    input.remove_prefix(std::min(input.find(kMark, 1), input.size()));
    const std::string_view name = part.substr(0, part.find('\n'));
    if (std::ranges::count(kNames, name) == 0 || name == part) continue;
    std::string contents{part.substr(name.size() + 1)};
    if (name.find(".json") != std::string_view::npos) mend_lines(contents);
    if (name.ends_with("states.bin")) mend_states(std::as_writable_bytes(std::span{contents}));
    if (name.ends_with("launches.idx")) mend_rows(std::as_writable_bytes(std::span{contents}));
    std::ofstream{folder / name} << contents;
  }
  return folder;
}

void use_process(const capture::Process& process) {
  attempt([&] { capture::verify(process, [](std::uint64_t) {}); });
  attempt([&] { capture::failed_launch(process); });
  attempt([&] {
    describe::KernelNames names;
    for (capture::LaunchList list{process}; list.next();) describe::launch_json(names, process, list.whole_launch());
  });
  const analysis::Rules rules;
  for (const std::uint64_t first : {0, 3}) {
    attempt([&] {
      for (capture::Cursor cursor{process, first}; cursor.next();)
        if (first == 0)
          for (const auto lines_of : {&describe::launch_lines, &describe::brief_lines})
            attempt([&] { lines_of({cursor, rules}); });
    });
  }
  for (const auto& entry : process.modules()) attempt([&] { process.chunks().read_image(entry.second); });
}

}  // namespace

void read_capture(ByteView input) {
  const DraftFolder scratch = DraftFolder::temporary();
  attempt([&] {
    const capture::Capture capture{lay_out(text_of(input), scratch.path())};
    capture.omissions();
    for (const capture::Process& process : capture.processes()) use_process(process);
  });
}

void read_fatbin(ByteView input) {
  constexpr std::array<std::uint32_t, 2> kArchitectures{75, 90};
  attempt([&] { image::trim(input, kArchitectures); });
  attempt([&] { std::ranges::for_each(image::choose_code(input, 100), use_code); });
  attempt([&] { image::each_code_in(input, 90, use_code); });
}

void read_cubin(ByteView input) { use_code({image::CodeKind::cubin, copy_of(input)}); }

void read_golden(ByteView input) {
  attempt([&] { golden::parse_golden(input); });
  Bytes file = golden::file_bytes({});
  file.resize(text_of(file).find('\n') + 1);
  append(file, input);
  const std::uint64_t sum = checksum(file);
  append(file, object_bytes(sum));
  attempt([&] { golden::file_bytes(golden::parse_golden(file)); });
}

void read_xla(ByteView input) {
  interpose::xla_operation(text_of(input));
  interpose::xla_user_line(text_of(input));
}

// What is accepted must come back the same from its capture.
void read_ocelot(ByteView input) {
  std::optional<imported::ImportedLaunch> lone;
  attempt([&] { lone = imported::read_ocelot(text_of(input)); });
  if (!lone) return;
  const DraftFolder scratch = DraftFolder::temporary();
  imported::write_imported_launch(*lone, scratch.path());
  const capture::Capture capture{scratch.path()};
  const capture::Process* process = imported::imported_process(capture);
  if (process == nullptr) fail("the capture is damaged: {}", capture.damage().value_or(""));
  imported::ImportedLaunch again = imported::read_imported_launch(*process);
  if (!std::ranges::equal(lone->regions, again.regions, [](const auto& one, const auto& other) {
        return one.before == other.before && one.after == other.after;
      }))
    fail("the capture holds other bytes than the file");
  imported::relocate(again);
}

}  // namespace reprise::fuzz
