// `trace -e syscalls:...` where the kernel's own tracepoints would fall short.
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

using TraceSyscalls = DaemonTest;
using HostTraceSyscalls = DaemonTest;

std::vector<Json> EventsNamed(const Outcome& outcome, std::string_view name) {
  std::vector<Json> events = RowsOfType(outcome.out, "event");
  std::erase_if(events, [&](const Json& event) { return event["event"] != name; });
  return events;
}

TEST_F(HostTraceSyscalls, APlainUserTracesEveryCallOfTwoThousandThreadsWithAFewFds) {
  constexpr size_t kThreads = 2000;
  GatedWorkload target(kPlainUser, "syscall_shapes", {"threads", std::to_string(kThreads)});
  Process client = StartCtl(
      kPlainUser, {"trace", "-e", "syscalls:*", "--format", "json", "-p", target.pid_text()});
  ASSERT_TRUE(client.WaitForOut("header"));
  EXPECT_LT(OpenFds(daemon().pid()), kThreads / 4);
  target.CloseInput();
  const Outcome outcome = client.Wait();
  std::set<int64_t> offsets, threads;
  for (const Json& event : EventsNamed(outcome, kLseek)) {
    offsets.insert(event["fields"]["offset"].get<int64_t>());
    threads.insert(event["tid"].get<int64_t>());
  }
  EXPECT_EQ(offsets.size(), kThreads) << outcome.err;
  EXPECT_EQ(threads.size(), kThreads);
  EXPECT_EQ(EventsNamed(outcome, "syscalls:sys_exit_lseek").size(), kThreads);
}

TEST_F(HostTraceSyscalls, RowsFiltersAndStacksAreThoseOfTheTracepoints) {
  const auto rows = [&](const std::string& others, std::string_view method) {
    const Outcome outcome =
        Ctl(kPlainUser,
            {"trace", "-v", "-e", kLseek, "--filter", "offset > 1 && comm ~ \"lseek*\"", "-e",
             others, "--user-stack", "--format", "json", "--", Workload("lseek_loop"), "4"});
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format(R"("method":"{}")", method)));
    std::vector<Json> events = EventsNamed(outcome, kLseek);
    std::ranges::copy(EventsNamed(outcome, "syscalls:sys_exit_lseek"), std::back_inserter(events));
    for (Json& event : events) {
      for (const char* varying : {"time_ns", "cpu", "pid", "tid"}) event.erase(varying);
    }
    return events;
  };
  const std::vector<Json> from_perf = rows("syscalls:sys_exit_lseek", "perf");
  EXPECT_EQ(from_perf.size(), 6);
  EXPECT_EQ(rows("syscalls:sys_exit_l*", "bpf"), from_perf);
}

TEST_F(TraceSyscalls, CountsByAPathAreByItsWholeTextEvenIfItsPageWasAbsent) {
  const std::string path = "/missing/" + std::string(200, 'a') + "/" + std::string(200, 'b');
  for (const User& user : {kPlainUser, kRoot}) {
    const Outcome outcome = Ctl(
        user, {"trace", "-e", "syscalls:sys_enter_openat", "--view", "count", "--by", "filename",
               "--format", "csv", "--", Workload("syscall_shapes"), "absent", path});
    EXPECT_THAT(Lines(outcome.out), IsSupersetOf(Args{"1,syscalls:sys_enter_openat," + path,
                                                      "1,syscalls:sys_enter_openat,/dev/null"}));
  }
}

TEST_F(HostTraceSyscalls, AnAbsentPathIsGivenWhileItsCallIsStillBlocked) {
  const std::string fifo = temp_.Path("fifo");
  ASSERT_EQ(mkfifo(fifo.c_str(), 0644), 0);
  GatedWorkload target(kPlainUser, "syscall_shapes", {"absent", fifo});
  Process client =
      StartCtl(kPlainUser, {"trace", "-e", "syscalls:sys_enter_openat", "-p", target.pid_text()});
  ASSERT_TRUE(client.WaitForOut("FUNCTION"));
  target.CloseInput();
  EXPECT_TRUE(client.WaitForOut(fifo));
}

#if defined(__x86_64__)
TEST_F(TraceSyscalls, CallsOf32BitsAreEventsOfTheirNativeCalls) {
  for (const User& user : {kPlainUser, kRoot}) {
    const Outcome outcome =
        Ctl(user, {"trace", "-e", "syscalls:sys_*_lseek,syscalls:sys_enter_socket", "--format",
                   "json", "--", Workload("syscall_shapes"), "i386"});
    const std::vector<Json> events = RowsOfType(outcome.out, "event");
    ASSERT_EQ(events.size(), 3) << outcome;
    EXPECT_EQ(events[0]["fields"]["offset"], (int64_t{1} << 32) + 2);
    EXPECT_EQ(events[1]["event"], "syscalls:sys_exit_lseek");
    EXPECT_EQ(events[2]["fields"]["type"], SOCK_DGRAM);
  }
}
#endif

}  // namespace
}  // namespace tracerd::rig
