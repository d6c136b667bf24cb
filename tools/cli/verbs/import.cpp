#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "cli/new_folder.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/text.hpp"
#include "import/ocelot.hpp"

namespace reprise::cli {
namespace {

imported::ImportedLaunch read_checkpoint(const std::string& path) {
  const Bytes text = read_file(rereadable(path), imported::kLargestImport);
  try {
    return imported::read_ocelot(text_of(text));
  } catch (const Error& error) {
    fail("cannot import {}: {}", path, error.what());
  }
}

}  // namespace

int import_verb(const Words& words) {
  std::string source;
  std::string output;
  bool json = false;
  CommandLine line{"import", "Convert a kernel checkpoint of GPU Ocelot to a capture. Needs no GPU.", R"(Example:
  reprise import kernel_0.trace -o kernel.reprise)"};
  line.required("FILE", source, "What Ocelot wrote for one launch, usually named *.trace");
  line.option("-o,--output", "CAPTURE", output, "The folder to write");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  if (output.empty()) fail("name the capture to write with -o");
  const imported::ImportedLaunch whole = read_checkpoint(source);
  const NewFolder folder{output};
  imported::write_imported_launch(whole, folder.draft());
  folder.publish();

  const std::size_t variables = std::ranges::count_if(
      whole.regions, [](const imported::Region& region) { return region.allocation.module.has_value(); });
  const std::size_t allocations = whole.regions.size() - variables;
  if (json) {
    fmt::print("{}\n", json_text({{"output", output},
                                  {"kernel", demangle(whole.kernel.symbol)},
                                  {"device", whole.context.name},
                                  {"allocations", allocations},
                                  {"variables", variables},
                                  {"textures", whole.textures.size()}}));
    return 0;
  }
  describe::print_line(fmt::format("Wrote {}: a launch of {}, with {}, {} and {}.", output,
                                   short_name(whole.kernel.symbol), counted(allocations, "allocation"),
                                   counted(variables, "variable"), counted(whole.textures.size(), "texture")));
  describe::print_line("next: reprise replay " + shell_word(path_argument(output)));
  return 0;
}

}  // namespace reprise::cli
