// Programs with so much DWARF that a second helper names them, while the first gives their rules.
#include "tests/support/slow_names.h"

#include "lib/base/clock.h"
#include "tests/support/folded_profile.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;

constexpr char kChain[] = ";main;TakeTurn;outer;middle;leaf";

class HostSlowNames : public DaemonTest {
 protected:
  std::string Padded(const std::string& workload) {
    return WithSlowNames(temp_, Workload(workload));
  }
};

TEST_F(HostSlowNames, StacksAreTheSameAsThoseOfASmallProgram) {
  for (const char* workload : {"stack_shapes", "stack_shapes_debug_frame"}) {
    const FoldedProfile profile(
        Ctl(kPlainUser, {"profile", "--format", "folded", "--", Padded(workload), "chain", "200"}));
    EXPECT_THAT(profile.With(";leaf"), Each(IsWholeWith(kChain)));
    EXPECT_THAT(profile.With(";churn"), Each(HasSubstr(";leaf;churn")));
  }
}

TEST_F(HostSlowNames, FunctionsAreNamedWhereLinesAreNotWanted) {
  const FoldedProfile profile(Ctl(kPlainUser, {"profile", "--format", "folded", "--no-inline", "--",
                                               Padded("stack_shapes"), "chain", "200"}));
  EXPECT_THAT(profile.With(";leaf"), Each(IsWholeWith(";outer;middle;leaf")));
  EXPECT_THAT(profile.With(";leaf"), Each(testing::Not(HasSubstr(";churn"))));
}

TEST_F(HostSlowNames, FramePointersStillReachTheRoot) {
  const FoldedProfile profile(
      Ctl(kPlainUser, {"profile", "--format", "folded", "--call-graph", "fp", "--",
                       Padded("stack_shapes_fp"), "nest", "200", "5"}));
  EXPECT_THAT(profile.With(";leaf"), Contains(IsWholeWith(";main;TakeTurn;nest;nest;nest;nest;")));
}

TEST_F(HostSlowNames, UnwindingGoesOnWhileNoNameComes) {
  const Process target({Padded("stack_shapes"), "recurse", "600000", "40"}, {.user = kPlainUser});
  const std::string pid = target.pid_text();
  // This session keeps the helpers running, which the next one shares.
  Process first = StartCtl(kPlainUser, {"profile", "--format", "json", "-F", "19", "-p", pid});
  ASSERT_TRUE(first.WaitForOut("\"recurse\""));
  const std::vector<pid_t> helpers = HelpersOf(daemon().pid());
  ASSERT_EQ(helpers.size(), 2);
  ASSERT_EQ(kill(helpers.back(), SIGSTOP), 0);

  Process second = StartCtl(kPlainUser, {"profile", "--format", "folded", "-F", "999", "-p", pid});
  EXPECT_TRUE(WaitForSessions(daemon(), 2, kPlainUser));
  // The copies of that many stacks take 80 MiB, and no queue holds over 48.
  const int64_t end_ns = ScheduledNs(target.pid()) + int64_t{2 * kSecond};
  EXPECT_TRUE(WaitUntil([&] { return ScheduledNs(target.pid()) >= end_ns; }));
  ASSERT_EQ(kill(helpers.back(), SIGCONT), 0);

  const FoldedProfile profile(second.Stop());
  EXPECT_GT(profile.WholeShare(";leaf", ";main;TakeTurn;recurse;recurse;"), 0.9);
  EXPECT_THAT(profile.With(";churn"), Each(HasSubstr(";leaf;churn")));
}

}  // namespace
}  // namespace tracerd::rig
