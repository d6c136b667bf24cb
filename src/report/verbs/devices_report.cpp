#include "report/verbs/devices_report.hpp"

#include "base/quantity.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

std::string text(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string self_test_text(const Json& test) {
  return test["passed"] == true ? "passed: it recorded and replayed a kernel"
                                : fmt::format("failed at its {}: {}", text(test["step"]), text(test["problem"]));
}

void print_gpu(const Json& gpu) {
  const auto size = [&](const char* key) { return format_size(gpu[key].get<std::uint64_t>()); };
  const auto number = [&](const char* key) { return text(gpu[key]); };
  const auto shape = [&](const char* key) {
    return fmt::format("{} x {} x {}", text(gpu[key][0]), text(gpu[key][1]), text(gpu[key][2]));
  };
  const auto yes_or_no = [&](const char* key) { return gpu[key] == true ? "yes" : "no"; };
  const auto megahertz = [&](const char* key) { return gpu[key].get<std::uint64_t>() / 1000; };
  const auto row = [](std::string_view label, const std::string& value) {
    print_line(fmt::format("  {:<20}{}", label, value));
  };
  print_line(fmt::format("GPU {}: {}, at {}", number("number"), text(gpu["name"]), text(gpu["pci_bus_id"])));
  row("compute capability", text(gpu["compute_capability"]));
  row("memory", fmt::format("{}, with {} of L2 cache and {} of constant memory", size("memory"), size("l2_cache"),
                            size("constant_memory")));
  row("multiprocessors", fmt::format("{}, each with at most {} threads and {} blocks", number("multiprocessors"),
                                     number("threads_per_multiprocessor"), number("blocks_per_multiprocessor")));
  row("warp size", number("warp_size"));
  row("block", fmt::format("at most {} threads, within {}", number("threads_per_block"), shape("max_block")));
  row("grid", "within " + shape("max_grid"));
  row("registers", fmt::format("{} a block, {} a multiprocessor", number("registers_per_block"),
                               number("registers_per_multiprocessor")));
  row("shared memory", fmt::format("{} a block, or {} on request; {} a multiprocessor", size("shared_per_block"),
                                   size("shared_per_block_opt_in"), size("shared_per_multiprocessor")));
  row("pitch", fmt::format("at most {} bytes", number("max_pitch")));
  row("texture alignment",
      fmt::format("{} bytes, and {} for a pitch", number("texture_alignment"), number("texture_pitch_alignment")));
  row("clocks", fmt::format("{} MHz; memory {} MHz, on {} bits", megahertz("clock_khz"), megahertz("memory_clock_khz"),
                            number("memory_bus_bits")));
  row("ECC", yes_or_no("ecc"));
  row("unified addressing", yes_or_no("unified_addressing"));
  row("host mapping", yes_or_no("host_mapping"));
  row("copy engines", number("copy_engines"));
  if (!gpu["self_test"].is_null()) {
    row("self-test", self_test_text(gpu["self_test"]));
  } else if (!gpu["unsupported"].is_null()) {
    row("not supported", text(gpu["unsupported"]));
  }
}

void print_peer_access(const Json& rows) {
  print_line("");
  print_line("Peer access, from the row's GPU to the column's");
  std::string heading = "     ";
  for (std::size_t to = 0; to < rows.size(); ++to) heading += fmt::format("{:>5}", to);
  print_line(heading);
  for (std::size_t from = 0; from < rows.size(); ++from) {
    std::string line = fmt::format("{:>5}", from);
    for (const Json& can : rows[from]) line += fmt::format("{:>5}", can.is_null() ? "-" : can == true ? "yes" : "no");
    print_line(line);
  }
}

std::string driver_text(const Json& versions) {
  return fmt::format("{}for CUDA {}", versions["driver"].is_null() ? "" : text(versions["driver"]) + ", ",
                     text(versions["driver_cuda"]));
}

}  // namespace

void print_devices(const Json& machine) {
  const Json& versions = machine["versions"];
  print_line("driver   " + driver_text(versions));
  print_line("runtime  " + (versions["runtime"].is_null() ? "none on the library path; reprise needs none"
                                                          : "CUDA " + text(versions["runtime"])));
  print_line(
      fmt::format("reprise  {}, built with CUDA {}", text(versions["reprise"]), text(versions["built_with_cuda"])));
  for (const Json& gpu : machine["devices"]) {
    print_line("");
    print_gpu(gpu);
  }
  if (machine["peer_access"].size() > 1) print_peer_access(machine["peer_access"]);
}

void print_devices_briefly(const Json& machine) {
  for (const Json& gpu : machine["devices"])
    print_line(fmt::format(
        "GPU {}: {}, compute capability {}, {}, {}; driver {}", text(gpu["number"]), text(gpu["name"]),
        text(gpu["compute_capability"]), format_size(gpu["memory"].get<std::uint64_t>()),
        counted(gpu["multiprocessors"].get<std::uint64_t>(), "multiprocessor"), driver_text(machine["versions"])));
}

}  // namespace reprise::report
