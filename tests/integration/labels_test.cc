// The labels of tasks, --by, and the targets that go by names.
#include <gmock/gmock.h>
#include <unistd.h>

#include <map>

#include "daemon/labels/label_book.h"
#include "lib/base/clock.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using testing::Pair;

using Counts = std::map<std::string, int64_t>;

const Args kTraceSeeks = {"trace", "-e", kLseek, "--filter", "fd == 100", "--format", "json"};
const std::string kOwnUnits = "user@65534.service/app.slice/";

// Adds up `field` by the values of the rows' object `object`, which are joined in the order of
// `keys`.
Counts SumBy(const std::vector<Json>& rows, const Args& keys, const std::string& field,
             const char* object = "by") {
  Counts sums;
  for (const Json& row : rows) {
    std::string name;
    for (const std::string& key : keys) {
      const Json value = row.at(object).value(key, Json());
      name += (name.empty() ? "" : " ") + (value.is_string() ? value.get<std::string>() : "-");
    }
    const int64_t amount = field.empty() ? 1 : row.at(field).get<int64_t>();
    if (amount != 0) sums[name] += amount;
  }
  return sums;
}

Counts EventsBy(const std::string& json_lines, const Args& keys) {
  return SumBy(RowsOfType(json_lines, "event"), keys, "", "labels");
}

class LabelsTest : public DaemonTest {
 protected:
  void SetUp() override { StartDaemon({.config = Config()}); }

  std::string Config() const { return fmt::format("containers_root = '{}'\n", temp_.path()); }
  static std::string Seeks(int count) {
    return fmt::format("{} {}; ", Workload("lseek_loop"), count);
  }

  // The daemon waits only briefly for a name, which a loaded machine can exceed, and then keeps it.
  void AwaitNames(const std::string& cgroup, const std::string& name, const User& user = kRoot) {
    ASSERT_TRUE(WaitUntil([&] {
      const Args command = tree_.In(cgroup, {Workload("lseek_loop"), "1"}, user);
      return Ctl(kRoot, kTraceSeeks + Args{"--"} + command).out.find(name) != std::string::npos;
    }));
  }

  // Starts a process that waits at its gate, and then seeks `count` times.
  std::unique_ptr<Process> StartSeeker(const std::string& cgroup, int count,
                                       const User& user = kRoot,
                                       const std::string& program = Workload("lseek_loop")) {
    auto process =
        std::make_unique<Process>(tree_.In(cgroup, {program, std::to_string(count)}, user),
                                  ProcessOptions{.env = {"WORKLOAD_GATE=1"}, .interactive = true});
    EXPECT_TRUE(process->WaitForOut("ready"));
    return process;
  }
  static void Finish(Process& process) {
    process.CloseInput();
    EXPECT_EQ(process.Wait().status, 0);
  }

  CgroupTree tree_;
};
using Labels = LabelsTest;
using HostLabels = LabelsTest;
using GuestLabels = LabelsTest;

TEST_F(Labels, AreRightForProcessesThatMoveChangeUserAndLiveAMoment) {
  const std::string pod = AddPodContainer(temp_, 'a', "shop", "cart-0");
  AwaitNames(pod, "cart-0");
  AwaitNames("web.service", "nobody", kPlainUser);
  const std::string script = tree_.Enter("web.service") + Seeks(3) +
                             "setpriv --reuid=65534 --regid=65534 --clear-groups " + Seeks(5) +
                             tree_.Enter(pod) + Seeks(7) + tree_.Enter("db.service/inner") +
                             Seeks(2);
  const std::string recording = temp_.Path("labels.tracer");
  const Outcome live =
      Ctl(kRoot, kTraceSeeks + Args{"-o", "-", "-o", recording, "--", "sh", "-c", script});
  ASSERT_EQ(live.status, 0) << live;
  EXPECT_THAT(EventsBy(live.out, {"user", "container", "image", "namespace", "pod"}),
              ElementsAre(Pair("nobody - - - -", 5), Pair("root - - - -", 5),
                          Pair("root app python:3 shop cart-0", 7)));
  const Outcome replayed =
      Tracerctl(kRoot, Args{"report", recording, "--view", "count", "--by", "unit,pod"} + kJson);
  EXPECT_THAT(
      SumBy(RowsOfType(replayed.out, "event_count"), {"unit", "pod"}, "count"),
      ElementsAre(Pair(fmt::format("cri-containerd-{}.scope shop/cart-0", ContainerId('a')), 7),
                  Pair("db.service -", 2), Pair("web.service -", 8)));
}

TEST_F(HostLabels, OfOneProcessChangeAtTheMomentOfItsMove) {
  // The shell's own writes, each of a telling size.
  const std::string script = tree_.Enter("a.service") + "printf %101s x >/dev/null; " +
                             tree_.Enter("b.service") + "printf %102s x >/dev/null; " +
                             tree_.Enter("a.service") + "printf %103s x >/dev/null";
  const Outcome outcome = Ctl(kRoot, {"trace", "-e", "syscalls:sys_enter_write", "--filter",
                                      "count > 100", "--format", "json", "--", "sh", "-c", script});
  Args units;
  for (const Json& event : RowsOfType(outcome.out, "event"))
    units.push_back(event["labels"]["unit"]);
  EXPECT_THAT(units, ElementsAre("a.service", "b.service", "a.service")) << outcome;
}

TEST_F(HostLabels, TimesThatHaveBeenForgottenHaveNoOwner) {
  // It is root's at first, and then takes more names than are remembered.
  Process process(
      {"sh", "-c",
       "echo ready; read _; exec setpriv --reuid=65534 --regid=65534 --clear-groups sh "
       "-c 'for i in $(seq 40); do echo n$i >/proc/self/comm; done; echo done; read _'"},
      {.interactive = true});
  ASSERT_TRUE(process.WaitForOut("ready"));
  const Caller root{.scope = Scope::kHost};
  const Target target{.kind = Target::kProcesses, .ids = {process.pid()}};
  Quotas quotas;
  LabelBook book(root, target, nullptr);
  book.KeepOrigins();
  ASSERT_EQ(book.StartJournal(quotas), OkStatus());
  const uint64_t as_root_ns = NowNs();
  process.Write("\n");
  ASSERT_TRUE(process.WaitForOut("done"));
  EXPECT_EQ(book.Find(process.pid(), NowNs()).labels->origin().owner_uid(), kPlainUser.uid);
  EXPECT_FALSE(book.Find(process.pid(), as_root_ns).labels->origin().has_owner());
}

TEST_F(HostLabels, OfAnIdThatIsUsedAgainAreForgottenLikeAnyOthers) {
  GatedWorkload parent(kRoot, "reuse_pid", {});
  const Caller root{.scope = Scope::kHost};
  const Target target{.kind = Target::kProcesses, .ids = {parent.pid()}};
  Quotas quotas;
  LabelBook book(root, target, nullptr);
  book.KeepOrigins();
  ASSERT_EQ(book.StartJournal(quotas), OkStatus());
  const uint64_t start_ns = NowNs();
  parent.Write("\n");
  ASSERT_TRUE(parent.WaitForOut(">"));
  const pid_t pid = std::stoi(parent.out().substr(parent.out().find('<') + 1));
  const auto origin_at = [&](uint64_t time_ns) { return book.Find(pid, time_ns).labels->origin(); };
  EXPECT_EQ(origin_at(start_ns).process_name(), "reuse_pid");

  // More exits than are remembered.
  for (int round = 1; round <= 83; ++round) {
    parent.Write("\n");
    ASSERT_TRUE(parent.WaitForOut(fmt::format("[{}]", round)));
    book.CatchUp();
  }
  EXPECT_EQ(origin_at(start_ns).process_name(), "second");
  EXPECT_EQ(origin_at(NowNs()).process_name(), "heir");
}

TEST_F(Labels, KeepTheTotalsOfTheDaemonApart) {
  SKIP_UNLESS(KernelAtLeast(5, 17), "before Linux 5.17, `syscalls` is refused");
  const std::string script =
      tree_.Enter("a.service") + Seeks(30) + Seeks(40) + tree_.Enter("b.service") + Seeks(5);
  const Args tail = {"--by", "unit", "--format", "json", "--", "sh", "-c", script};
  const auto expected = ElementsAre(Pair("a.service", 70), Pair("b.service", 5));
  const auto sums = [&](const Args& verb, const char* type, const char* field) {
    const Outcome outcome = Ctl(kRoot, verb + tail);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return SumBy(RowsOfType(outcome.out, type), {"unit"}, field);
  };
  EXPECT_THAT(sums({"syscalls", "-c", "-e", "lseek"}, "syscall_count", "calls"), expected);
  EXPECT_THAT(sums({"calls", "libc:lseek"}, "call_total", "count"), expected);
  EXPECT_THAT(sums({"latency", "libc:lseek"}, "latency", "count"), expected);
}

TEST_F(HostLabels, SplitAProfileInEveryFormat) {
  const std::string docker = AddDockerContainer(temp_, 'b', "=web,\"1\"");
  AwaitNames(docker, "debian:12");
  const std::string script =
      fmt::format("{}{} 300; {}{} 100", tree_.Enter(docker), Workload("named_spin"),
                  tree_.Enter("b.service"), Workload("named_spin_beta"));
  const std::string file = temp_.Path("profile.tracer");
  ASSERT_EQ(Ctl(kRoot, {"profile", "-o", file, "--", "sh", "-c", script}).status, 0);
  const auto report = [&](const Args& args) {
    return Tracerctl(kRoot, Args{"report", file} + args).out;
  };

  const Counts groups = SumBy(RowsOfType(report(Args{"--by", "container"} + kJson), "group"),
                              {"container"}, "total_samples");
  EXPECT_EQ(groups, SumBy(RowsOfType(report(kJson), "sample"), {"container"}, "", "labels"));
  EXPECT_THAT(groups, ElementsAre(Key("-"), Key("=web,\"1\"")));
  for (const Json& row :
       RowsOfType(report(Args{"--by", "unit", "--view", "flat"} + kJson), "function")) {
    if (row["function"] == "spin_beta") EXPECT_EQ(row["by"]["unit"], "b.service");
    if (row["function"] == "spin_alpha") EXPECT_EQ(row["by"]["unit"], docker);
  }
  EXPECT_THAT(report({"--by", "unit", "--view", "flat"}),
              testing::ContainsRegex("== unit: b.service\n[^=]*spin_beta"));
  const std::string csv = report({"--by", "container", "--view", "flat", "--format", "csv"});
  EXPECT_THAT(csv, HasSubstr(",by_container\n"));
  EXPECT_EQ(csv.find("by_container"), csv.rfind("by_container"));
  EXPECT_THAT(csv, HasSubstr(",\"'=web,\"\"1\"\"\"\n"));
  EXPECT_THAT(report({"--by", "user,unit", "--format", "folded"}),
              HasSubstr("root;b.service;named_spin_beta;"));

  report({"-o", temp_.Path("profile.pprof")});
  const std::string tags = OutputOf({"go", "tool", "pprof", "-tags", temp_.Path("profile.pprof")},
                                    {.env = {"HOME=" + temp_.path()}});
  for (const char* label : {"b.service", "debian:12", "root"}) EXPECT_THAT(tags, HasSubstr(label));
}

TEST_F(HostLabels, SplitCountersAndMemory) {
  const auto a = StartSeeker("a.service", 30), b = StartSeeker("b.service", 5);
  const Args tail = {"--by", "unit", "--format", "json", "-p", a->pid_text() + "," + b->pid_text()};
  Process stat = StartCtl(kRoot, Args{"stat", "-e", kLseek} + tail);
  Process memory = StartCtl(kRoot, Args{"mem", "--method", "faults", "-c", "1"} + tail);
  ASSERT_TRUE(stat.WaitForOut("header") && memory.WaitForOut("header"));
  Finish(*a);
  Finish(*b);
  const std::vector<Json> counters = RowsOfType(stat.Wait().out, "counter");
  EXPECT_THAT(SumBy(counters, {"unit"}, "value"),
              ElementsAre(Pair("a.service", 30), Pair("b.service", 5)));
  ASSERT_EQ(counters.size(), 2);
  EXPECT_EQ(counters[0]["elapsed_ns"], counters[1]["elapsed_ns"]);
  EXPECT_THAT(SumBy(RowsOfType(memory.Wait().out, "memory"), {"unit"}, "samples"),
              ElementsAre(Key("a.service"), Key("b.service")));
}

TEST_F(HostLabels, ARecordingWithoutThemSaysSo) {
  const std::string old = SourcePath("tests/data/recordings/arm64-profile.tracer");
  EXPECT_EQ(Tracerctl(kRoot, {"report", old, "--by", "process"}).status, 0);
  const Outcome outcome = Tracerctl(kRoot, {"report", old, "--by", "unit"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("have no labels"));
}

TEST_F(HostLabels, APlainUserGetsNamesOnlyFromFilesOfTheirOwn) {
  const auto containers_seen_in = [&](const std::string& cgroup) {
    const auto seeker = StartSeeker(cgroup, 1, kPlainUser);
    Process trace = StartCtl(kPlainUser, kTraceSeeks + Args{"-p", seeker->pid_text()});
    EXPECT_TRUE(trace.WaitForOut("header"));
    Finish(*seeker);
    return EventsBy(trace.Wait().out, {"container", "image"});
  };
  const std::string roots = AddDockerContainer(temp_, 'c', "secret");
  AwaitNames(roots, "secret");
  EXPECT_THAT(containers_seen_in(roots), ElementsAre(Key("cccccccccccc -")));
  // A user can give a cgroup of their own the name of root's container.
  EXPECT_THAT(containers_seen_in(kOwnUnits + roots), ElementsAre(Key("cccccccccccc -")));
  EXPECT_THAT(containers_seen_in(AddRootlessContainer(temp_, 'd', "secret", kRoot)),
              ElementsAre(Key("dddddddddddd -")));
  const std::string own = AddRootlessContainer(temp_, 'e', "mine");
  AwaitNames(own, "mine", kPlainUser);
  EXPECT_THAT(containers_seen_in(own), ElementsAre(Key("mine alpine:3")));
}

TEST_F(HostLabels, APlainUserFollowsTheirOwnUnitsThroughARestart) {
  auto first = StartSeeker(kOwnUnits + "a.service", 3, kPlainUser);
  const auto intruder = StartSeeker(kOwnUnits + "a.service", 100, kOtherUser);
  const auto outsider = StartSeeker(kOwnUnits + "c.service", 200, kPlainUser);
  const auto namesake = StartSeeker("user@65533.service/app.slice/a.service", 400, kOtherUser);
  Process trace = StartCtl(kPlainUser, kTraceSeeks + Args{"--unit", "a,b"});
  ASSERT_TRUE(trace.WaitForOut("header"));
  for (Process* process : {intruder.get(), outsider.get(), namesake.get(), first.get()})
    Finish(*process);
  tree_.Remove(kOwnUnits + "a.service");
  const auto second = StartSeeker(kOwnUnits + "b.service", 5, kPlainUser);
  ASSERT_TRUE(trace.WaitForOut("target_gap"));
  Finish(*second);
  EXPECT_THAT(EventsBy(trace.Stop().out, {"unit"}),
              ElementsAre(Pair("user@65534.service/a.service", 3),
                          Pair("user@65534.service/b.service", 5)));
}

TEST_F(HostLabels, APlainUserNamesOnlyTheirOwnWorkloads) {
  const std::string own = AddRootlessContainer(temp_, 'e', "mine");
  AwaitNames(own, "mine", kPlainUser);
  const auto inside = StartSeeker(own, 4, kPlainUser);
  const auto system = StartSeeker("tracerd-test-system.service", 1);
  const auto roots = StartSeeker(AddDockerContainer(temp_, 'c', "secret"), 1);
  Process stat = StartCtl(kPlainUser, Args{"stat", "-e", kLseek, "--container", "mine"} + kJson);
  ASSERT_TRUE(stat.WaitForOut("header"));
  Finish(*inside);
  EXPECT_EQ(OnlyRowOfType(stat.Stop().out, "counter")["value"], 4);

  EXPECT_THAT(Ctl(kPlainUser, {"stat", "--unit", "tracerd-test-system"}).err,
              HasSubstr("needs scope host"));
  EXPECT_THAT(Ctl(kPlainUser, {"stat", "--pod", "cart"}).err, HasSubstr("needs scope host"));
  // Another user's container is no different from one that does not exist.
  for (const char* name : {"secret", "absent"}) {
    EXPECT_THAT(Ctl(kPlainUser, {"stat", "--container", name, "--duration", "100ms"}).err,
                HasSubstr("was never seen running"));
  }
}

TEST_F(HostLabels, ANameFindsAPlainUsersProcessesAsTheyStart) {
  const std::string name = fmt::format("seek{}", getpid());
  const std::string program = temp_.Copy(Workload("lseek_loop"), name + "x");
  const auto theirs = StartSeeker("a.service", 100, kOtherUser, program);
  Process calls = StartCtl(kPlainUser, kTraceSeeks + Args{"--name", name + "?"});
  ASSERT_TRUE(calls.WaitForOut("target_waiting"));
  const auto own = StartSeeker("a.service", 6, kPlainUser, program);
  ASSERT_TRUE(calls.WaitForOut("target_gap"));
  Finish(*theirs);
  Finish(*own);
  EXPECT_THAT(EventsBy(calls.Stop().out, {"user"}), ElementsAre(Pair(testing::_, 6)));
}

TEST_F(HostLabels, WrongNamesAreRefused) {
  for (const Args& args : {Args{"--pod", "a/b/c"},
                           {"--pod", "a/"},
                           {"--name", ""},
                           {"--unit", "a,b/c"},
                           {"--name", "a", "--pod", "b"},
                           {"--by", "unit", "--per-cpu", "-p", std::to_string(getpid())}}) {
    EXPECT_EQ(Ctl(kRoot, Args{"stat"} + args).status, 2) << args[0] << " " << args[1];
  }
}

TEST_F(HostLabels, AreOnMetricsWithinTheLimitOnSeries) {
  std::vector<std::unique_ptr<Process>> seekers;
  Args pids;
  for (int i = 1; i <= 4; ++i) {
    pids.push_back(seekers.emplace_back(StartSeeker(fmt::format("u{}.service", i), i))->pid_text());
  }
  const GatedWorkload keeper(kRoot, "lseek_loop", {});
  StartDaemon(
      {.config = fmt::format("{}http.series_per_session = 2\n[[sessions]]\nname = 's'\n"
                             "publish = true\nby = ['unit', 'pod']\ntarget.pids = [{}, {}]\n"
                             "sources.events.select.name = '{}'\n",
                             Config(), keeper.pid(), fmt::join(pids, ", "), kLseek)});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  for (const auto& seeker : seekers) Finish(*seeker);
  std::string text;
  EXPECT_TRUE(WaitUntil([&] {
    text = Ctl(kRoot, {"metrics"}).out;
    return text.find(R"(unit="[other]",namespace="[other]",pod="[other]"} 7)") != text.npos;
  })) << text;
  EXPECT_THAT(text, HasSubstr(R"(unit="u2.service",namespace="",pod=""} 2)"));
  EXPECT_THAT(text, Not(HasSubstr("u3.service")));
}

TEST_F(GuestLabels, TargetsByNameMissNothingOfAProcessThatStartsLater) {
  const std::string cart = AddPodContainer(temp_, 'a', "shop", "cart-0");
  const std::string again = AddPodContainer(temp_, 'b', "shop", "cart-0");
  const std::string other = AddPodContainer(temp_, 'c', "test", "cart-0");
  const std::string docker = AddDockerContainer(temp_, 'd', "web");
  const std::string visit_all =
      tree_.Enter(cart) + Seeks(1) + tree_.Enter(again) + Seeks(1) + tree_.Enter(docker) + Seeks(1);
  ASSERT_TRUE(WaitUntil([&] {
    return !EventsBy(Ctl(kRoot, kTraceSeeks + Args{"--", "sh", "-c", visit_all}).out, {"image"})
                .contains("-");
  }));
  const std::string renamed = temp_.Copy(Workload("lseek_loop"), "a_long_name_of_a_program");
  const std::vector<std::pair<Args, size_t>> targets = {
      {{"--pod", "shop/cart-*"}, 1 + 2},
      {{"--container", "web"}, 8},
      {{"--unit", "a,b"}, 16 + 32},
      {{"--name", "a_long_name_of_a_program"}, 128}};
  std::vector<std::unique_ptr<Process>> traces;
  for (const auto& [target, count] : targets) {
    traces.push_back(std::make_unique<Process>(daemon().CtlCommand(kTraceSeeks + target)));
    ASSERT_TRUE(traces.back()->WaitForOut("header"));
  }
  OutputOf({"sh", "-c",
            tree_.Enter(cart) + Seeks(1) + tree_.Enter(again) + Seeks(2) + tree_.Enter(other) +
                Seeks(4) + tree_.Enter(docker) + Seeks(8) + tree_.Enter("a.service") + Seeks(16) +
                tree_.Enter("b.service") + Seeks(32) + tree_.Enter(kOwnUnits + "a.service") +
                Seeks(64) + renamed + " 128"});
  for (size_t i = 0; i < targets.size(); ++i) {
    const Outcome outcome = traces[i]->Stop();
    EXPECT_EQ(RowsOfType(outcome.out, "event").size(), targets[i].second) << targets[i].first[0];
    EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["delivered"], targets[i].second);
  }
}

TEST_F(GuestLabels, SplitTheWholeHost) {
  const std::string script = fmt::format(
      "{}{}{} 100; {}{}", tree_.Enter("a.service"), Seeks(30) + Seeks(40), Workload("named_spin"),
      tree_.Enter("b.service"), Seeks(5) + "sleep 0.01; sleep 0.01; exec sleep 0.01");
  const Args tail = {"-a", "--by", "unit", "--format", "json", "--", "sh", "-c", script};
  const Outcome stat = Ctl(kRoot, Args{"stat", "-e", fmt::format("{},cs", kLseek)} + tail);
  std::map<std::string, std::vector<Json>> by_event;
  for (const Json& row : RowsOfType(stat.out, "counter")) by_event[row["event"]].push_back(row);
  Counts seeks = SumBy(by_event[kLseek], {"unit"}, "value");
  EXPECT_EQ(seeks["a.service"], 70) << stat;
  EXPECT_EQ(seeks["b.service"], 5);
  EXPECT_GE(SumBy(by_event["cs"], {"unit"}, "value")["b.service"], 3);

  const Outcome calls = Ctl(kRoot, Args{"calls", "null_lseek"} + tail);
  EXPECT_THAT(SumBy(RowsOfType(calls.out, "call_total"), {"unit"}, "count"),
              testing::IsSupersetOf({Pair("a.service", 70), Pair("b.service", 5)}))
      << calls;
}

TEST_F(GuestLabels, APodIsSampledAndCountedWithoutItsNeighbours) {
  const std::string pod = AddPodContainer(temp_, 'a', "shop", "cart-0");
  AwaitNames(pod, "cart-0");
  const Process neighbour(tree_.In("b.service", {Workload("named_spin_beta"), "1000000"}));
  const auto seeker = StartSeeker(pod, 9);
  Process stat = StartCtl(kRoot, Args{"stat", "-e", kLseek, "--pod", "cart-0"} + kJson);
  Process profile = StartCtl(kRoot, Args{"profile", "-F", "49", "--pod", "cart-0"} + kJson);
  ASSERT_TRUE(stat.WaitForOut("header") && profile.WaitForOut("header"));
  Finish(*seeker);
  EXPECT_EQ(OnlyRowOfType(stat.Stop().out, "counter")["value"], 9);
  const Process busy(tree_.In(pod, {Workload("named_spin"), "1000000"}));
  ASSERT_TRUE(profile.WaitForOut("spin_alpha"));
  EXPECT_THAT(SumBy(RowsOfType(profile.Stop().out, "sample"), {"pod"}, "", "labels"),
              ElementsAre(Key("cart-0")));
}

}  // namespace
}  // namespace tracerd::rig
