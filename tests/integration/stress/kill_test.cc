// SIGKILL for the client, the helper or the daemon, at random moments of a session's life.
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tests/integration/stress/stress.h"
#include "tests/support/kernel_state.h"

namespace tracerd::rig {
namespace {

using ::testing::IsEmpty;

enum Victim { kClient, kHelper, kDaemon, kVictims };
enum Phase { kSetUp, kRunning, kTeardown, kPhases };
constexpr const char* kVictimNames[] = {"client", "helper", "daemon"};
constexpr const char* kPhaseNames[] = {"set-up", "running", "teardown"};

struct Command {
  const User* user;
  Args args;
  // How long each phase took when it was last seen whole, and whether a helper ran in it.
  std::array<uint64_t, kPhases> phase_ns{};
  std::array<bool, kPhases> has_helper{};
};

// One session, watched from outside. It is in set-up from the start of its thread to its header,
// runs until its duration is over, and is torn down until its thread ends.
class WatchedSession {
 public:
  WatchedSession(const Daemon& daemon, const Command& command, pid_t target)
      : daemon_(daemon.pid()),
        client_(daemon.CtlCommand(command.args + Args{"-p", std::to_string(target), "--duration",
                                                      fmt::format("{}ns", DurationNs()), "--format",
                                                      "json"}),
                {.user = *command.user}) {}

  Process& client() { return client_; }

  // -1 before the session, and kPhases after it.
  int CurrentPhase() {
    const bool had_exited = !client_.Running();
    if (end_ns_ == kNever) {
      const std::string out = client_.out();
      if (const size_t end = out.find('\n'); end != std::string::npos) {
        end_ns_ = Json::parse(out.substr(0, end))["start_ns"].get<uint64_t>() + DurationNs();
      }
    }
    if (SessionThreads(daemon_) == 0) return end_ns_ != kNever || had_exited ? kPhases : -1;
    if (end_ns_ == kNever) return kSetUp;
    return NowNs() < end_ns_ ? kRunning : kTeardown;
  }

  // Some phases are shorter than WaitUntil's pauses.
  void AwaitPhase(int phase, const std::function<void()>& meanwhile = [] {}) {
    const auto deadline = std::chrono::steady_clock::now() + Scaled(kDefaultTimeout);
    while (CurrentPhase() < phase) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "stuck before phase " << phase;
      meanwhile();
      usleep(InGuest() ? 50'000 : 500);
    }
  }

 private:
  static uint64_t DurationNs() { return InGuest() ? 500 * kMillisecond : 100 * kMillisecond; }

  const pid_t daemon_;
  Process client_;
  uint64_t end_ns_ = kNever;
};

class KillTest : public StressTest {
 protected:
  // Each round has one kill that is seen to fall in the phase that it was meant for.
  void Run(std::vector<Command> commands, const std::vector<std::pair<Victim, Phase>>& aims,
           size_t rounds) {
    for (Command& command : commands) ASSERT_NO_FATAL_FAILURE(RunUnharmed(command));
    int hits[kVictims][kPhases] = {};
    size_t misses = 0;
    bool hit = true;
    for (size_t round = 0; round < rounds;) {
      const auto [victim, phase] = aims[round % aims.size()];
      std::vector<const Command*> fitting;
      for (const Command& command : commands) {
        if (victim != kHelper || command.has_helper[phase]) fitting.push_back(&command);
      }
      // A helper may outlast its session too briefly to have been seen.
      if (fitting.empty()) fitting.push_back(&commands[Random(commands.size())]);
      // In turn, so that each command meets each aim; but one may be too quick to hit.
      const Command& command = *fitting[hit ? round % fitting.size() : Random(fitting.size())];
      SCOPED_TRACE(fmt::format("round {}: the {} in {} of `{}` as uid {}", round,
                               kVictimNames[victim], kPhaseNames[phase],
                               fmt::join(command.args, " "), command.user->uid));
      hit = RunAndKill(command, victim, phase);
      ASSERT_FALSE(HasFailure());
      hits[victim][phase] += hit;
      ++(hit ? round : misses);
      ASSERT_LT(misses, 100 + 5 * rounds) << "the kills keep missing their phase";
    }
    for (int victim = 0; victim < kVictims; ++victim) {
      fmt::print("{}: {} kills in set-up, {} running, {} in teardown\n", kVictimNames[victim],
                 hits[victim][kSetUp], hits[victim][kRunning], hits[victim][kTeardown]);
    }
    fmt::print("{} more tries missed their phase, and were checked too\n", misses);
    if (IsLongForm()) RunUnharmed(commands.front());
    EXPECT_TRUE(target_.EndsWell());
  }

  std::string Step() const { return target_.program() + ":step"; }
  virtual void ExpectNoGlobalChange() {}

  SteadyTarget target_{temp_, kPlainUser};

 private:
  void RunUnharmed(Command& command) {
    WatchedSession session(daemon(), command, target_.pid());
    session.AwaitPhase(kSetUp);
    for (int phase = 0; phase < kPhases; ++phase) {
      const uint64_t start_ns = NowNs();
      session.AwaitPhase(phase + 1,
                         [&] { command.has_helper[phase] |= !HelpersOf(daemon().pid()).empty(); });
      command.phase_ns[phase] = NowNs() - start_ns;
    }
    const Outcome outcome = session.client().Wait();
    ASSERT_EQ(outcome.status, 0) << fmt::format("{}\n", fmt::join(command.args, " ")) << outcome;
  }

  // True if the victim was there, and the session was in that phase.
  bool RunAndKill(const Command& command, Victim victim, Phase phase) {
    const pid_t pid = daemon().pid();
    WatchedSession session(daemon(), command, target_.pid());
    session.AwaitPhase(phase);
    std::this_thread::sleep_for(std::chrono::nanoseconds(Random(command.phase_ns[phase] + 1)));
    const BpfObjects bpf = BpfObjectsOf(pid);
    std::vector<Fd> helpers;
    for (const pid_t helper : HelpersOf(pid)) helpers.emplace_back(OpenPidfd(helper));

    bool hit = session.CurrentPhase() == phase;
    if (victim == kClient) {
      hit = session.client().Stop(SIGKILL).status == 128 + SIGKILL && hit;
    } else if (victim == kHelper) {
      hit = !helpers.empty() && Signal(helpers.front(), SIGKILL) && hit;
      // The daemon starts another, so the session has nothing to complain of.
      const Outcome outcome = session.client().Wait();
      EXPECT_EQ(outcome.status, 0) << outcome;
    } else {
      daemon().Crash();
      EXPECT_THAT(session.client().Wait().status, testing::AnyOf(0, 1));
      if (Random(2) == 0) {
        EXPECT_EQ(RunProgram({Binary("tracerd"), "--cleanup"}).status, 0);
        ExpectNothingLeft(pid, bpf, helpers);
      }
      daemon().Start();
    }
    ExpectNothingLeft(pid, bpf, helpers);
    EXPECT_TRUE(by_hand_.StillRecords());
    return hit;
  }

  void ExpectNothingLeft(pid_t pid, const BpfObjects& bpf, const std::vector<Fd>& helpers) {
    EXPECT_TRUE(WaitUntil([&] { return SessionThreads(pid) == 0; }));
    EXPECT_THAT(HeldBy(pid), IsEmpty());
    // The kernel frees these a moment after their last fd.
    EXPECT_TRUE(WaitUntil([&] {
      return std::ranges::none_of(AllBpfObjects(),
                                  [&](const auto& id) { return bpf.contains(id); });
    })) << testing::PrintToString(bpf);
    for (const Fd& helper : helpers) EXPECT_TRUE(WaitUntil([&] { return HasExited(helper); }));
    EXPECT_TRUE(WaitUntil([&] { return target_.CodeIsIntact(); }));
    ExpectNoGlobalChange();
  }

  // A pidfd, since the daemon may reap a helper at any time, and its pid become another's.
  static int OpenPidfd(pid_t pid) { return static_cast<int>(syscall(SYS_pidfd_open, pid, 0)); }
  static bool Signal(const Fd& pidfd, int signal) {
    return syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0) == 0;
  }
  static bool HasExited(const Fd& pidfd) {
    pollfd exit{.fd = pidfd.get(), .events = POLLIN};
    return !pidfd.valid() || poll(&exit, 1, 0) > 0;
  }

  HandMadeProbe by_hand_{temp_};
};

std::vector<std::pair<Victim, Phase>> EveryAim() {
  std::vector<std::pair<Victim, Phase>> aims;
  for (const Victim victim : {kDaemon, kClient, kHelper}) {
    for (const Phase phase : {kSetUp, kRunning, kTeardown}) aims.emplace_back(victim, phase);
  }
  return aims;
}

using HostKills = KillTest;

TEST_F(HostKills, LeaveNothingBehind) {
  Run({{&kRoot, {"trace", "-e", kLseek}},
       {&kRoot, {"trace", "-e", "uprobe:" + Step(), "--user-stack"}},
       {&kRoot, {"latency", Step()}},
       {&kRoot, {"latency", Step(), "--uretprobe"}},
       {&kRoot, {"profile"}},
       {&kPlainUser, {"trace", "-e", "uprobe:" + Step()}},
       {&kPlainUser, {"latency", Step(), "--by", "caller"}},
       {&kPlainUser, {"calls", Step(), "--profile"}},
       {&kPlainUser, {"mem", "--method", "timer"}},
       {&kPlainUser, {"stat", "-e", kLseek}}},
      EveryAim(), IsLongForm() ? 200 : 18);
}

class GuestKills : public KillTest {
 protected:
  // Values that are not the defaults, so that to reset them is not to restore them.
  GuestKills() {
    Set("max_graph_depth", "7");
    Set("set_graph_function", "vfs_write\n");
    settings_ = GlobalSettings();
  }
  ~GuestKills() override {
    Set("max_graph_depth", "0");
    Set("set_graph_function", "");
  }

  void ExpectNoGlobalChange() override {
    // Some of those at the start may have been an earlier test's, which the kernel had yet to free.
    EXPECT_TRUE(WaitUntil([&] { return std::ranges::includes(bpf_, AllBpfObjects()); }));
    if (WaitUntil([&] { return GlobalSettings() == settings_; })) return;
    for (const auto& [file, value] : GlobalSettings()) EXPECT_EQ(value, settings_[file]) << file;
  }

 private:
  static void Set(const char* file, std::string_view value) {
    EXPECT_EQ(WriteFile(TracefsPath(file), value), OkStatus());
  }

  const BpfObjects bpf_ = AllBpfObjects();
  std::map<std::string, std::string> settings_;
};

TEST_F(GuestKills, LeaveNothingBehindAndRestoreGlobalSettings) {
  // Any deeper, and the kernel patches all of its functions, which takes long under emulation.
  const Command graph = {&kRoot,
                         {"trace", "--graph", "null_lseek", "--depth", "1", "--slower-than", "1us",
                          "-e", "kprobe:null_lseek"}};
  if (!IsLongForm()) return Run({graph}, {{kDaemon, kRunning}}, 1);
  // Each command meets each aim once. A helper has no kernel state.
  Run({graph,
       {&kRoot, {"trace", "--function", "null_lseek"}},
       {&kRoot, {"trace", "-e", "kretprobe:null_lseek", "-e", "uprobe:" + Step()}},
       {&kRoot, {"latency", "null_lseek", "--method", "fentry"}},
       {&kRoot, {"latency", "null_lseek", "--method", "kprobe"}},
       {&kRoot, {"latency", "null_lseek", "--method", "tracefs"}},
       {&kRoot, {"bpf", "--stats"}}},
      {{kDaemon, kRunning},
       {kClient, kSetUp},
       {kDaemon, kTeardown},
       {kClient, kRunning},
       {kDaemon, kSetUp},
       {kClient, kTeardown}},
      42);
}

}  // namespace
}  // namespace tracerd::rig
