// What probes read, whichever language, linker or path a program has.
#include "tests/integration/tracing.h"
#include "tests/support/probing.h"

namespace tracerd::rig {
namespace {

using ProbeValues = TracingTest;
using HostProbeValues = TracingTest;

TEST_F(ProbeValues, AreReadFromGosOwnRegisters) {
  const std::string program = Workload("probed_go");
  const Outcome outcome =
      Ctl(kPlainUser,
          JsonTrace({"-e", "uprobe:" + program + ":main.add(a=arg1:s64,b=arg2:s64,c=arg3:s64)",
                     "-e", "uretprobe:" + program + ":main.add(sum=retval:s64)", "-e",
                     "uprobe:" + program + ":main.prefix(text=arg2:string)", "-e",
                     "uretprobe:" + program + ":main.prefix(start=retval:string)", "-e",
                     "uprobe:" + program + ":main.descend(depth=arg1:s64)", "--", program}));
  Json values = Json::object();
  std::vector<Json> descents;
  for (const Json& event : RowsOfType(outcome.out, "event")) {
    values.update(event["fields"]);
    if (event["fields"].contains("depth")) descents.push_back(event);
  }
  const Json expected = {{"a", 11},      {"b", 22}, {"c", 33}, {"sum", 66}, {"text", "goroutine"},
                         {"start", "go"}};
  for (const auto& [name, value] : expected.items()) EXPECT_EQ(values[name], value) << outcome;
  // A function whose stack has to grow starts again, which is no second call.
  std::vector<int64_t> depths = Range(1, 41);
  std::ranges::reverse(depths);
  EXPECT_EQ(FieldValues(descents, "depth"), depths);
}

TEST_F(ProbeValues, AMarkerBehindASemaphoreFiresWithEveryLinker) {
  SKIP_UNLESS(KernelAtLeast(6, 1), "before Linux 6.1, such a marker may only get a note");
  for (const std::string linker : {"_lld", "_mold"}) {
    const std::string program = Workload("probe_targets" + linker);
    EXPECT_EQ(FieldValues(
                  Events(kPlainUser, {"-e", "usdt:" + program + ":demo:step", "--", program, "5"}),
                  "arg1"),
              Range(0, 5))
        << linker;
  }
}

// The first session plants its markers while the file is loaded, and the next while it runs.
TEST_F(HostProbeValues, MarkersFireInSessionsThatFollowEachOtherAtOnce) {
  for (const std::string linker : {"", "_lld"}) {
    const std::string program = temp_.Copy(Workload("probe_targets" + linker), "markers" + linker);
    const Args marker = {"-e", "usdt:" + program + ":demo:step"};
    for (int round = 0; round < 4; ++round) {
      const User& user = round % 2 == 0 ? kRoot : kPlainUser;
      EXPECT_EQ(Events(user, marker + Args{"--", program, "5"}).size(), 5) << linker << round;
    }
    Process shell({"sh", "-c", "read x; exec " + program + " 5"},
                  {.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
    const Args trace = JsonTrace(marker + Args{"-p", shell.pid_text()});
    Process first = StartCtl(kPlainUser, trace);
    ASSERT_TRUE(Armed(first));
    shell.Write("\n");
    ASSERT_TRUE(shell.WaitForOut("ready"));
    first.Stop();
    EXPECT_TRUE(WaitUntil([&] { return CodeIsIntact(shell.pid(), program); })) << linker;
    Process second = StartCtl(kRoot, trace);
    ASSERT_TRUE(Armed(second));
    shell.CloseInput();
    EXPECT_EQ(RowsOfType(second.Wait().out, "event").size(), 5) << linker;
  }
}

TEST_F(HostProbeValues, APathMayHoldCommas) {
  const std::string program = temp_.Copy(Workload("probe_targets"), "with,two,commas/app");
  const std::string list = "uprobe:" + program + ":Scale,usdt:" + program + ":demo:step";
  EXPECT_EQ(Events(kPlainUser, {"-e", list, "--", program, "7"}).size(), 14);
  EXPECT_THAT(Ctl(kPlainUser, {"describe", "uretprobe:" + program + ":Scale"}).out,
              testing::HasSubstr("__probe_ret_ip"));
}

}  // namespace
}  // namespace tracerd::rig
