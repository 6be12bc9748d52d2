// A plain user attaches to a process that has too many threads for events of their own.
#include "daemon/kernel/perf/attach.h"
#include "tests/support/crowd.h"
#include "tests/support/latency_rows.h"
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr int kRealSize = 2000;

struct Verb {
  std::string name;
  // STEP is the workload's function.
  Args args;
  size_t fds_per_thread = 0;
  void (*expect_work)(const Outcome&) = nullptr;
};

void PrintTo(const Verb& verb, std::ostream* out) { *out << verb.name; }

class CrowdTest : public DaemonTest {
 protected:
  Crowd& Gather(int threads) {
    if (threads == Crowd::kSmallSize) StartDaemon({.config = Crowd::SmallFdLimit()});
    return crowd_.emplace(kPlainUser, program_, threads);
  }

  Outcome Measure(const Args& verb, const Args& commands = {"work"}) {
    const Outcome outcome = MeasureCrowd(daemon(), *crowd_, verb, [&] {
      fds_ = OpenFds(daemon().pid());
      for (const std::string& command : commands) crowd_->Do(command);
    });
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  void ExpectToWork(const Verb& verb);

  const std::string program_ = temp_.Copy(Workload("crowd"), "crowd");
  const std::string step_ = program_ + ":step";
  std::optional<Crowd> crowd_;
  // The daemon's, during the last session.
  size_t fds_ = 0;
};
using ManyThreads = CrowdTest;
using HostManyThreads = CrowdTest;
using ReleaseGuestListeners = CrowdTest;
class ReleaseGuestManyThreads : public CrowdTest, public testing::WithParamInterface<Verb> {};

std::set<int> PidsOf(const std::vector<ManagedProfile::Sample>& samples) {
  std::set<int> pids;
  for (const ManagedProfile::Sample& sample : samples) pids.insert(sample.pid);
  return pids;
}

TEST_F(HostManyThreads, AProfileNamesNewThreadsChildrenAndLibraries) {
  Gather(Crowd::kSmallSize);
  const ManagedProfile profile(Measure(
      {"profile"},
      {"work", "run " + program_ + " open", "load " + temp_.Copy(Workload("crowd_plugin"), "first"),
       "load " + temp_.Copy(Workload("crowd_other_plugin"), "other")}));
  EXPECT_EQ(PidsOf(profile.With("open_work")).size(), 2) << profile;
  EXPECT_THAT(profile.With("other_spin"), Not(IsEmpty())) << profile;
  for (const ManagedProfile::Sample& sample : profile.samples()) {
    if (sample.Find("first_spin")) EXPECT_EQ(sample.comm, "first");
    if (sample.Find("other_spin")) EXPECT_EQ(sample.comm, "other");
  }
}

TEST_F(HostManyThreads, OffCpuTimeHasEachWait) {
  Gather(Crowd::kSmallSize);
  const Outcome outcome = Measure({"profile", "--off-cpu"});
  std::vector<uint64_t> naps;
  for (const Json& sample : RowsOfType(outcome.out, "sample")) {
    if (sample["comm"] != "worker" || sample.dump().find("sleep") == std::string::npos) continue;
    naps.push_back(sample["period"]);
  }
  // A nap's timer starts a little before its thread leaves the CPU.
  EXPECT_THAT(naps, testing::SizeIs(testing::AllOf(testing::Ge(1), testing::Le(3)))) << outcome.err;
  EXPECT_THAT(naps, testing::Contains(testing::Ge(5 * kMs)));
}

TEST_F(ManyThreads, AProbeRecordsEachCallWithItsValuesAndStack) {
  Gather(Crowd::kSmallSize);
  // Before Linux 6.12, a child can lose its probes to a thread that is exiting as it starts.
  const Outcome outcome = Measure(
      {"trace", "--user-stack", "-e", "uprobe:" + step_ + "(number=arg1:s32,text=arg2:string)"},
      {"run " + program_ + " open", "work"});
  const std::vector<Json> events = RowsOfType(outcome.out, "event");
  ASSERT_EQ(events.size(), 2 * Crowd::kCalls) << outcome;
  for (size_t i = 0; i < events.size(); ++i) {
    EXPECT_EQ(events[i]["fields"]["number"], i % Crowd::kCalls + 1);
    EXPECT_EQ(events[i]["fields"]["text"], "in the open");
    EXPECT_EQ(events[i]["comm"], "worker");
    EXPECT_THAT(events[i].dump(), HasSubstr("open_work"));
  }
}

TEST_F(HostManyThreads, PythonsFramesAreCapturedBehindTheFilter) {
  constexpr char kProgram[] = R"py(
import os, threading, time
def ask_for_parent():
    while True:
        os.getppid()
        sum(range(100000))
for _ in range(100):
    threading.Thread(target=time.sleep, args=(600,)).start()
print("ready", flush=True)
ask_for_parent())py";
  StartDaemon({.config = Crowd::SmallFdLimit()});
  Process python({"/usr/bin/python3", "-c", kProgram}, {.user = kPlainUser});
  ASSERT_TRUE(python.WaitForOut("ready"));
  for (const Args& verb :
       {Args{"profile"}, Args{"trace", "--user-stack", "-e", "uprobe:libc:getppid"}}) {
    Process client = StartCtl(kPlainUser, verb + Args{"--format", "json", "-p", python.pid_text()});
    EXPECT_TRUE(client.WaitForOut("ask_for_parent"));
    EXPECT_THAT(client.Stop().out, HasSubstr(R"("attach":"filter")"));
  }
}

TEST_F(HostManyThreads, ATargetOfThreadsHasOnlyThose) {
  Crowd& crowd = Gather(Crowd::kSmallSize);
  Process client = StartCtl(kPlainUser, {"profile", "--format", "json", "-t", crowd.pid_text()});
  ASSERT_TRUE(client.WaitForOut("header"));
  crowd.Do("work");
  EXPECT_THAT(ManagedProfile(client.Stop()).With("open_work"), IsEmpty());
}

TEST_F(HostManyThreads, ADaemonInAPidNamespaceKnowsTheTargetByItsOwnIds) {
  constexpr char kScript[] = R"sh(
    nobody='setpriv --reuid=65534 --regid=65534 --clear-groups'
    mkfifo in out rows
    "$0" --socket s --config config 2>log & daemon=$!
    $nobody "$2" "$3" <in >out & crowd=$!
    exec 3>in 4<out
    read -r _ <&4
    until "$1" --socket s session list >/dev/null 2>&1; do sleep 0.05; done
    $nobody "$1" --socket s calls "$2:step" --format json -p $crowd >rows 3>&- &
    exec 5<rows
    read -r _ <&5
    printf 'work\nrun %s open\n' "$2" >&3
    exec 3>&-
    cat <&5
    kill $daemon
    wait $daemon)sh";
  temp_.Write("config", Crowd::SmallFdLimit());
  const Outcome outcome = RunProgram(
      {"unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", kScript,
       Binary("tracerd"), Binary("tracerctl"), program_, std::to_string(Crowd::kSmallSize)},
      {.directory = temp_.path()});
  SKIP_IF(outcome.err.starts_with("unshare:"), "pid namespaces are not allowed here");
  EXPECT_EQ(RowOf(outcome, "call_total", "step")["count"], 2 * Crowd::kCalls) << outcome;
}

TEST_F(HostManyThreads, APauseLeavesOutItsCallsAndNoOthers) {
  Crowd& crowd = Gather(Crowd::kSmallSize);
  const Outcome outcome = MeasureCrowd(daemon(), crowd, {"calls", step_}, [&] {
    const std::string session = Sessions(daemon(), kPlainUser).at(0)["id"].dump();
    for (const char* action : {"pause", "resume"}) {
      crowd.Do("work");
      EXPECT_EQ(Ctl(kPlainUser, {"session", action, session}).status, 0);
    }
    crowd.Do("work");
  });
  EXPECT_EQ(RowOf(outcome, "call_total", "step")["count"], 2 * Crowd::kCalls);
}

// To start afresh would take so long that a busy server would have started more.
TEST_F(HostManyThreads, AnAttachmentThatMayOverlapOpensOnlyTheLateThreads) {
  Crowd crowd(kPlainUser, program_, 3);
  std::vector<pid_t> processes = {crowd.pid()};
  std::optional<Crowd> late;
  std::vector<size_t> quotas;
  const auto take_quota = [&](size_t threads) {
    quotas.push_back(threads);
    return OkStatus();
  };
  const auto open = [&](ThreadId) {
    if (!late) processes.push_back(late.emplace(kPlainUser, program_, 2).pid());
    return OkStatus();
  };
  const auto attached = AttachToListed({.uid = kPlainUser.uid, .gid = kPlainUser.uid},
                                       [&] { return processes; }, {take_quota, open, take_quota});
  ASSERT_EQ(attached.status(), OkStatus());
  EXPECT_THAT(quotas, testing::ElementsAre(3, 2));
  EXPECT_EQ(attached->threads.size(), 5);
  EXPECT_EQ(attached->uncertain, 0);
}

void ExpectCounts(const Outcome& outcome) {
  std::map<std::string, uint64_t> counts;
  for (const Json& row : RowsOfType(outcome.out, "counter")) counts[row["event"]] = row["value"];
  EXPECT_GE(counts["task-clock"], 30 * kMs) << outcome;
  EXPECT_GE(counts["page-faults"], Crowd::kPages);
  EXPECT_LE(counts["page-faults"], 2 * Crowd::kPages);
  EXPECT_GE(counts["context-switches"], 1);
}

void ExpectSamples(const Outcome& outcome) {
  EXPECT_THAT(ManagedProfile(outcome).With("open_work"), Not(IsEmpty()));
}

void ExpectSleeps(const Outcome& outcome) { EXPECT_THAT(outcome.out, HasSubstr("nanosleep")); }

const Verb kVerbs[] = {
    {"stat", {"stat", "-e", "task-clock,page-faults,context-switches"}, 1, ExpectCounts},
    {"profile", {"profile"}, 0, ExpectSamples},
    {"off_cpu", {"profile", "--off-cpu"}, 0, ExpectSamples},
    {"mem",
     {"mem", "--method", "faults"},
     0,
     [](const Outcome& outcome) {
       EXPECT_GE(OnlyRowOfType(outcome.out, "memory")["samples"], Crowd::kPages);
     }},
    {"syscalls", {"syscalls"}, 0, ExpectSleeps},
    {"trace_syscalls", {"trace", "-e", "syscalls:*"}, 0, ExpectSleeps},
    {"trace",
     {"trace", "-e", "uprobe:STEP"},
     1,
     [](const Outcome& outcome) {
       EXPECT_EQ(RowsOfType(outcome.out, "event").size(), Crowd::kCalls);
     }},
    {"latency",
     {"latency", "STEP"},
     1,
     [](const Outcome& outcome) { EXPECT_EQ(LatencyOf(outcome, "step")["count"], Crowd::kCalls); }},
    {"calls", {"calls", "STEP"}, 1, [](const Outcome& outcome) {
       EXPECT_EQ(RowOf(outcome, "call_total", "step")["count"], Crowd::kCalls);
     }}};

void CrowdTest::ExpectToWork(const Verb& verb) {
  SCOPED_TRACE(verb.name);
  Args args = verb.args;
  if (const size_t at = args.back().find("STEP"); at != std::string::npos) {
    args.back().replace(at, std::string::npos, step_);
  }
  // The last session's fds may outlast its client.
  ASSERT_TRUE(WaitUntil([&] { return OpenFds(daemon().pid()) < 200; }));
  verb.expect_work(Measure(args));
  // Nothing takes an fd for each thread and CPU.
  const size_t cpus = PresentCpus().size();
  fmt::print("{} on {} CPUs: {} fds\n", verb.name, cpus, fds_);
  EXPECT_LE(fds_, 500 + 12 * cpus + verb.fds_per_thread * kRealSize);
}

TEST_F(HostManyThreads, EveryVerbWorksOnTwoThousand) {
  Crowd& crowd = Gather(kRealSize);
  for (const Verb& verb : kVerbs) ExpectToWork(verb);
  Process top = StartCtl(kPlainUser, {"top", "-p", crowd.pid_text()});
  EXPECT_TRUE(WaitUntil([&] {
    crowd.Do("work");
    return !top.Running() || top.out().find("open_work") != std::string::npos;
  }));
  EXPECT_THAT(top.Stop().out, HasSubstr("open_work"));
}

TEST_P(ReleaseGuestManyThreads, WorksOnTwoThousand) {
  // A guest starts with the kernel's limit of 4,096.
  StartDaemon({.launcher = {"prlimit", "--nofile=65536"}});
  Gather(kRealSize);
  ExpectToWork(GetParam());
}
INSTANTIATE_TEST_SUITE_P(, ReleaseGuestManyThreads, testing::ValuesIn(kVerbs),
                         testing::PrintToStringParamName());

// The kernel gives the newest listener to an event the first turn at filling in a shared sample.
TEST_F(ReleaseGuestListeners, AFilterChangesNoneOfAnotherSessionsSamples) {
  Gather(Crowd::kSmallSize);
  Process host = StartCtl(kRoot, {"profile", "--off-cpu", "-a", "--format", "json"});
  ASSERT_TRUE(host.WaitForOut("header"));
  ExpectSamples(Measure({"profile", "--off-cpu"}));
  const std::vector<ManagedProfile::Sample> waits = ManagedProfile(host.Stop()).With("open_work");
  EXPECT_THAT(waits, Not(IsEmpty()));
  for (const auto& wait : waits) EXPECT_THAT(wait.Path(), HasSubstr("schedule"));
}

// So few fds leave `stat` short of them well before it would choose the filter for size.
TEST_F(HostManyThreads, DoctorPromisesNoMoreThreadsThanWork) {
  StartDaemon({.config = fmt::format("limits.own.fds = {}", 1200 + 8 * PresentCpus().size())});
  const std::string report = Ctl(kPlainUser, {"doctor"}).out;
  constexpr std::string_view kPromise = "enough to attach to ";
  ASSERT_THAT(report, HasSubstr(kPromise));
  const int threads = std::stoi(report.substr(report.find(kPromise) + kPromise.size()));
  EXPECT_GT(threads, Crowd::kSmallSize);
  Gather(threads);
  for (const Args& verb : {Args{"stat"}, Args{"latency", step_}}) {
    ASSERT_TRUE(WaitForSessions(daemon(), 0, kPlainUser));
    Measure(verb);
  }
}

}  // namespace
}  // namespace tracerd::rig
