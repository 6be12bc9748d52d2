// Standing sessions and a history, on a program whose tasks and binaries come and go, with scrapes,
// queries and subscribers.
#include "lib/base/clock.h"
#include "tests/integration/api_client.h"
#include "tests/integration/stress/footprint.h"
#include "tests/integration/stress/stress.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

constexpr uint64_t kLongRoundNs = 100 * kMillisecond;
constexpr int kLongRounds = kHour / kLongRoundNs;
// The daemon remembers up to 16,384 past processes, and a round starts one. That would take half of
// the hour, so these rounds run before it, without a pause.
constexpr int kFillingRounds = 18'000;
// The cache of open files takes about 400 rounds to fill, which it must do in the first half.
constexpr int kShortRounds = 1000;
constexpr int kRoundsBetweenVisits = 20;

// The buffer and the history are tiny, so that rows are lost at both stages.
constexpr char kTraceSpec[] =
    "buffers.size = '16K'\nkeep_bytes = '256K'\n"
    "sources.events.select.name = 'syscalls:sys_enter_lseek'\n";
constexpr char kProfile[] = "keep_bytes = '256K'\nsources.samples.frequency = 999\n";
constexpr char kStatSpec[] =
    "keep_bytes = '64K'\nsources.counters.events = ['syscalls:sys_enter_lseek', 'task-clock']\n";
constexpr char kMemory[] =
    "keep_bytes = '256K'\nsources.memory = {method = 'faults', period = 20}\n";

class HostSoak : public StressTest {
 protected:
  HostSoak()
      : churn_(tree_.In("churn.service", {Workload("churn"), temp_.path()}, kPlainUser),
               {.interactive = true}) {}

  void SetUp() override {
    ASSERT_TRUE(churn_.WaitForOut("ready"));
    const auto standing = [&](std::string_view name, const std::string& rest) {
      return fmt::format("[[sessions]]\nname = '{}'\npublish = true\ntarget.pids = {}\n{}", name,
                         churn_.pid(), rest);
    };
    const std::string history =
        fmt::format("state_directory = '{}'\n[history]\nenabled = true\ntarget.cgroup = '{}'\n",
                    state_.Path("state"), tree_.Make(""));
    StartDaemon(
        {.config = history + kHttp + standing("trace", kTraceSpec) + standing("stat", kStatSpec) +
                   standing("profile", std::string("publish_profile = true\n") + kProfile)});
    http_ = AddressOf(daemon(), "HTTP");
    // Root's trace goes through tracefs, and a plain user's through perf.
    const auto connection = ConnectAs(kPlainUser, daemon());
    for (const auto& [name, toml] : {std::pair("trace", kTraceSpec), std::pair("profile", kProfile),
                                     std::pair("memory", kMemory)}) {
      v1::SessionSpec spec = SpecOf(toml, churn_.pid());
      spec.set_name(name);
      ASSERT_EQ(OpenSession(*connection, spec).status(), OkStatus());
    }
    ASSERT_TRUE(WaitForSessions(daemon(), 7));
  }

  Args Curl(const std::string& path) { return {"curl", "-fsS", "--noproxy", "*", http_ + path}; }
  std::string Scrape() {
    const Outcome outcome = RunProgram(Curl("/metrics"));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  // A subscriber that never reads after the header. It pushes out the oldest of its kind.
  void AddVisitor() {
    const auto& [user, session] = kWatched[Random(std::size(kWatched))];
    Visitor& visitor = visitors_.emplace_back(ConnectAs(*user, daemon()));
    visitor.stream = WatchSession(*visitor.connection, session);
    EXPECT_EQ(visitor.stream.status(), OkStatus());
    if (visitors_.size() > 3) visitors_.pop_front();
  }

  struct Visitor {
    std::unique_ptr<Connection> connection;
    StatusOr<OpenStream> stream = Failed("not opened yet");
  };
  static constexpr std::pair<const User*, const char*> kWatched[] = {
      {&kRoot, "trace"},      {&kRoot, "profile"},      {&kRoot, "stat"},
      {&kPlainUser, "trace"}, {&kPlainUser, "profile"}, {&kPlainUser, "memory"}};

  TempDir state_;
  CgroupTree tree_;
  Process churn_;
  std::string http_;
  std::deque<Visitor> visitors_;
};

// A subscriber to a trace from its start to its end.
class Accountant : public Process {
 public:
  Accountant(const Daemon& daemon, const User& user, bool stalls)
      : Process(daemon.CtlCommand(
                    {"session", "attach", "trace", "--view", "count", "--format", "json"}),
                {.user = user}),
        label_(fmt::format("{}, {}", user.uid == 0 ? "tracefs" : "perf",
                           stalls ? "stalling" : "reading")),
        stalls_(stalls) {
    EXPECT_TRUE(WaitForOut("header"));
  }

  void SetStalled(bool stalled) {
    if (stalls_) Signal(stalled ? SIGSTOP : SIGCONT);
  }

  void ExpectBalance(uint64_t produced) {
    SetStalled(false);
    const std::string out = Wait().out;
    const Json summary = OnlyRowOfType(out, "summary");
    std::map<std::string, uint64_t> lost;
    for (const Json& loss : summary["losses"]) lost[loss["stage"]] += loss.value("count", 0);
    uint64_t counted = 0;
    for (const Json& row : RowsOfType(out, "event_count")) counted += row["count"].get<uint64_t>();
    fmt::print("{:<18} delivered {}, lost in the kernel {}, lost by the subscriber {}\n", label_,
               counted, lost["kernel"], lost["subscriber"]);
    EXPECT_EQ(summary["delivered"], counted) << label_;
    EXPECT_EQ(counted + summary["lost"].get<uint64_t>(), produced) << label_;
    EXPECT_EQ(summary["unknown_loss"], false) << label_;
    EXPECT_GT(lost["kernel"], 0) << label_;
    if (stalls_ && IsLongForm()) EXPECT_GT(lost["subscriber"], 0) << label_;
  }

 private:
  std::string label_;
  bool stalls_;
};

TEST_F(HostSoak, FdsAndMemoryLevelOffAndTheAccountsBalance) {
  std::deque<Accountant> accountants;
  for (const User& user : {kRoot, kPlainUser}) {
    for (const bool stalls : {false, true}) accountants.emplace_back(daemon(), user, stalls);
  }
  const int filling_rounds = IsLongForm() ? kFillingRounds : 0;
  const int rounds = filling_rounds + (IsLongForm() ? kLongRounds : kShortRounds);
  const int rounds_in_stall = IsLongForm() ? 500 : kShortRounds / 2;
  Footprints footprints(daemon().pid());
  std::optional<Process> pull;
  auto due = std::chrono::steady_clock::now();
  for (int round = 1; round <= rounds && !HasFailure(); ++round) {
    churn_.Write("\n");
    const bool is_filling = round <= filling_rounds;
    if (is_filling) {
      due = std::chrono::steady_clock::now();
    } else if (IsLongForm()) {
      due += std::chrono::nanoseconds(kLongRoundNs);
      std::this_thread::sleep_until(due);
    }
    if (round % kRoundsBetweenVisits != 0) continue;
    ASSERT_TRUE(churn_.WaitForOut(fmt::format("<{}>", round)));
    if (!is_filling) footprints.Sample();
    AddVisitor();
    if (round % (5 * kRoundsBetweenVisits) == 0) Scrape();
    if (round % rounds_in_stall != 0) continue;
    for (Accountant& one : accountants) one.SetStalled(round / rounds_in_stall % 2 == 1);
    // The short form may end before anything is on disk.
    if (IsLongForm())
      EXPECT_EQ(Ctl(kRoot, {"history", "--since", "-5m", "--format", "folded"}).status, 0);
    if (pull) EXPECT_EQ(pull->Wait().status, 0);
    pull.emplace(Curl("/debug/pprof/profile?seconds=1"));
  }
  ASSERT_FALSE(HasFailure());
  EXPECT_EQ(pull->Wait().status, 0);
  const uint64_t produced = ParseInteger<uint64_t>(Words(churn_.out()).back()).value();
  fmt::print("{} rounds produced {} events\n", rounds, produced);

  // A session's series end with it, so they are read first.
  const auto counted = [&] {
    return MetricValue(
        Scrape(), "tracerd_counted_total{session=\"stat\",event=\"syscalls:sys_enter_lseek\"}");
  };
  EXPECT_TRUE(WaitUntil([&] { return counted() == produced || HasFailure(); })) << counted();
  EXPECT_GT(MetricValue(Scrape(), "tracerd_samples_total{session=\"profile\""), 0);
  churn_.CloseInput();
  EXPECT_EQ(churn_.Wait().status, 0);
  for (Accountant& accountant : accountants) accountant.ExpectBalance(produced);
  footprints.ExpectLevel();
}

}  // namespace
}  // namespace tracerd::rig
