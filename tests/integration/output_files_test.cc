#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using HostOutputFiles = DaemonTest;

TEST_F(HostOutputFiles, AWrongFormatForOneLeavesTheOthersAsTheyWere) {
  const std::string kept = temp_.Write("kept.txt", "precious", 0666);
  const Outcome outcome = Ctl(kPlainUser, {"doctor", "-o", kept, "-o", temp_.Path("a.html")});
  EXPECT_EQ(outcome.status, 2) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("cannot be written as html"));
  EXPECT_EQ(Contents(kept), "precious");
}

TEST_F(HostOutputFiles, OneMayHaveTheNameOfAnOperandThatIsNoFile) {
  const Outcome outcome = RunProgram(daemon().CtlCommand({"list", "counters", "-o", "counters"}),
                                     {.user = kPlainUser, .directory = temp_.path()});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(Contents(temp_.Path("counters")), HasSubstr("page-faults"));
}

TEST_F(HostOutputFiles, NoVerbOverwritesWhatItReads) {
  const std::string before = temp_.Path("before.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"profile", "-o", before, "--", Workload("split_spin"), "100"}).status,
            0);
  const std::string after = temp_.Copy(before, "after.tracer", 0666);
  const std::string spec =
      temp_.Write("s.toml", Tracerctl(kPlainUser, {"stat", "--print-spec"}).out, 0666);
  for (const Args& args : {Args{"report", before, "-o", before},
                           {"annotate", before, "*", "-o", before},
                           {"diff", before, after, "-o", after},
                           {"run", spec, "-o", spec, "--", "true"}}) {
    EXPECT_THAT(Ctl(kPlainUser, args).err, HasSubstr("would overwrite the input")) << args[0];
  }
}

TEST_F(HostOutputFiles, AnArchiveNeedsOneThatIsARecording) {
  const Outcome outcome = Ctl(kPlainUser, {"profile", "--archive", "--format", "tracer", "-o",
                                           temp_.Path("a.txt"), "--", "true"});
  EXPECT_EQ(outcome.status, 2) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("--archive adds to a recording"));
}

}  // namespace
}  // namespace tracerd::rig
