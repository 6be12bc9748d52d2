// tracerctl watch, against the real kernel.
#include <sys/statvfs.h>

#include "lib/base/text.h"
#include "tests/support/probing.h"
#include "tests/support/watching.h"

namespace tracerd::rig {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using Watching = WatchTest;
using HostWatching = WatchTest;
using GuestWatching = WatchTest;

int PortIn(const std::string& text) { return std::stoi(text.substr(text.find("port ") + 5)); }

TEST_F(Watching, ExecShowsEachProgramAndHowItEnded) {
  const auto events = Watch(kPlainUser, {"exec"}, {watched_, "spawn", "30"});
  ASSERT_EQ(events.size(), 62) << outcome_;
  EXPECT_EQ(events[0]["args"], Json({watched_, "spawn", "30"}));
  for (int i = 0; i < 30; ++i) {
    const Json &exec = events[1 + 2 * i], &exit = events[2 + 2 * i];
    EXPECT_EQ(exec["args"], Json({watched_, "child", std::to_string(i)}));
    EXPECT_EQ(exec["path"], watched_);
    EXPECT_EQ(exec["ppid"], events[0]["pid"]);
    EXPECT_EQ(exec["uid"], kPlainUser.uid);
    EXPECT_EQ(exit["pid"], exec["pid"]);
    EXPECT_EQ(exit["status"], i % 3);
    // It was forked after the event before its exec.
    const auto time_of = [](const Json& event) { return event["time_ns"].get<uint64_t>(); };
    EXPECT_LT(exit["lifetime_ns"], time_of(exit) - time_of(events[2 * i]));
    EXPECT_GT(exit["lifetime_ns"], 0);
  }
  const uint64_t start_ns = OnlyRowOfType(outcome_.out, "header")["start_ns"];
  EXPECT_LT(events.back()["lifetime_ns"], events.back()["time_ns"].get<uint64_t>() - start_ns);
}

TEST_F(Watching, OpenGivesPathsFlagsAndResults) {
  const std::string path = temp_.Path("file");
  const auto opens = Watch(kPlainUser, {"open"}, {watched_, "open", path});
  EXPECT_MATCHING(1, opens, {{"path", path}, {"flags", "O_RDONLY"}, {"errno", "ENOENT"}});
  EXPECT_MATCHING(1, opens, {{"path", path}, {"flags", "O_WRONLY|O_CREAT|O_TRUNC"}, {"fd", 3}});
  EXPECT_MATCHING(1, opens, {{"path", path}, {"flags", "O_RDWR|O_APPEND"}, {"fd", 4}});
  EXPECT_EQ(opens.size(), 3);
}

TEST_F(Watching, TcpFollowsConnectionsFromStartToEnd) {
  const auto events = Watch(kPlainUser, {"tcp"}, {watched_, "tcp", "20"});
  const int port = PortIn(outcome_.err);
  const std::string server = fmt::format("127.0.0.1:{}", port);
  EXPECT_MATCHING(20, events, {{"event", "connect"}, {"remote", server}, {"errno", nullptr}});
  EXPECT_MATCHING(1, events, {{"event", "connect"}, {"remote", server}, {"errno", "ECONNREFUSED"}});
  EXPECT_MATCHING(20, events, {{"event", "accept"}, {"local", server}, {"comm", "watched"}});
  EXPECT_MATCHING(20, events,
                  {{"remote_port", port}, {"sent_bytes", 1000}, {"received_bytes", 3000}});
  EXPECT_MATCHING(20, events,
                  {{"local_port", port}, {"sent_bytes", 3000}, {"received_bytes", 1000}});
  EXPECT_MATCHING(40, events, {{"event", "close"}});
}

TEST_F(Watching, TcpKnowsTheOwnerOfAnOlderConnection) {
  GatedWorkload target(kPlainUser, "watched", {"retransmit"});
  GatedWorkload stranger(kOtherUser, "watched", {"retransmit"});
  const auto events = WatchDuring(kPlainUser, {"tcp", "-p", target.pid_text()}, [&] {
    stranger.RunToEnd();
    target.RunToEnd();
  });
  const int port = PortIn(target.err());
  EXPECT_FALSE(Matching(events, {{"event", "retransmit"}, {"remote_port", port}}).empty())
      << outcome_;
  EXPECT_MATCHING(1, events, {{"event", "close"}, {"sent_bytes", 1}, {"duration_ns", nullptr}});
  EXPECT_MATCHING(events.size(), events, {{"pid", target.pid()}});
}

TEST_F(HostWatching, TcpFailuresHaveTheirErrors) {
  const auto failures = Watch(kPlainUser, {"tcp", "--failed"}, {watched_, "tcp-failures"});
  EXPECT_MATCHING(1, failures, {{"event", "connect"}, {"errno", "EADDRNOTAVAIL"}});
  EXPECT_MATCHING(1, failures, {{"event", "close"}, {"errno", "ECONNRESET"}});
  EXPECT_EQ(failures.size(), 2);
}

TEST_F(Watching, SignalNamesTheSender) {
  const auto events = Watch(kPlainUser, {"signal"}, {watched_, "signal"});
  ASSERT_EQ(events.size(), 2) << outcome_;
  EXPECT_EQ(events[0]["signal"], "SIGTERM");
  EXPECT_EQ(events[0]["sender"], "watched");
  EXPECT_NE(events[0]["sender_pid"], events[0]["pid"]);
  EXPECT_MATCHING(1, events,
                  {{"signal", "SIGSEGV"}, {"sender", "[kernel]"}, {"sender_pid", nullptr}});
}

TEST_F(HostWatching, ThreadsThatEndTogetherGiveOneExit) {
  const auto exits = Watch(kPlainUser, {"exec", "--failed"}, {watched_, "threads", "500"});
  EXPECT_MATCHING(500, exits, {{"event", "exit"}, {"status", 7}, {"comm", "watched"}});
  EXPECT_EQ(exits.size(), 500);
}

TEST_F(HostWatching, AnExitBySignalSaysWhich) {
  const auto exits = Watch(kPlainUser, {"exec", "-e", "exit"}, {watched_, "signal"});
  EXPECT_MATCHING(1, exits, {{"signal", "SIGTERM"}, {"status", nullptr}});
  EXPECT_MATCHING(1, exits, {{"signal", "SIGSEGV"}, {"status", nullptr}});
  EXPECT_EQ(exits.size(), 3);
}

TEST_F(HostWatching, WhatDoesNotFitIsCountedAsLost) {
  GatedWorkload target(kPlainUser, "watched", {"spawn", "2000"});
  Process watch = StartCtl(kPlainUser, {"watch", "exec", "--format", "json", "--buffer-size", "4K",
                                        "-p", target.pid_text()});
  ASSERT_TRUE(watch.WaitForOut("header"));
  daemon().process().Signal(SIGSTOP);
  target.RunToEnd();
  daemon().process().Signal(SIGCONT);
  const Json summary = OnlyRowOfType(watch.Wait().out, "summary");
  EXPECT_GT(summary["lost"], 0);
  EXPECT_EQ(summary["delivered"].get<int>() + summary["lost"].get<int>(), 4001);
}

TEST_F(HostWatching, ByAndSumAddUpLiveAndFromARecording) {
  const std::string file = temp_.Path("tcp.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"watch", "tcp", "-o", file, "--", watched_, "tcp", "5"}).status, 0);
  const Args totals = {"--by", "remote_address", "--sum", "sent_bytes", "--format", "json"};
  for (const Outcome& outcome :
       {Tracerctl(kPlainUser, Args{"report", file} + totals),
        Ctl(kPlainUser, Args{"watch", "tcp"} + totals + Args{"--", watched_, "tcp", "5"})}) {
    const auto counts = RowsOfType(outcome.out, "event_count");
    ASSERT_FALSE(counts.empty()) << outcome;
    EXPECT_EQ(counts[0], Json::parse(R"({"type": "event_count", "event": "close", "count": 10,
                                        "by": {"remote_address": "127.0.0.1"}, "sum": 20000})"));
    EXPECT_MATCHING(1, counts, {{"event", "connect"}, {"count", 6}});
  }
}

TEST_F(HostWatching, TraceSumsAFieldToo) {
  const Outcome outcome =
      Ctl(kPlainUser, {"trace", "-e", kLseek, "--view", "count", "--sum", "offset", "--format",
                       "json", "--", Workload("lseek_loop"), "100"});
  EXPECT_EQ(OnlyRowOfType(outcome.out, "event_count")["sum"], 99 * 100 / 2) << outcome;
}

TEST_F(HostWatching, HostileArgumentsStayText) {
  const std::string file = temp_.Path("exec.tracer"), hostile = "=a\x1b[2J\n\"b\",\xff";
  const Args command = {watched_, "child", "0", hostile, "", std::string(5000, 'x')};
  ASSERT_EQ(Ctl(kPlainUser, Args{"watch", "exec", "-e", "exec", "-o", file, "--"} + command).status,
            0);
  const auto shown = [&](const std::string& format) {
    return Tracerctl(kPlainUser, {"report", file, "--format", format}).out;
  };
  const Json exec = OnlyRowOfType(shown("json"), "watch");
  EXPECT_THAT(exec["args"][3].get<std::string>(), testing::StartsWith(hostile.substr(0, 10)));
  EXPECT_EQ(exec["args"][4], "");
  EXPECT_EQ(exec["args_cut"], true);
  EXPECT_THAT(shown("text"), HasSubstr(R"( child 0 "=a\33[2J\n\"b\",\377" "" xxx)"));
  EXPECT_THAT(shown("text"), testing::EndsWith("xxx ...\n"));
  for (const char* format : {"text", "csv"}) {
    EXPECT_EQ(Lines(shown(format)).size(), 2) << format;
    EXPECT_THAT(shown(format), Not(HasSubstr("\x1b")));
  }
}

TEST_F(HostWatching, APlainUserSeesNothingPastASetUidExec) {
  struct statvfs mount{};
  statvfs(temp_.path().c_str(), &mount);
  SKIP_IF(mount.f_flag & ST_NOSUID, "the temporary folder is mounted nosuid");
  const std::string secret = temp_.Copy(watched_, "secret", 04755);
  const std::string script = fmt::format("{0} spawn 2; {0} open {1}; {0} tcp 1; {0} signal; exit 0",
                                         secret, temp_.Path("secret-file"));
  for (const char* view : {"exec", "open", "tcp", "signal"}) {
    const auto events = Watch(kPlainUser, {view}, {"sh", temp_.Write("script", script)});
    EXPECT_EQ(outcome_.status, 0) << outcome_;
    EXPECT_MATCHING(events.size(), events, {{"comm", "sh"}});
    EXPECT_THAT(Json(events).dump(), Not(HasSubstr("secret")));
    EXPECT_THAT(outcome_.out, HasSubstr("detached_at_exec"));
  }
}

TEST_F(HostWatching, AnotherUsersSignalHasNoSender) {
  GatedWorkload target(kPlainUser, "watched", {});
  const auto events = WatchDuring(kPlainUser, {"signal", "-p", target.pid_text()},
                                  [&] { target.Signal(SIGWINCH); });
  EXPECT_MATCHING(1, events,
                  {{"pid", target.pid()}, {"sender", "[other]"}, {"sender_pid", nullptr}});
}

TEST_F(HostWatching, ItFeedsTheMetricsAndTriggersASnapshot) {
  Process target({"sh", "-c", "read go; $0 spawn 6; read end", watched_}, {.interactive = true});
  StartDaemon({.config = fmt::format(R"(
      state_directory = '{0}'
      [[sessions]]
      name = 'execs'
      publish = true
      target.pids = {1}
      sources.watch.view = 'exec'
      [[sessions]]
      name = 'failures'
      target.pids = {1}
      sources = {{trigger = true, watch = {{view = 'exec', failed = true}}}})",
                                     temp_.Path("state"), target.pid())});
  ASSERT_TRUE(WaitForSessions(daemon(), 2));
  target.Write("\n");
  EXPECT_TRUE(WaitUntil([&] {
    const std::string metrics = Ctl(kRoot, {"metrics"}).out;
    return metrics.find(R"(tracerd_watched_total{session="execs",event="exit"} 7)") != metrics.npos;
  }));
  EXPECT_TRUE(WaitUntil([&] {
    return !RowsOfType(Ctl(kRoot, {"recording", "list", "--format", "json"}).out, "recording")
                .empty();
  }));
}

TEST_F(HostWatching, APauseLeavesOutWhatHappensInIt) {
  Process target({"sh", "-c", "while read n; do $0 child $n; echo done $n; done", watched_},
                 {.user = kPlainUser, .interactive = true});
  ASSERT_EQ(Ctl(kPlainUser, {"watch", "exec", "-p", target.pid_text(), "--detach", "w"}).status, 0);
  for (int n = 0; const char* action : {"pause", "resume"}) {
    ASSERT_EQ(Ctl(kPlainUser, {"session", action, "w"}).status, 0);
    target.Write(fmt::format("{}\n", ++n));
    ASSERT_TRUE(target.WaitForOut(fmt::format("done {}", n)));
  }
  const std::string file = temp_.Path("w.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"session", "stop", "w", "-o", file}).status, 0);
  const auto events =
      RowsOfType(Tracerctl(kPlainUser, {"report", file, "--format", "json"}).out, "watch");
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0]["args"][2], "2");
  EXPECT_EQ(events[1]["status"], 2);
}

TEST_F(HostWatching, WrongOptionsAreRefusedWithTheCure) {
  for (const auto& [options, cure] :
       std::vector<std::pair<Args, std::string>>{{{}, "exec, open, tcp, disk, signal"},
                                                 {{"exce"}, "did you mean exec"},
                                                 {{"exec", "open"}, "one thing"},
                                                 {{"exec", "-e", "open"}, "only exec, exit"},
                                                 {{"exec", "-e", "exec", "--failed"}, "syscalls"},
                                                 {{"exec", "-I", "1s"}, "watch disk"},
                                                 {{"exec", "--slower-than", "1s"}, "watch open"},
                                                 {{"exec", "--view", "latency"}, "watch disk"},
                                                 {{"signal", "--failed"}, "do not fail"},
                                                 {{"open", "--by", "pth"}, "did you mean path"},
                                                 {{"open", "--sum", "path"}, "duration_ns"},
                                                 {{"disk"}, "scope"}}) {
    const Outcome outcome = Ctl(kPlainUser, Args{"watch"} + options + Args{"--", "true"});
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(cure));
  }
  EXPECT_THAT(Ctl(kPlainUser, {"watch", "exec"}).err, HasSubstr("scope"));
}

TEST_F(GuestWatching, DiskGivesLatenciesAndEachRequestsProcess) {
  GatedWorkload stranger(kRoot, "watched", {"disk", "50", "/dev/vda"});
  GatedWorkload target(kRoot, "watched", {"disk", "100", "/dev/vda"});
  const auto requests =
      WatchDuring(kRoot, {"disk", "--slower-than", "0", "-p", target.pid_text()}, [&] {
        stranger.RunToEnd();
        target.RunToEnd();
      });
  EXPECT_MATCHING(150, requests, {{"device", "vda"}, {"bytes", 4096}, {"pid", target.pid()}});
  EXPECT_MATCHING(1, requests, {{"operation", "write"}, {"sector", 99 * 8}});
  const auto latencies = RowsOfType(outcome_.out, "disk_latency");
  EXPECT_MATCHING(1, latencies, {{"device", "vda"}, {"operation", "write"}, {"count", 100}});
  EXPECT_MATCHING(1, latencies, {{"device", "vda"}, {"operation", "read"}, {"count", 50}});
  uint64_t listed_ns = 0, summed_ns = 0;
  for (const Json& request : requests) listed_ns += request["duration_ns"].get<uint64_t>();
  for (const Json& row : latencies) summed_ns += row["sum_ns"].get<uint64_t>();
  EXPECT_EQ(listed_ns, summed_ns);

  const Outcome text =
      Ctl(kRoot, {"watch", "disk", "-a", "--", watched_, "disk", "10", "/dev/vda"});
  EXPECT_THAT(text.out, ContainsRegex("vda +write +10 ")) << text;
}

TEST_F(GuestWatching, DiskGivesAFlushToTheProcessThatWaitsForIt) {
  GatedWorkload stranger(kRoot, "watched", {"flush", "3", "/dev/vda"});
  GatedWorkload target(kRoot, "watched", {"flush", "5", "/dev/vda"});
  const auto device_flushes = [] {
    return std::stoul(OutputOf({"awk", "{ print $16 }", "/sys/block/vda/stat"}));
  };
  size_t flushes = 0;
  const auto requests =
      WatchDuring(kRoot, {"disk", "--slower-than", "0", "-p", target.pid_text()}, [&] {
        stranger.RunToEnd();
        const size_t before = device_flushes();
        target.RunToEnd();
        flushes = device_flushes() - before;
      });
  EXPECT_GE(flushes, 10);
  EXPECT_MATCHING(flushes, requests, {{"operation", "flush"}});
  EXPECT_MATCHING(requests.size(), requests, {{"device", "vda"}, {"pid", target.pid()}});
}

TEST_F(GuestWatching, SignalShowsAnOomKillInACgroup) {
  const TestCgroup cgroup("small");
  OutputOf({"sh", "-c", "echo +memory >$0/../cgroup.subtree_control; echo 16M >$0/memory.max",
            cgroup.path()});
  GatedWorkload victim(kPlainUser, "watched", {"oom"});
  cgroup.Take(victim);
  const auto events = WatchDuring(kRoot, {"signal", "-G", "/small"}, [&] {
    RunProgram({watched_, "signal"});
    victim.CloseInput();
    EXPECT_EQ(victim.Wait().status, 128 + SIGKILL);
  });
  EXPECT_MATCHING(1, events, {{"event", "oom_kill"}, {"sender_pid", victim.pid()}});
  EXPECT_MATCHING(events.size(), events, {{"pid", victim.pid()}, {"signal", "SIGKILL"}});
}

}  // namespace
}  // namespace tracerd::rig
