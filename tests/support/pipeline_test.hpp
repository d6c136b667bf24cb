#pragma once

#include "support/driver_test.hpp"

namespace reprise::test {

// For tests that record the program `pipeline`. Its steps and the command's options are typed as one text.
template <class Base>
class WithPipeline : public Base {
 protected:
  void record_steps(const std::string& capture, std::string_view steps, const std::string& options = "") const {
    const Finished recorded =
        this->record(words_of("pipeline " + std::string{steps}), words_of("--force -o " + capture + " " + options));
    ASSERT_EQ(recorded.status, 0) << recorded.out << recorded.err;
  }
  Finished type(std::string_view words) const { return this->reprise(words_of(words)); }
  // Records them as "a" and "b".
  Finished diff_steps(std::string_view first, std::string_view second, const std::string& record_options = "") const {
    record_steps("a", first, record_options);
    record_steps("b", second, record_options);
    return type("diff a b --json");
  }
  void write_rules(std::string_view rules) const {
    write_text(this->scratch / "rules.json", R"({"rules": [)" + std::string{rules} + "]}");
  }
};

using PipelineTest = WithPipeline<DriverTest>;

}  // namespace reprise::test
