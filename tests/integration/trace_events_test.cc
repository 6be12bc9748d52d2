// Tracepoints in both scopes: through perf for a plain user, and through an instance for root.
#include <sys/stat.h>

#include <deque>

#include "tests/integration/tracing.h"
#include "tests/support/probing.h"

namespace tracerd::rig {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

class BothScopes : public TracingTest, public testing::WithParamInterface<User> {};

// Parsing 100,000 lines as JSON takes too long under emulation, so this reads the text.
TEST_P(BothScopes, GetsExactlyTheCallsThatWereMadeInOrder) {
  constexpr int kCalls = 100'000;
  const std::string out =
      Trace(GetParam(), {"-e", kLseek, "--", Workload("lseek_loop"), std::to_string(kCalls)});
  // Not strstr, for which a sanitizer measures all the rest of the text at each call.
  size_t at = 0;
  for (int i = 0; i < kCalls; ++i) {
    char expected[64];
    const int size =
        snprintf(expected, sizeof(expected), "\"fd\":100,\"offset\":%d,\"whence\":0}", i);
    at = out.find("\"fd\":", at + 1);
    ASSERT_TRUE(at != std::string::npos && out.compare(at, size, expected) == 0) << expected;
  }
  const Json summary = OnlyRowOfType(out.substr(out.find('\n', at) + 1), "summary");
  EXPECT_EQ(summary["delivered"], kCalls);
  EXPECT_EQ(summary["lost"], 0);
}

TEST_P(BothScopes, NamesTasksThatAreGoneBeforeTheirEventsAreRead) {
  const std::vector<Json> events =
      Events(GetParam(), {"-e", kLseek, "--", Workload("named_tasks"), "40"});
  ASSERT_EQ(events.size(), 80);
  for (const Json& event : events) {
    const Json& fields = event["fields"];
    const int number = fields["whence"];
    EXPECT_EQ(event["pid"], fields["fd"]);
    EXPECT_EQ(event["tid"], fields["offset"]);
    EXPECT_EQ(event["comm"], event["pid"] == event["tid"] ? fmt::format("p{}", number)
                                                          : fmt::format("t {}]\n", number));
  }
}

TEST_P(BothScopes, BeginsAtTheExec) {
  const std::vector<Json> events = Events(
      GetParam(),
      {"-e", "sys_enter_execve,sys_exit_execve,sys_exit_read", "--", Workload("lseek_loop"), "0"});
  ASSERT_FALSE(events.empty());
  EXPECT_EQ(events[0]["event"], "syscalls:sys_exit_execve");
  EXPECT_EQ(events[0]["comm"], "lseek_loop");
}

TEST_P(BothScopes, AccountsForEveryEventWithATinyBuffer) {
  GatedWorkload workload(GetParam(), "lseek_loop", {"20000"});
  Process client = StartCtl(
      GetParam(), JsonTrace({"-e", kLseek, "--buffer-size", "8K", "-p", workload.pid_text()}));
  ASSERT_TRUE(Armed(client));
  daemon().process().Signal(SIGSTOP);
  workload.RunToEnd();
  daemon().process().Signal(SIGCONT);
  const Outcome outcome = client.Wait();
  const Json summary = OnlyRowOfType(outcome.out, "summary");
  const std::vector<int64_t> offsets = FieldValues(RowsOfType(outcome.out, "event"), "offset");
  int64_t lost = 0;
  for (const Json& loss : RowsOfType(outcome.out, "lost")) lost += loss["count"].get<int64_t>();
  EXPECT_GT(lost, 0);
  EXPECT_EQ(summary["lost"], lost);
  EXPECT_EQ(summary["delivered"], offsets.size());
  EXPECT_EQ(offsets.size() + lost, 20000);
  EXPECT_TRUE(std::ranges::is_sorted(offsets));
}

INSTANTIATE_TEST_SUITE_P(Trace, BothScopes, testing::Values(kPlainUser, kRoot),
                         [](const auto& test) {
                           return test.param.uid == 0 ? "Root" : "PlainUser";
                         });

using TraceEvents = TracingTest;
using HostTraceEvents = TracingTest;

TEST_F(HostTraceEvents, FiltersInTheDaemonAsTheKernelDoes) {
  const std::pair<const char*, size_t> cases[] = {
      {"offset >= 10 && offset < 0x14 || offset == 077", 11},
      {"!(offset & 3) && (fd == 100)", 25},
      {"!(offset > 4 && !(offset == 50 || whence != 0))", 6},
      {"comm ~ \"lseek_l[a-o]?p\" && offset <= 1", 2},
      {"comm != 'lseek_loop' || COMM ~ \"!*loop\" || offset == 1", 1},
      {"comm ~ \"*loop\" && comm ~ \"ls*\" && comm ~ \"*k_l*\" && offset == 2", 1},
      {"cpu >= 0 && common_pid > 0 && __syscall_nr != -1 && offset == 99", 1}};
  for (const auto& [filter, count] : cases) {
    const Args args = {"-e", kLseek, "--filter", filter, "--", Workload("lseek_loop"), "100"};
    const std::vector<int64_t> by_kernel = FieldValues(Events(kRoot, args), "offset");
    EXPECT_EQ(by_kernel.size(), count) << filter;
    EXPECT_EQ(FieldValues(Events(kPlainUser, args), "offset"), by_kernel) << filter;
  }
}

TEST_F(HostTraceEvents, ShowsAFiltersFaultAtItsColumn) {
  for (const User& user : {kPlainUser, kRoot}) {
    const std::string message =
        Refusal(user, {"-e", kLseek, "--filter", "fd == 1 && ofset > 2", "--", "true"});
    EXPECT_THAT(message, HasSubstr("column 12: there is no field 'ofset'; did you mean offset?\n"
                                   "  fd == 1 && ofset > 2\n"
                                   "             ^"));
  }
}

TEST_F(HostTraceEvents, AFiltersErrorAdvisesOneThatMatches) {
  const auto opens = [](const std::string& filter) {
    return Args{"-e", "syscalls:sys_enter_openat", "--filter", filter, "--", "true"};
  };
  for (const User& user : {kPlainUser, kRoot}) {
    // The loader opens libraries relative to AT_FDCWD.
    const std::string advice = "(dfd == 0xffffff9c || dfd == 0xffffffffffffff9c)";
    EXPECT_THAT(Refusal(user, opens("dfd == -100")), HasSubstr("write " + advice));
    EXPECT_FALSE(Events(user, opens(advice)).empty());
  }
  EXPECT_THAT(Refusal(kPlainUser, opens("dfd != -100")),
              HasSubstr("(dfd != 0xffffff9c && dfd != 0xffffffffffffff9c)"));
  EXPECT_THAT(Refusal(kPlainUser, opens("pid == 1")), HasSubstr("id is common_pid"));
}

TEST_F(HostTraceEvents, LeavesPointersToTheKernelAndOnlyForScopeHost) {
  const Args args = {"-e",       "syscalls:sys_enter_openat",
                     "--filter", "filename.ustring == \"/dev/null\"",
                     "--",       "sh",
                     "-c",       ": </dev/null; : </dev/zero"};
  EXPECT_EQ(Events(kRoot, args).size(), 1);
  EXPECT_THAT(Refusal(kPlainUser, args), HasSubstr("only the kernel can follow a pointer"));
  EXPECT_THAT(
      Refusal(kRoot, {"-e", "syscalls:sys_enter_openat", "--filter", "filename > 1", "--", "true"}),
      HasSubstr("the kernel says"));
}

TEST_F(HostTraceEvents, JoinsSelectorsAndLeavesOutWhatAFilterCannotApplyTo) {
  const Outcome outcome =
      Ctl(kRoot, JsonTrace({"-e", "syscalls:sys_*_lseek", "--filter", "offset == 1", "-e", kLseek,
                            "--filter", "offset == 3", "--", Workload("lseek_loop"), "5"}));
  EXPECT_THAT(FieldValues(RowsOfType(outcome.out, "event"), "offset"), testing::ElementsAre(1, 3));
  EXPECT_THAT(outcome.out + outcome.err,
              HasSubstr("lacking a field of the filter: syscalls:sys_exit_lseek"));
}

TEST_F(HostTraceEvents, TenSessionsEachGetTheirOwnEvents) {
  GatedWorkload workload(kPlainUser, "lseek_loop", {"1000"});
  std::deque<Process> clients;
  for (int i = 0; i < 10; ++i) {
    const std::string filter =
        fmt::format("offset >= {} && offset < {}", i * 100, i * 100 + 50 + i);
    clients.emplace_back(daemon().CtlCommand(JsonTrace(
                             {"-e", kLseek, "--filter", filter, "-p", workload.pid_text()})),
                         ProcessOptions{.user = i % 4 == 3 ? kPlainUser : kRoot});
  }
  for (Process& client : clients) ASSERT_TRUE(Armed(client));
  workload.RunToEnd();
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(FieldValues(RowsOfType(clients[i].Wait().out, "event"), "offset"),
              Range(i * 100, i * 100 + 50 + i));
  }
  EXPECT_TRUE(WaitUntil([&] { return TracefsObjectsOf(daemon().pid()).empty(); }));
}

// A second instance would mean that the kernel has refused the programs that follow threads.
TEST_F(TraceEvents, OneInstanceIsEnoughToGiveEachEventTheNameOfItsMoment) {
  GatedWorkload workload(kRoot, "rename_loop", {"200"});
  Process client = StartCtl(kRoot, JsonTrace({"-e", kLseek, "-t", workload.pid_text()}));
  ASSERT_TRUE(Armed(client));
  EXPECT_EQ(TracefsObjectsOf(daemon().pid()).size(), 1);
  workload.RunToEnd();
  const std::vector<Json> events = RowsOfType(client.Wait().out, "event");
  ASSERT_EQ(events.size(), 200);
  for (size_t i = 0; i < events.size(); ++i) EXPECT_EQ(events[i]["comm"], fmt::format("n{}", i));
}

TEST_F(HostTraceEvents, SaysWhenRenamesCameTooFastToFollow) {
  // More than the largest buffer for them holds.
  GatedWorkload workload(kRoot, "rename_loop", {"400000"});
  Process client =
      StartCtl(kRoot, JsonTrace({"-e", kLseek, "--filter", "offset == 0 || offset == 399999", "-p",
                                 workload.pid_text()}));
  ASSERT_TRUE(Armed(client));
  daemon().process().Signal(SIGSTOP);
  workload.Write("\n");
  EXPECT_TRUE(workload.WaitForOut("ready\nready"));
  daemon().process().Signal(SIGCONT);
  const Outcome outcome = client.Stop();
  const std::vector<Json> events = RowsOfType(outcome.out, "event");
  ASSERT_EQ(events.size(), 2) << outcome;
  EXPECT_EQ(events[0]["comm"], "n0");
  EXPECT_EQ(events[1]["comm"], "n399999");
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("too fast to follow"));
}

TEST_F(TraceEvents, GivesOneProcesssEventsEachWithItsStack) {
  GatedWorkload workload(kRoot, "touch_pages", {"400"});
  GatedWorkload bystander(kRoot, "touch_pages", {"400"});
  Process client =
      StartCtl(kRoot, JsonTrace({"-e", "kmem:rss_stat", "--stack", "-p", workload.pid_text()}));
  ASSERT_TRUE(Armed(client));
  bystander.RunToEnd();
  workload.RunToEnd();
  const std::vector<Json> events = RowsOfType(client.Wait().out, "event");
  int in_faults = 0;
  for (const Json& event : events) {
    ASSERT_EQ(event["pid"], workload.pid());
    ASSERT_GE(event["stack"].size(), 2) << event;
    in_faults += std::ranges::count(FunctionsOf(event["stack"]), "handle_mm_fault") != 0;
  }
  EXPECT_GT(in_faults, 0);
}

TEST_F(HostTraceEvents, CountsNeitherStacksNorForksAsLostEvents) {
  GatedWorkload workload(kRoot, "named_tasks", {"500"});
  Process client = StartCtl(kRoot, JsonTrace({"-e", kLseek, "--stack", "--buffer-size", "8K", "-p",
                                              workload.pid_text()}));
  ASSERT_TRUE(Armed(client));
  daemon().process().Signal(SIGSTOP);
  workload.RunToEnd();
  daemon().process().Signal(SIGCONT);
  const Json summary = OnlyRowOfType(client.Wait().out, "summary");
  EXPECT_GT(summary["lost"], 0);
  EXPECT_EQ(summary["lost"].get<int>() + summary["delivered"].get<int>(), 1000);
}

TEST_F(HostTraceEvents, AccountsForEveryEventWhileRacingTheWriter) {
  for (const User& user : {kPlainUser, kRoot}) {
    const Outcome outcome =
        Ctl(user, JsonTrace({"-e", "sys_enter_lseek,sys_exit_lseek", "--buffer-size", "8K",
                             "--view", "count", "--", Workload("lseek_loop"), "300000"}));
    const Json summary = OnlyRowOfType(outcome.out, "summary");
    EXPECT_EQ(summary["lost"].get<int>() + summary["delivered"].get<int>(), 600'000) << outcome;
  }
}

TEST_F(HostTraceEvents, GivesUserStacks) {
  for (const User& user : {kPlainUser, kRoot}) {
    const std::vector<Json> events =
        Events(user, {"-e", kLseek, "--user-stack", "--", Workload("lseek_loop"), "3"});
    ASSERT_EQ(events.size(), 3);
    for (const Json& event : events)
      EXPECT_THAT(FunctionsOf(event["user_stack"]), Contains("main"));
  }
}

TEST_F(HostTraceEvents, ASnapshotHasTheEventsThatWereStillToBeUnwound) {
  GatedProgram server(kPlainUser, {Workload("serve_calls")});
  ASSERT_EQ(Ctl(kPlainUser, {"trace", "-e", "syscalls:sys_enter_write", "--user-stack", "-p",
                             server.pid_text(), "--detach", "writes"})
                .status,
            0);
  // The server answers each command with one write.
  for (size_t writes = 1; writes <= 5; ++writes) {
    server.Write("call 1\n");
    ASSERT_TRUE(server.WaitForOut(fmt::format("done {}\n", writes)));
    const auto events = [&] {
      return RowsOfType(Ctl(kPlainUser, {"session", "snapshot", "writes", "--format", "json"}).out,
                        "event")
          .size();
    };
    // A snapshot waits two seconds at most, and the first stack needs the symbols to be read.
    if (writes == 1) ASSERT_TRUE(WaitUntil([&] { return events() == 1; }));
    EXPECT_EQ(events(), writes);
  }
}

TEST_F(HostTraceEvents, FollowsChildrenUnlessToldNotTo) {
  for (const User& user : {kPlainUser, kRoot}) {
    EXPECT_THAT(Events(user, {"-e", kLseek, "--option", "noevent-fork", "--",
                              Workload("named_tasks"), "3"}),
                IsEmpty());
  }
}

TEST_F(HostTraceEvents, GrantsEachCpuItsOwnSize) {
  SKIP_IF(sysconf(_SC_NPROCESSORS_ONLN) < 2, "needs two CPUs");
  const Outcome outcome = Ctl(kRoot, {"trace", "-v", "-e", kLseek, "--buffer-size", "64K",
                                      "--buffer-size", "cpu1=1M", "--", "true"});
  EXPECT_THAT(outcome.err, testing::ContainsRegex("buffer_bytes.cpu0[^0-9]+6[0-9]"));
  EXPECT_THAT(outcome.err, testing::ContainsRegex("buffer_bytes.cpu1[^0-9]+1"));
  EXPECT_THAT(Refusal(kRoot, {"-e", kLseek, "--buffer-size", "60G", "--", "true"}),
              HasSubstr("limit"));
  EXPECT_THAT(Refusal(kRoot, {"-e", kLseek, "--buffer-size", "cpu4000=1M", "--", "true"}),
              HasSubstr("given for CPU 4000"));
}

TEST_F(HostTraceEvents, BuffersAreSmallerOnlyForThoseThatStartInACrowd) {
  SKIP_IF(sysconf(_SC_NPROCESSORS_ONLN) > 64, "so many CPUs get the least size anyway");
  SKIP_IF(InGuest(), "under emulation the clients start too far apart");
  const Process target({"sleep", "600"});
  const Args trace =
      daemon().CtlCommand(JsonTrace({"-e", "task:task_rename", "-p", target.pid_text()}));
  const auto is_smaller = [](Process& client) {
    EXPECT_TRUE(client.WaitForOut("]}\n"));
    const Json granted = OnlyRowOfType(client.out(), "header")["sources"][0]["granted"];
    return std::stoull(granted["buffer_bytes"].get<std::string>()) < 30'000'000;
  };
  // The daemon is stopped until all have connected, or slow clients would come one by one.
  const auto sockets = [this] {
    return std::ranges::count(Words(Contents("/proc/net/unix")), daemon().socket());
  };
  daemon().process().Signal(SIGSTOP);
  std::deque<Process> crowd;
  while (crowd.size() < 20) crowd.emplace_back(trace);
  EXPECT_TRUE(WaitUntil([&] { return sockets() > 20; }));
  daemon().process().Signal(SIGCONT);
  const auto smaller = std::ranges::count_if(crowd, is_smaller);
  EXPECT_GT(smaller, 0);
  EXPECT_LE(smaller, 12);
  Process latecomer(trace);
  EXPECT_FALSE(is_smaller(latecomer));

  for (Process& client : crowd) client.Signal(SIGINT);
  const auto was_told = [](Process& client) {
    return client.Wait().err.find("many traces are starting at once") != std::string::npos;
  };
  EXPECT_EQ(std::ranges::count_if(crowd, was_told), smaller);
}

TEST_F(HostTraceEvents, ACountThatHadToMergeValuesSaysSoInItsJson) {
  const Outcome outcome =
      Ctl(kRoot, JsonTrace({"-e", kLseek, "--view", "count", "--by", "offset", "--limit", "1", "--",
                            Workload("lseek_loop"), "400000"}));
  const Json note = RowsOfType(outcome.out, "note").at(0);
  EXPECT_EQ(note["code"], "approximated");
  EXPECT_THAT(note["text"].get<std::string>(), HasSubstr("the rarest are in [other]"));
  EXPECT_THAT(outcome.err, HasSubstr("the rarest are in [other]"));
}

TEST_F(HostTraceEvents, RefusesWithTheReason) {
  EXPECT_THAT(Refusal(kPlainUser, {"-e", "sched:sched_switch", "--", "true"}),
              HasSubstr("needs scope host"));
  EXPECT_THAT(Refusal(kPlainUser, {"-e", "kprobe:vfs_read", "--", "true"}),
              HasSubstr("needs scope host"));
  EXPECT_THAT(Refusal(kPlainUser, {"--function", "vfs_read", "--", "true"}),
              HasSubstr("needs scope host"));
  EXPECT_THAT(Refusal(kPlainUser, {"-e", kLseek, "--stack", "--", "true"}),
              HasSubstr("--user-stack"));
  EXPECT_THAT(Refusal(kRoot, {"-e", "sched:sched_swich", "--", "true"}),
              HasSubstr("sched:sched_switch"));
  EXPECT_THAT(Refusal(kRoot, {"-e", "irq:sched_switch", "--", "true"}),
              HasSubstr("sched:sched_switch"));
  EXPECT_THAT(Refusal(kRoot, {"-e", "../events:enable", "--", "true"}), HasSubstr("has no event"));
}

TEST_F(HostTraceEvents, TheNextStartRemovesWhatACrashLeftAndNothingElse) {
  const std::string by_hand = TracefsPath(fmt::format("instances/tracerd_by_hand_{}", getpid()));
  ASSERT_EQ(mkdir(by_hand.c_str(), 0700), 0);
  const std::shared_ptr<void> remove(nullptr, [&](void*) { EXPECT_EQ(rmdir(by_hand.c_str()), 0); });
  GatedWorkload workload(kRoot, "lseek_loop", {"10"});
  const Args args = JsonTrace({"-e", kLseek, "-p", workload.pid_text()});
  Daemon other;
  Process survivor = other.StartCtl(kRoot, args);
  Process victim = StartCtl(kRoot, args);
  ASSERT_TRUE(Armed(survivor) && Armed(victim));
  const pid_t crashed = daemon().pid();
  ASSERT_THAT(TracefsObjectsOf(crashed), testing::Not(IsEmpty()));

  daemon().Crash();
  daemon().Start();
  EXPECT_TRUE(WaitUntil([&] { return TracefsObjectsOf(crashed).empty(); }));
  workload.RunToEnd();
  EXPECT_EQ(RowsOfType(survivor.Wait().out, "event").size(), 10);
}

TEST_F(HostTraceEvents, ListsWhatEachCallerMayUse) {
  EXPECT_THAT(Ctl(kRoot, {"list", "events", "sched:*"}).out, HasSubstr("sched:sched_switch"));
  const std::string own = Ctl(kPlainUser, {"list", "events"}).out;
  EXPECT_THAT(own, HasSubstr(kLseek));
  EXPECT_THAT(own, testing::Not(HasSubstr("sched:sched_switch")));
  EXPECT_THAT(Ctl(kPlainUser, {"list", "options"}).out, HasSubstr("sym-offset"));
  const std::string program = Workload("probe_targets");
  EXPECT_THAT(Ctl(kPlainUser, {"list", "functions", program + ":Sc*"}).out,
              HasSubstr(program + ":Scale"));
  EXPECT_THAT(Ctl(kPlainUser, {"list", "probes", "usdt:" + program}).out, HasSubstr(":demo:step"));
  EXPECT_THAT(Ctl(kPlainUser, {"doctor"}).out, HasSubstr("syscall events"));
}

}  // namespace
}  // namespace tracerd::rig
