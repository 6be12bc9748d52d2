// Many sessions, one after another and all at once.
#include "lib/base/clock.h"
#include "tests/integration/api_client.h"
#include "tests/integration/stress/footprint.h"
#include "tests/integration/stress/stress.h"
#include "tests/support/kernel_state.h"

namespace tracerd::rig {
namespace {

struct SessionKind {
  // Those that the kernel is slow to release come less often.
  int weight;
  const User* user;
  // {0} is the target's program.
  const char* sources;
  absl::StatusCode outcome = absl::StatusCode::kOk;
};

const SessionKind kKinds[] = {
    {20, &kPlainUser, "sources.counters = {{}}"},
    {10, &kRoot, "sources.counters.per_thread = true"},
    {15, &kPlainUser, "sources.samples.frequency = 4999"},
    {10, &kRoot, "sources = [{{samples.frequency = 4999}}, {{counters = {{}}}}]"},
    {10, &kPlainUser, "sources.memory.method = 'timer'"},
    {8, &kPlainUser, "sources.events.select.name = 'syscalls:sys_enter_lseek'"},
    {3, &kRoot, "sources.events.select.name = 'syscalls:sys_enter_lseek'"},
    {2, &kRoot, "sources.events.select.name = 'uprobe:{0}:step'"},
    {3, &kPlainUser, "sources.latency.functions = '{0}:step'"},
    {2, &kRoot, "sources.latency.functions = '{0}:step'"},
    {2, &kPlainUser, "sources.calls.functions = '{0}:step'"},
    {5, &kPlainUser, "sources.attachments.method = 'proc'"},
    {5, &kOtherUser, "sources.counters = {{}}", absl::StatusCode::kPermissionDenied},
    // Refused when half set up.
    {5, &kPlainUser, "sources = [{{samples = {{}}}}, {{calls.functions = '{0}:missing'}}]",
     absl::StatusCode::kNotFound}};

enum class End { kDuration, kCancel, kStop, kCount };

class HostLoad : public StressTest {
 protected:
  const SessionKind& RandomKind() {
    std::vector<const SessionKind*> weighted;
    for (const SessionKind& kind : kKinds) weighted.insert(weighted.end(), kind.weight, &kind);
    return *weighted[Random(weighted.size())];
  }

  Status RunSession(v1::SessionSpec spec, const User& user, End end) {
    if (end == End::kDuration) spec.set_duration_ns(5 * kMillisecond);
    if (end == End::kStop) spec.set_name("detached");
    const auto connection = ConnectAs(user, daemon());
    ASSIGN_OR_RETURN(const OpenStream stream, OpenSession(*connection, spec));
    if (end == End::kCancel) return OkStatus();
    if (end == End::kStop) RETURN_IF_ERROR(StopSession(*connection, spec.name()));
    ASSIGN_OR_RETURN(const v1::Summary summary, stream.Finish());
    return summary.reason() == "error" ? Failed("{}", summary.detail()) : OkStatus();
  }

  void ExpectNothingIsHeld() {
    EXPECT_TRUE(WaitUntil([&] { return SessionThreads(daemon().pid()) == 0; }));
    EXPECT_THAT(HeldBy(daemon().pid()), testing::IsEmpty());
    // Of the quotas, only the call that asks may be left, with its connection.
    const auto used = [&] {
      const std::string metrics = Ctl(kRoot, {"metrics"}).out;
      uint64_t sum = 0;
      for (const std::string_view line : Lines(metrics)) {
        if (line.starts_with("tracerd_quota_used{")) sum += MetricValue(line, "");
      }
      return sum;
    };
    EXPECT_TRUE(WaitUntil([&] { return used() == 2; })) << Ctl(kRoot, {"metrics"}).out;
  }
};

TEST_F(HostLoad, SessionsInARowLeaveNothing) {
  const int sessions = IsLongForm() ? 10'000 : 120;
  SteadyTarget target(temp_, kPlainUser);
  // Caches and helpers end with their last session, and would take any leak with them.
  for (const User& user : {kRoot, kPlainUser}) {
    const v1::SessionSpec spec =
        SpecOf("name = 'throughout'\nkeep_bytes = '64K'\nsources.samples = {}", target.pid());
    ASSERT_EQ(OpenSession(*ConnectAs(user, daemon()), spec).status(), OkStatus());
  }
  Footprints footprints(daemon().pid());
  for (int done = 0; done < sessions; ++done) {
    // Every kind comes once at the start, so that the short form has them all.
    const SessionKind& kind = done < std::ssize(kKinds) ? kKinds[done] : RandomKind();
    const std::string sources = fmt::format(fmt::runtime(kind.sources), target.program());
    const auto end = static_cast<End>(Random(static_cast<int>(End::kCount)));
    const Status status = RunSession(SpecOf(sources, target.pid()), *kind.user, end);
    ASSERT_EQ(status.code(), kind.outcome) << done << ": " << sources << ": " << status;
    if (done % (sessions / 40) != 0) continue;
    ASSERT_TRUE(WaitUntil([&] { return SessionThreads(daemon().pid()) == 2; }));
    footprints.Sample();
  }
  fmt::print("{} sessions\n", sessions);
  footprints.ExpectLevel();
  EXPECT_TRUE(target.EndsWell());
  for (const User& user : {kRoot, kPlainUser}) {
    EXPECT_EQ(StopSession(*ConnectAs(user, daemon()), "throughout"), OkStatus());
  }
  ExpectNothingIsHeld();
}

// The helper reads the function's code from a file in which root's probe is planted.
TEST_F(HostLoad, AFunctionCanBeTimedWhileAnotherSessionProbesIt) {
  const SteadyTarget target(temp_, kPlainUser);
  const auto connection = ConnectAs(kRoot, daemon());
  const StatusOr<OpenStream> probing = OpenSession(
      *connection,
      SpecOf(fmt::format("sources.events.select.name = 'uprobe:{}:step'", target.program()),
             target.pid()));
  ASSERT_EQ(probing.status(), OkStatus());
  ASSERT_FALSE(target.CodeIsIntact());
  Process timing = StartCtl(kPlainUser, {"latency", target.program() + ":step", "--each",
                                         "--format", "json", "-p", std::to_string(target.pid())});
  EXPECT_TRUE(timing.WaitForOut("\"duration_ns\""));
}

TEST_F(HostLoad, UsersWhoHaveLeftCostNoThreads) {
  const Fd staying = SocketAs(kRoot, daemon());
  for (uid_t uid = 61000; uid < 61040; ++uid) {
    v1::ListSessionsResponse response;
    ASSERT_EQ(ConnectAs({uid}, daemon())->Call("ListSessions", v1::ListSessionsRequest(), response),
              OkStatus());
  }
  EXPECT_TRUE(WaitUntil([&] {
    SocketAs(kRoot, daemon());
    return ThreadsNamed(daemon().pid(), "rpc") <= 4;
  }));
}

// With the default limits, under which a plain user has 16 sessions.
TEST_F(HostLoad, SixtyFourSessionsAtOnceEachGetEveryEvent) {
  constexpr int kEvents = 500;
  std::deque<GatedWorkload> targets;
  std::deque<Process> traces;
  std::deque<Process> stats;
  for (const User& user : {kRoot, kPlainUser, kOtherUser, User{65532}}) {
    const Process& target = targets.emplace_back(user, "lseek_loop", Args{std::to_string(kEvents)});
    const Args options = {"-e", kLseek, "--format", "json", "-p", target.pid_text()};
    for (int i = 0; i < 8; ++i) {
      traces.emplace_back(daemon().CtlCommand(Args{"trace", "--buffer-size", "256K"} + options),
                          ProcessOptions{.user = user});
      stats.emplace_back(daemon().CtlCommand(Args{"stat"} + options), ProcessOptions{.user = user});
    }
  }
  for (std::deque<Process>* clients : {&traces, &stats}) {
    for (Process& client : *clients) ASSERT_TRUE(client.WaitForOut("header"));
  }
  EXPECT_EQ(Sessions(daemon()).size(), 64);
  fmt::print("64 sessions: {} fds, {} KiB\n", OpenFds(daemon().pid()),
             StatusKiB(daemon().pid(), "RssAnon"));
  for (Process& target : targets) target.CloseInput();
  for (Process& client : traces) EXPECT_TRUE(Offsets(client.Wait().out) == Range(0, kEvents));
  for (Process& client : stats) {
    EXPECT_EQ(OnlyRowOfType(client.Wait().out, "counter")["value"], kEvents);
  }
  ExpectNothingIsHeld();
}

}  // namespace
}  // namespace tracerd::rig
