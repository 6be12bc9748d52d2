#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class HostDetachedResults : public DaemonTest {
 protected:
  Outcome Must(const Args& args) {
    Outcome outcome = Ctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }

  // Leaves a session that has seen `calls` calls, and still runs.
  void Detach(const std::string& name, const Args& verb, int calls) {
    GatedWorkload busy(kPlainUser, "lseek_loop", {std::to_string(calls)});
    Must(verb + Args{"-p", idle_.pid_text(), "-p", busy.pid_text(), "--detach", name});
    busy.RunToEnd();
  }

  std::vector<std::string> Recordings() {
    std::vector<std::string> names;
    for (const Json& row : RowsOfType(Must(Args{"recording", "list"} + kJson).out, "recording")) {
      names.push_back(row["name"]);
    }
    std::ranges::sort(names);
    return names;
  }

  std::string Report(const std::string& recording) {
    const std::string file = temp_.Path(recording);
    Must({"recording", "fetch", recording, "-o", file});
    return Must(Args{"report", file} + kJson).out;
  }

  // A plain user gets room for two small recordings.
  void StartDaemonWithLittleDisk() { StartDaemon({.config = "recordings = '64K'"}); }

  const GatedWorkload idle_{kPlainUser, "lseek_loop", {}};
};

TEST_F(HostDetachedResults, CountersAreGivenAtEachSnapshotAndAtStop) {
  Detach("counts", kCountLseeks, 7);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(
        OnlyRowOfType(Must(Args{"session", "snapshot", "counts"} + kJson).out, "counter")["value"],
        7);
  }
  EXPECT_THAT(Must({"session", "stop", "counts"}).out, testing::ContainsRegex("7 +syscalls:"));
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
  EXPECT_THAT(Recordings(), IsEmpty());
}

TEST_F(HostDetachedResults, StopGivesTheResultOfASessionThatHasEnded) {
  GatedWorkload target(kPlainUser, "lseek_loop", {"7"});
  Must(kCountLseeks + Args{"-p", target.pid_text(), "--detach", "counts"});
  target.RunToEnd();
  ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon()).at(0)["state"] == "ended"; }));
  EXPECT_THAT(Must({"session", "stop", "counts"}).out, testing::ContainsRegex("7 +syscalls:"));
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
  EXPECT_THAT(Recordings(), IsEmpty());
}

TEST_F(HostDetachedResults, WhoeverAttachesToCountersLeavesWithTheCounts) {
  Detach("counts", kCountLseeks, 7);
  // The totals are printed only at the end, so a recording shows when the reader has them.
  const std::string seen = temp_.Path("seen.tracer");
  Process reader =
      StartCtl(kPlainUser, Args{"session", "attach", "counts", "-o", "-", "-o", seen} + kJson);
  ASSERT_TRUE(WaitUntil([&] {
    return !RowsOfType(Tracerctl(kPlainUser, Args{"report", seen} + kJson).out, "counter").empty();
  }));
  EXPECT_EQ(OnlyRowOfType(reader.Stop().out, "counter")["value"], 7);
}

TEST_F(HostDetachedResults, ASnapshotHasTheCallsOfAnIntervalThatHasNotEnded) {
  GatedWorkload target(kPlainUser, "family", {});
  Must({"calls", Workload("family") + ":Work", "-I", "1h", "-p", target.pid_text(), "-p",
        idle_.pid_text(), "--detach", "calls"});
  target.RunToEnd();
  const Outcome outcome = Must(Args{"session", "snapshot", "calls"} + kJson);
  EXPECT_EQ(RowsOfType(outcome.out, "call_total").at(0)["count"], 31) << outcome;
}

TEST_F(HostDetachedResults, StopWritesATraceWhereItIsToldToAndElseSavesIt) {
  Detach("taken", kTraceLseeks, 3);
  EXPECT_EQ(Offsets(Must(Args{"session", "stop", "taken"} + kJson).out), Range(0, 3));
  EXPECT_THAT(Recordings(), IsEmpty());

  Detach("unread", kTraceLseeks, 4);
  const std::string printed = Must({"session", "stop", "unread"}).out;
  ASSERT_THAT(Recordings(), ElementsAre(printed.substr(0, printed.size() - 1)));
  EXPECT_EQ(Offsets(Report(Recordings()[0])), Range(0, 4));
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
}

TEST_F(HostDetachedResults, AResultThatCannotBeWrittenIsSaved) {
  Detach("counts", kCountLseeks, 7);
  Detach("events", kTraceLseeks, 3);
  for (const Args& stop : {Args{"counts"}, Args{"events", "--discard"}}) {
    const Outcome outcome = Ctl(kPlainUser, Args{"session", "stop", "-o", "/dev/full"} + stop);
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("recording fetch " + stop[0] + "."));
  }
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
  EXPECT_EQ(OnlyRowOfType(Report(Recordings().at(0)), "counter")["value"], 7);
  EXPECT_EQ(Offsets(Report(Recordings().at(1))), Range(0, 3));
}

TEST_F(HostDetachedResults, WhatWasReadBeforeDoesNotKeepStopFromSaving) {
  Detach("events", kTraceLseeks, 3);
  Ctl(kPlainUser, {"session", "snapshot", "events", "--view", "count", "-o", "/dev/full"});
  Must({"session", "attach", "events", "--until-now", "--cursor", "1000000:3"});
  Must({"session", "snapshot", "events", "--format", "text"});
  Must({"session", "stop", "events"});
  EXPECT_EQ(Offsets(Report(Recordings().at(0))), Range(0, 3));
}

TEST_F(HostDetachedResults, AReportThatLeavesSomethingOutDoesNotReplaceTheRecording) {
  Detach("events", kTraceLseeks, 3);
  Must({"session", "stop", "events", "--view", "count"});
  EXPECT_EQ(Offsets(Report(Recordings().at(0))), Range(0, 3));

  const Process busy({"sh", "-c", "while :; do :; done"}, {.user = kPlainUser});
  for (const char* name : {"printed", "taken"}) {
    Must({"profile", "-p", busy.pid_text(), "--detach", name});
  }
  ASSERT_TRUE(WaitUntil([&] {
    return std::ranges::all_of(Sessions(daemon()), [](const Json& one) { return one["rows"] > 0; });
  }));
  Must({"session", "stop", "printed", "--comm", "nosuch"});
  Must({"session", "stop", "taken", "-o", temp_.Path("taken.tracer")});
  ASSERT_THAT(Recordings(), ElementsAre(StartsWith("events."), StartsWith("printed.")));
  EXPECT_GT(OnlyRowOfType(Report(Recordings()[1]), "summary")["delivered"], 0);
}

TEST_F(HostDetachedResults, DiscardSavesNothing) {
  Detach("counts", kCountLseeks, 7);
  Detach("events", kTraceLseeks, 3);
  EXPECT_EQ(Ctl(kPlainUser, {"session", "pause", "counts", "--discard"}).status, 2);
  EXPECT_EQ(Must({"session", "stop", "counts", "--discard"}).out, "");
  EXPECT_THAT(Must({"session", "stop", "events", "--view", "count", "--discard"}).out,
              HasSubstr("lseek"));
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
  EXPECT_THAT(Recordings(), IsEmpty());
}

TEST_F(HostDetachedResults, EachStopTriesToSaveUntilThereIsRoom) {
  StartDaemonWithLittleDisk();
  Detach("early", kCountLseeks, 1);
  for (int i = 0; i < 2; ++i) Must({"session", "snapshot", "early"});
  Detach("late", kTraceLseeks, 3);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Ctl(kPlainUser, {"session", "stop", "late"}).status, 1);
  Must({"recording", "delete", Recordings().at(0)});
  Must({"session", "stop", "late"});
  EXPECT_EQ(Offsets(Report(Recordings().at(1))), Range(0, 3));
}

TEST_F(HostDetachedResults, StopGivesTheErrorOfAStreamOfEvents) {
  ASSERT_EQ(
      Ctl(kRoot, kTraceLseeks + Args{"--unit", "tracerd-test-absent", "--detach", "u"}).status, 0);
  const Outcome outcome = Ctl(kRoot, {"session", "stop", "u"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("was never seen running"));
  EXPECT_THAT(Sessions(daemon()), IsEmpty());
}

TEST_F(HostDetachedResults, SnapshotsDoNotChangeTheTotalOfCounters) {
  Detach("counts", kCountLseeks + Args{"--keep", "1ms"}, 7);
  for (int i = 0; i < 5; ++i) Must(Args{"session", "snapshot", "counts"} + kJson);
  EXPECT_EQ(OnlyRowOfType(Must(Args{"session", "stop", "counts"} + kJson).out, "counter")["value"],
            7);
}

TEST_F(HostDetachedResults, AnExpiryIsLoggedEvenWithNothingToSave) {
  Must(kTraceLseeks + Args{"-p", idle_.pid_text(), "--detach", "brief", "--ttl", "100ms"});
  EXPECT_TRUE(daemon().process().WaitForErr("session brief of nobody: it has reached its time"));
}

TEST_F(HostDetachedResults, ItsOwnerKeepsTheResultOfASessionThatRootStops) {
  Detach("counts", kCountLseeks, 7);
  ASSERT_EQ(Ctl(kRoot, {"session", "stop", "counts"}).status, 0);
  EXPECT_EQ(OnlyRowOfType(Report(Recordings().at(0)), "counter")["value"], 7);
}

TEST_F(HostDetachedResults, AResultIsSavedAtItsTimeToLive) {
  Must(kCountLseeks + Args{"-p", idle_.pid_text(), "--detach", "brief", "--ttl", "100ms"});
  ASSERT_TRUE(daemon().process().WaitForErr("its history is saved as brief."));
  EXPECT_EQ(OnlyRowOfType(Report(Recordings().at(0)), "summary")["reason"], "expired");
}

TEST_F(HostDetachedResults, ADaemonThatStopsSavesEachHistory) {
  Detach("counts", kCountLseeks, 7);
  Detach("events", kTraceLseeks, 3);
  daemon().Start();
  const std::vector<std::string> names = Recordings();
  ASSERT_THAT(names, ElementsAre(StartsWith("counts."), StartsWith("events.")));
  EXPECT_EQ(OnlyRowOfType(Report(names[0]), "counter")["value"], 7);
  EXPECT_EQ(Offsets(Report(names[1])), Range(0, 3));
}

TEST_F(HostDetachedResults, SnapshotsReplaceOnlyTheirOwnSessions) {
  StartDaemonWithLittleDisk();
  Detach("web", kCountLseeks, 1);
  const std::string first = Must({"session", "snapshot", "web"}).out;
  Must({"session", "stop", "web", "--discard"});
  // Its name does not make it the same session.
  Detach("web", kCountLseeks, 1);
  std::string last;
  for (int i = 0; i < 3; ++i) last = Must({"session", "snapshot", "web"}).out;
  EXPECT_EQ(fmt::format("{}\n", fmt::join(Recordings(), "\n")), first + last);
}

TEST_F(HostDetachedResults, WhatDoesNotFitDeletesNothingAndIsNotDroppedInSilence) {
  StartDaemonWithLittleDisk();
  Detach("early", kCountLseeks, 1);
  for (int i = 0; i < 2; ++i) Must({"session", "snapshot", "early"});
  const std::vector<std::string> before = Recordings();
  ASSERT_EQ(before.size(), 2);

  Detach("late", kTraceLseeks, 3);
  for (const char* action : {"snapshot", "stop"}) {
    const Outcome refused = Ctl(kPlainUser, {"session", action, "late"});
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("other recordings leave 0"));
  }
  EXPECT_EQ(Offsets(Must(Args{"session", "stop", "late"} + kJson).out), Range(0, 3));

  daemon().Stop();
  EXPECT_THAT(daemon().log(), HasSubstr("session early of nobody: its history is lost"));
  daemon().Start();
  EXPECT_EQ(Recordings(), before);
}

TEST_F(HostDetachedResults, WhatTheQuotaCannotKeepIsALoss) {
  constexpr int kCalls = 600'000;
  StartDaemon({.config = "limits.own.history = '1M'"});
  // The kernel's buffer holds them all, however slow the daemon is.
  Detach("long", kTraceLseeks + Args{"--keep", "10m", "--buffer-size", "64M"}, kCalls);
  // Rows that were still in the kernel would go straight to the result.
  ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon(), kPlainUser).at(0)["rows"] == kCalls; }));
  const Outcome outcome = Must(Args{"session", "stop", "long", "--view", "count"} + kJson);
  const Json summary = OnlyRowOfType(outcome.out, "summary");
  EXPECT_EQ(summary["delivered"].get<int>() + summary["lost"].get<int>(), kCalls);
  EXPECT_THAT(outcome.err, HasSubstr("at the history stage"));
}

}  // namespace
}  // namespace tracerd::rig
