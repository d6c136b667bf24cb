#include "base/quantity.hpp"
#include "cli/self_test.hpp"
#include "cli/verbs/verbs.hpp"
#include "driver/cuda_device.hpp"
#include "driver/inventory.hpp"
#include "report/verbs/devices_report.hpp"

namespace reprise::cli {
namespace {

Json self_test_json(int number, const Json& unsupported) {
  const std::optional<SelfTestFailure> failure =
      unsupported.is_null() ? run_self_test(number) : SelfTestFailure{"start", unsupported.get<std::string>()};
  return {{"passed", !failure},
          {"step", failure ? Json(failure->step) : Json{}},
          {"problem", failure ? Json(failure->problem) : Json{}}};
}

}  // namespace

int devices_verb(const Words& words) {
  std::string only;
  bool brief = false;
  bool without_test = false;
  bool json = false;
  CommandLine line{"devices", "Describe the GPUs and the driver, and test whether recording and replay work on each.",
                   R"(Examples:
  reprise devices
  reprise devices --brief
  reprise devices --device 1 --json

The exit status is 1 if a self-test fails, and 2 if there is no GPU.)"};
  line.option("--device", "N", only, "Only this GPU, as CUDA numbers them");
  line.flag("--brief", brief, "One line for each GPU, and no self-test");
  line.flag("--no-self-test", without_test, "Run nothing on the GPUs");
  line.flag("--json", json, kJsonHelp);
  if (!line.parse(words)) return 0;

  const int wanted = only.empty() ? -1 : static_cast<int>(in_option("--device", parse_index, only));
  const auto device = CudaDevice::open();
  const int count = count_gpus(*device, std::max(wanted, 0));
  Json machine{{"versions", describe_versions(*device)},
               {"devices", Json::array()},
               {"peer_access", peer_access(*device, count)}};
  ExitStatus status = ExitStatus::holds;
  for (int number = 0; number < count; ++number) {
    if (wanted >= 0 && number != wanted) continue;
    Json gpu = describe_gpu(*device, number);
    const Json test = brief || without_test ? Json{} : self_test_json(number, gpu["unsupported"]);
    if (!test.is_null() && test["passed"] == false) status = ExitStatus::finding;
    gpu["self_test"] = test;
    machine["devices"].push_back(std::move(gpu));
  }
  if (json) {
    fmt::print("{}\n", json_text(machine));
  } else {
    brief ? report::print_devices_briefly(machine) : report::print_devices(machine);
  }
  return status_code(status);
}

}  // namespace reprise::cli
