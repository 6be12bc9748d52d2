// One plain user at every one of the default limits at once.
#include <sys/resource.h>

#include <bit>

#include "daemon/host/cpus.h"
#include "daemon/service/config.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "tests/integration/api_client.h"
#include "tests/integration/stress/stress.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kThreads = 16;
// Amounts come in steps, such as buffers in powers of two. Less than this part of a limit is left.
constexpr uint64_t kSlack = 16;

// The parameter caps the daemon's open files, which lowers some of the limits.
class HostQuotas : public StressTest, public testing::WithParamInterface<uint64_t> {
 protected:
  struct Way {
    // A field of Limit in config.proto.
    std::string key;
    Resource resource;
    // Takes what is left, and gives the refusal of more.
    std::function<Status(Resource)> fill;
  };
  // In this order, since every session takes a little of several.
  std::vector<Way> Ways() {
    return {{"probes", Resource::kProbes, WithSessions([this](uint64_t) {
               return fmt::format("sources.calls.functions = '{}:f[01]*'", program_);
             })},
            {"sample_rate", Resource::kSampleRate, WithSessions([](uint64_t) {
               return "sources = [{samples.period = 20000, samples.event = 'cpu-clock'},"
                      "{samples.period = 20000, samples.event = 'cpu-clock'}]";
             })},
            {"buffer_bytes", Resource::kBuffer, WithSessions([](uint64_t bytes) {
               return fmt::format("buffers.size = '{}'\nsources.events.select.name = '{}'",
                                  std::bit_floor(bytes / OnlineCpus().size()), kLseek);
             })},
            {"fds", Resource::kFds, WithSessions([](uint64_t fds) {
               return fmt::format("sources.counters.events = '{}'",
                                  fmt::join(Args(fds / kThreads, "page-faults"), ","));
             })},
            {"history_bytes", Resource::kHistory, WithSessions([](uint64_t bytes) {
               return fmt::format("keep_bytes = '{}'\nsources.attachments.method = 'proc'", bytes);
             })},
            {"sessions", Resource::kSessions, [this](Resource) { return FillSessions(); }},
            {"connections", Resource::kConnections, [this](Resource) { return FillCalls(); }}};
  }

  void SetUp() override {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    const uint64_t open_files = std::min<uint64_t>(files.rlim_max, GetParam());
    const QuotaLimits limits = LimitsOf(DefaultConfig(), open_files);
    for (size_t i = 0; i < kResourceCount; ++i) {
      limits_[i] = std::min(limits.own[i], limits.total[i] / 2);
    }
    StartDaemon({.launcher = {"prlimit", fmt::format("--nofile={}", open_files)}});
    connection_ = ConnectAs(kPlainUser, daemon());
    ASSERT_TRUE(idle_.WaitForOut("ready"));
  }

  uint64_t Limit(Resource resource) const { return limits_[static_cast<size_t>(resource)]; }
  uint64_t Used(Resource resource) {
    const uint64_t used =
        MetricValue(Ctl(kRoot, {"metrics"}).out,
                    fmt::format("tracerd_quota_used{{resource=\"{}\"}}", ResourceName(resource)));
    // Less the connection and the call that ask.
    return resource == Resource::kConnections ? used - 2 : used;
  }
  bool IsFull(Resource resource) {
    return Used(resource) >= Limit(resource) - Limit(resource) / kSlack;
  }
  // From here on the probes, the events and the samples all fire as fast as they can.
  void LetTheTargetRun() { single_.CloseInput(); }

 private:
  Status Detach(const std::string& toml) {
    v1::SessionSpec spec = SpecOf(toml, idle_.pid());
    spec.set_name(fmt::format("s{}", ++sessions_));
    if (spec.keep_bytes() == 0) spec.set_keep_bytes(64 * kKiB);
    if (!spec.has_buffers()) spec.mutable_buffers()->set_size_bytes(64 * kKiB);
    // One thread keeps the fds of rings and probes few.
    if (!spec.sources(0).has_counters()) spec.mutable_target()->set_pids(0, single_.pid());
    return OpenSession(*connection_, spec).status();
  }

  // `asking_for` gives the spec of a session that takes up to that amount.
  std::function<Status(Resource)> WithSessions(
      const std::function<std::string(uint64_t)>& asking_for) {
    return [this, asking_for](Resource resource) {
      while (!IsFull(resource)) {
        const uint64_t left = Limit(resource) - Used(resource);
        const Status status = Detach(asking_for(left - Limit(resource) / kSlack / 2));
        if (!status.ok()) return Failed("refused below the limit: {}", MessageOf(status));
      }
      return Detach(asking_for(Limit(resource) / 4));
    };
  }

  Status FillSessions() {
    for (uint64_t i = 0; i <= Limit(Resource::kSessions); ++i) {
      RETURN_IF_ERROR(Detach("sources.attachments.method = 'proc'"));
    }
    return OkStatus();
  }

  // Half with connections that say nothing, and half with subscribers that do not read.
  Status FillCalls() {
    const uint64_t limit = Limit(Resource::kConnections);
    while (sockets_.size() < limit / 2) sockets_.push_back(SocketAs(kPlainUser, daemon()));
    EXPECT_TRUE(WaitUntil([&] { return Used(Resource::kConnections) == 1 + sockets_.size(); }));
    while (streams_.size() < limit) {
      ASSIGN_OR_RETURN(OpenStream stream, WatchSession(*connection_, "s1"));
      streams_.push_back(std::move(stream));
    }
    return OkStatus();
  }

  const std::string program_ = temp_.Copy(Workload("many_functions"), "many_functions");
  const ProcessOptions gated_{.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true};
  Process idle_{{program_, std::to_string(kThreads - 1)}, gated_};
  Process single_{{program_, "0", "busy"}, gated_};
  Amounts limits_{};
  int sessions_ = 0;
  std::unique_ptr<Connection> connection_;
  std::vector<Fd> sockets_;
  std::vector<OpenStream> streams_;
};

TEST_P(HostQuotas, OneUserAtEveryLimitStopsNobodyElse) {
  const google::protobuf::Descriptor& limit = *config::Limit::descriptor();
  const std::vector<Way> ways = Ways();
  for (int i = 0; i < limit.field_count(); ++i) {
    ASSERT_EQ(std::ranges::count(ways, limit.field(i)->name(), &Way::key), 1)
        << "add a way to reach the limit " << limit.field(i)->name();
  }
  for (const Way& way : ways) {
    const Status refusal = way.fill(way.resource);
    ASSERT_TRUE(absl::IsResourceExhausted(refusal)) << way.key << ": " << refusal;
    EXPECT_THAT(MessageOf(refusal), testing::ContainsRegex(fmt::format(
                                        "limits.(own|total).{}", ResourceName(way.resource))));
  }
  for (const Way& way : ways) {
    fmt::print("{}: {} of {}\n", way.key, Used(way.resource), Limit(way.resource));
    EXPECT_TRUE(IsFull(way.resource)) << way.key;
  }
  EXPECT_THAT(Ctl(kPlainUser, {"doctor"}).err, HasSubstr("limit on connections"));

  LetTheTargetRun();
  ASSERT_TRUE(WaitUntil([&] {
    return std::ranges::count_if(Sessions(daemon()),
                                 [](const Json& session) { return session["rows"] > 1000; }) >= 2;
  }));
  for (const User& user : {kOtherUser, kRoot}) {
    const uint64_t start_ns = NowNs();
    const auto run = [&](const Args& args) {
      const Outcome outcome =
          Ctl(user, Args{args[0], "--format", "json"} + Args(args.begin() + 1, args.end()));
      EXPECT_EQ(outcome.status, 0) << outcome;
      return outcome.out;
    };
    const Args seeks = {"--", Workload("lseek_loop"), "10"};
    EXPECT_EQ(Offsets(run(Args{"trace", "-e", kLseek} + seeks)), Range(0, 10));
    EXPECT_THAT(run({"profile", "--", Workload("split_spin"), "50"}), HasSubstr("spin_heavy"));
    const std::string spin = temp_.Copy(Workload("split_spin"), fmt::format("spin{}", user.uid));
    EXPECT_EQ(
        OnlyRowOfType(run({"latency", spin + ":spin_light", "--", spin, "1"}), "latency")["count"],
        1);
    // A quarter as many fds as the first user has are always left.
    const GatedWorkload threads(user, "many_functions", {std::to_string(kThreads - 1)});
    const Args events(Limit(Resource::kFds) / 4 / kThreads - 1, "page-faults");
    run({"stat", "-e", fmt::format("{}", fmt::join(events, ",")), "--duration", "1ms", "-p",
         threads.pid_text()});
    fmt::print("uid {} ran four commands in {}\n", user.uid, FormatDuration(NowNs() - start_ns));
  }
}

using HostManyUsers = StressTest;

TEST_F(HostManyUsers, ShareAServerOnceThereAreMoreThan32) {
  std::vector<Fd> sockets;
  for (uid_t uid = 60000; uid < 60050; ++uid) sockets.push_back(SocketAs({uid}, daemon()));
  EXPECT_EQ(Ctl(kPlainUser, {"stat", "--", "true"}).status, 0);
  EXPECT_EQ(ThreadsNamed(daemon().pid(), "rpc"), 33);
  sockets.push_back(SocketAs(kRoot, daemon()));
  EXPECT_EQ(Ctl(kRoot, {"stat", "--", "true"}).status, 0);
  EXPECT_EQ(ThreadsNamed(daemon().pid(), "rpc"), 34);
}

TEST_F(HostManyUsers, CannotKeepOutANamedUserOfScopeHostWhoHasNotCalledYet) {
  StartDaemon({.config = "access.host = ['nobody', 'root']\nlimits.total.connections = 32"});
  ASSERT_EQ(Ctl(kOtherUser, {"session", "list"}).status, 0);
  // That call counts as a connection until its thread has ended.
  ASSERT_TRUE(WaitUntil([&] { return ThreadsNamed(daemon().pid(), "call") == 0; }));
  std::vector<Fd> sockets;
  for (uid_t uid = 60000; uid < 60032; ++uid) sockets.push_back(SocketAs({uid}, daemon()));
  EXPECT_EQ(Ctl(kOtherUser, {"session", "list"}).status, 1);
  EXPECT_EQ(Ctl(kPlainUser, {"session", "list"}).status, 0);
}

TEST_F(HostManyUsers, AreToldIfThereIsNoRoomToWatchTheirChildren) {
  SKIP_IF(PresentCpus().size() > 64, "with so many CPUs, stat never watches children");
  StartDaemon({.config = "limits.own.buffer = '4K'"});
  const Outcome outcome =
      Ctl(kPlainUser, {"stat", "-e", "page-faults", "--format", "json", "--", "true"});
  EXPECT_GT(OnlyRowOfType(outcome.out, "counter")["value"], 0);
  EXPECT_EQ(OnlyRowOfType(outcome.out, "note")["code"], "children_unwatched");
}

using HostSpareFds = StressTest;

// Each source would hold 128 of the programs open, in case it has to name their code.
TEST_F(HostSpareFds, TheFilesThatOneUsersTargetMapsStopNobodyElse) {
  constexpr int kOpenFiles = 1024;
  constexpr int kPrograms = 150;
  StartDaemon({.launcher = {"prlimit", fmt::format("--nofile={}", kOpenFiles)}});
  Process churn({Workload("churn"), temp_.path()}, {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(churn.WaitForOut("ready"));
  v1::SessionSpec spec = SpecOf("name = 'many'\nbuffers.size = '64K'", churn.pid());
  const size_t sources = std::clamp<size_t>(20 / OnlineCpus().size(), 1, 10);
  for (size_t i = 0; i < sources; ++i) spec.add_sources()->mutable_samples()->set_unwind("fp");
  SKIP_IF(OnlineCpus().size() > 20, "one source's rings would take more fds than the test allows");
  ASSERT_EQ(OpenSession(*ConnectAs(kPlainUser, daemon()), spec).status(), OkStatus());
  for (int round = 1; round <= kPrograms; ++round) {
    churn.Write("\n");
    ASSERT_TRUE(churn.WaitForOut(fmt::format("<{}>", round)));
  }
  EXPECT_TRUE(WaitUntil([&] { return OpenFds(daemon().pid()) < kOpenFiles / 2; }));
  const Outcome outcome =
      Ctl(kOtherUser, {"profile", "--format", "json", "--", Workload("split_spin"), "50"});
  EXPECT_THAT(outcome.out, HasSubstr("spin_heavy")) << outcome;
}

INSTANTIATE_TEST_SUITE_P(OpenFiles, HostQuotas, testing::Values(524288, 4096),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tracerd::rig
