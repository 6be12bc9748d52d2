// A recording reports the same on either architecture.
#include <filesystem>

#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

// Only scripts/test --arm64 selects it, which builds for both.
TEST(CrossRecordings, ReportByteForByteTheSameHereAndInAnArm64Guest) {
  const TempDir temp;
  const std::string script = SourcePath("tests/integration/exchange_recordings.sh");
  const auto run = [](const Args& command) {
    const Outcome outcome =
        RunProgram(command, {.env = {fmt::format("HOME={}", getenv("HOME") ?: "/root")},
                             .directory = SourcePath(""),
                             .timeout = 3 * kDefaultTimeout});
    EXPECT_EQ(outcome.status, 0) << outcome;
  };
  run({script, Binary(""), temp.path(), "native", "record"});
  // With -p an interrupt can follow any instruction, as the timer of `mem` needs.
  run({"tests/guest/run", "-A", "arm64", "-p", "-c", "1", "-o", temp.path(), script, "build-arm64",
       "/out", "arm64", "record"});
  run({script, Binary(""), temp.path(), "both"});

  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(temp.Path("both"))) {
    const std::string name = entry.path().filename();
    EXPECT_EQ(Contents(entry.path()), Contents(temp.Path("arm64/" + name))) << name;
    ++compared;
  }
  EXPECT_EQ(compared, 28);
  for (const std::string maker : {"native", "arm64"}) {
    const auto report = [&](std::string_view name) {
      return Contents(temp.Path(fmt::format("both/{}-{}", maker, name)));
    };
    EXPECT_THAT(report("trace.txt"), HasSubstr("lseek"));
    EXPECT_THAT(report("profile.folded"), HasSubstr(";on_signal;middle;leaf"));
    EXPECT_THAT(report("latency.txt"), HasSubstr("outer"));
    EXPECT_THAT(report("mem.txt"), HasSubstr("update_table"));
  }
}

// Both files are from exchange_recordings.sh in an arm64 guest, as is the text beside each.
TEST(HostRecordingFormat, OnesFromArm64ReportAsTheyDidThere) {
  for (const std::string verb : {"trace", "profile"}) {
    const std::string stem = SourcePath("tests/data/recordings/arm64-" + verb);
    const Outcome outcome =
        RunProgram({Binary("tracerctl"), "report", stem + ".tracer"}, {.env = {"TZ=UTC"}});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.out, Contents(stem + ".txt"));
  }
}

}  // namespace
}  // namespace tracerd::rig
