// GoogleTest assertions on a capture of the demo's program.
//
//   reprise record -o demo.reprise -- demo_good
//   ./capture_test

#include <gtest/gtest.h>

#include <reprise/capture.hpp>

TEST(Smooth, AveragesEachValueWithTheNext) {
  const std::vector<reprise::Launch> launches = reprise::Capture{"demo.reprise"}.launches("", "^smooth$");
  ASSERT_FALSE(launches.empty());
  for (const reprise::Launch& launch : launches) {
    const auto count = launch.argument<unsigned>(2);
    const std::vector<float> in = launch.buffer(0).before<float>(count);
    const std::vector<float> out = launch.buffer(1).after<float>(count);
    for (unsigned i = 0; i + 1 < count; ++i)
      ASSERT_FLOAT_EQ(out[i], (in[i] + in[i + 1]) / 2) << "launch " << to_string(launch.id) << ", element " << i;
  }
}

TEST(EveryKernel, GivesItsRecordedResult) {
  const auto report = reprise::Capture{"demo.reprise"}.replay();
  EXPECT_TRUE(report.holds()) << report;
}
