#pragma once

#include "support/pipeline_test.hpp"

namespace reprise::test {

// For tests that record the program `explain`.
class ExplainTest : public PipelineTest {
 protected:
  Finished explain(std::string_view steps, const std::string& options = "") const {
    return record(words_of("explain " + std::string{steps}), words_of("--force " + options));
  }
};

}  // namespace reprise::test
