// Labels and --pod under a real kubelet and containerd, in a guest.
#include <gmock/gmock.h>

#include <cstdlib>
#include <map>

#include "lib/base/text.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

TEST(ReleasePods, AreKnownByNameAndSplitByTheirShares) {
  // The guest's kernel and containerd are cached there.
  const Args env = {fmt::format("HOME={}", std::getenv("HOME") ? std::getenv("HOME") : "/root")};
  const auto fetched = [&](const Args& command) {
    return std::string(Trim(OutputOf(command, {.env = env, .timeout = std::chrono::minutes(3)})));
  };
  const TempDir out;
  const Outcome outcome =
      RunProgram({"tests/guest/run", "-o", out.path(), "tests/integration/pods.sh",
                  fetched({SourcePath("scripts/fetch-containerd")}),
                  fetched({SourcePath("scripts/fetch-conda"), "kubernetes-node=1.30"})},
                 {.env = env, .directory = SourcePath(""), .timeout = std::chrono::minutes(6)});
  ASSERT_EQ(outcome.status, 0) << outcome << Contents(out.Path("kubelet.log"));

  std::map<Json, double> samples;
  for (const Json& group : RowsOfType(Contents(out.Path("pods.json")), "group")) {
    if (group["by"]["container"] == "app") samples[group["by"]["pod"]] = group["total_samples"];
  }
  // A static pod is named after its node too.
  const double heavy = samples["shop/heavy-guest"], light = samples["shop/light-guest"];
  EXPECT_NEAR(heavy / (heavy + light), 0.75, 0.03);

  const std::string profile = Contents(out.Path("heavy.json"));
  EXPECT_THAT(profile, testing::HasSubstr("price_the_cart"));
  for (const Json& sample : RowsOfType(profile, "sample")) {
    EXPECT_EQ(sample["labels"]["pod"], "heavy-guest");
    EXPECT_EQ(sample["labels"]["image"], "localhost/shop:1");
  }
}

}  // namespace
}  // namespace tracerd::rig
