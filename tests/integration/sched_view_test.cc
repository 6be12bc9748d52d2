// `trace --view sched` against the kernel's own account, in /proc/PID/schedstat.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;

class SchedViewTest : public DaemonTest {
 protected:
  Process StartView(const Args& target) {
    return StartCtl(kRoot, Args{"trace", "--view", "sched", "--format", "json"} + target);
  }

  static std::map<int, Json> ThreadsOf(const Outcome& view) {
    EXPECT_EQ(view.status, 0) << view;
    std::map<int, Json> threads;
    for (const Json& row : RowsOfType(view.out, "sched_thread")) threads[row["tid"]] = row;
    return threads;
  }

  // A rival reads its account before it exits, and may wait again after that.
  static void ExpectKernelsTimes(const std::map<int, Json>& threads, const std::string& accounts) {
    const std::vector<Json> rivals = RowsOfType(accounts, "rival");
    ASSERT_EQ(rivals.size(), 3);
    for (const Json& kernel : rivals) {
      ASSERT_TRUE(threads.contains(kernel["tid"])) << kernel;
      const Json& shown = threads.at(kernel["tid"]);
      EXPECT_GT(shown["preemptions"], 0);
      for (const char* key : {"run_ns", "wait_ns"}) {
        EXPECT_GT(shown[key], 0.9 * kernel[key].get<double>()) << key;
        EXPECT_LT(shown[key], 1.5 * kernel[key].get<double>()) << key;
      }
    }
  }
};
using HostSchedView = SchedViewTest;
using GuestSchedView = SchedViewTest;

TEST_F(HostSchedView, APreemptedThreadWaitsAsLongAsTheKernelSays) {
  GatedWorkload rivals(kRoot, "cpu_rivals", {"3", "300"});
  Process view = StartView({"-p", rivals.pid_text()});
  ASSERT_TRUE(view.WaitForOut("\"header\""));
  rivals.RunToEnd();
  ExpectKernelsTimes(ThreadsOf(view.Wait()), rivals.out().substr(rivals.out().find('{')));
}

TEST_F(HostSchedView, APauseIsMarkedInTheStream) {
  const GatedWorkload idle(kRoot, "lseek_loop", {"1"});
  // With user stacks, another thread writes the stream.
  for (const Args& what : {Args{"--view", "sched"}, {"-e", kLseek, "--user-stack"}}) {
    ASSERT_EQ(Ctl(kRoot, Args{"trace", "-p", idle.pid_text(), "--detach", "a"} + what).status, 0);
    for (const char* action : {"pause", "pause", "resume"})
      ASSERT_EQ(Ctl(kRoot, {"session", action, "a"}).status, 0);
    const Outcome stopped = Ctl(kRoot, {"session", "stop", "a", "--format", "json"});
    std::vector<std::string> codes;
    for (const Json& note : RowsOfType(stopped.out, "note")) codes.push_back(note["code"]);
    EXPECT_THAT(codes, testing::ElementsAre("paused", "resumed"));
  }
}

TEST_F(HostSchedView, IsRefusedWhereOnlySwitchesAwayAreSeen) {
  const Outcome outcome =
      StartView({"-e", kLseek, "--user-stack", "--", "touch", temp_.Path("ran")}).Wait();
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("without --user-stack"));
  EXPECT_NE(access(temp_.Path("ran").c_str(), F_OK), 0);
}

TEST_F(GuestSchedView, ABusyCgroupHasItsOwnThreadsAndTheirWakersFromOutside) {
  // New cgroups get the perf_event controller only once some controller has been enabled.
  ASSERT_EQ(WriteFile("/sys/fs/cgroup/cgroup.subtree_control", "+pids"), OkStatus());
  const std::string group = "/sys/fs/cgroup/busy";
  ASSERT_EQ(mkdir(group.c_str(), 0755) + mkdir((group + "/child").c_str(), 0755), 0);
  {
    // With this on their CPU, the rivals never switch with the idle task.
    const Process outsider({"taskset", "-c", "0", Workload("named_spin"), "1000000"});
    GatedWorkload rivals(kRoot, "cpu_rivals", {"3", "200"});
    ASSERT_EQ(WriteFile(group + "/child/cgroup.procs", rivals.pid_text()), OkStatus());
    ASSERT_TRUE(WaitUntil([&] {
      return Contents("/proc/" + rivals.pid_text() + "/stat").find(") S ") != std::string::npos;
    }));
    Process view = StartView({"-G", "busy"});
    ASSERT_TRUE(view.WaitForOut("\"header\""));
    rivals.RunToEnd();

    const std::map<int, Json> threads = ThreadsOf(view.Stop());
    ASSERT_EQ(threads.size(), 4) << Json(threads);
    ExpectKernelsTimes(threads, rivals.out().substr(rivals.out().find('{')));
    const Json& wakers = threads.at(rivals.pid())["wakers"];
    EXPECT_TRUE(std::ranges::any_of(wakers, [](const Json& waker) {
      return waker["tid"] == gettid();
    })) << wakers;
  }
  EXPECT_EQ(rmdir((group + "/child").c_str()) + rmdir(group.c_str()), 0);
}

}  // namespace
}  // namespace tracerd::rig
