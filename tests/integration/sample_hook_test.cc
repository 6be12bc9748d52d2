// What it costs samples to have a BPF program run before each.
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using HostSampleHook = DaemonTest;

TEST_F(HostSampleHook, SamplesThatTheKernelDropsAroundBpfAreCountedAsLost) {
  Process copier({Workload("bpf_map_copies")}, {.env = {"WORKLOAD_GATE=1"}, .interactive = true});
  ASSERT_TRUE(copier.WaitForOut("ready"));
  Process ctl = StartCtl(kRoot, {"profile", "-e", "cpu-clock", "-F", "2000", "--format", "json",
                                 "-p", copier.pid_text()});
  ASSERT_TRUE(ctl.WaitForOut("\n"));
  copier.Write("\n");
  ASSERT_EQ(copier.Wait().status, 0);
  const Outcome outcome = ctl.Wait();
  uint64_t lost = 0;
  for (const Json& loss : RowsOfType(outcome.out, "lost")) lost += loss["count"].get<uint64_t>();
  const size_t samples = RowsOfType(outcome.out, "sample").size();
  EXPECT_GE(lost, 50) << outcome.err;
  // The clock also runs while a virtual machine's CPU is taken away, so there is no upper bound.
  EXPECT_GE(samples + lost, 950) << samples << " samples";
  EXPECT_THAT(outcome.out, testing::HasSubstr("lost_around_bpf"));
}

}  // namespace
}  // namespace tracerd::rig
