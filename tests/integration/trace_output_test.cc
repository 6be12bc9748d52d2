// The views and formats of `trace`, and `describe`, with the real programs.
#include "lib/base/text.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

size_t Occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// As protoc's text, on one line.
std::string DecodePerfetto(const std::string& path) {
  const Outcome decoded = RunProgram(
      {"protoc", "--decode=Trace", "-I", SourcePath("tests/data"), "perfetto_subset.proto"},
      {.input = Contents(path)});
  EXPECT_EQ(decoded.status, 0) << decoded.err;
  std::string text = fmt::format("{}", fmt::join(Words(decoded.out), " "));
  EXPECT_THAT(text, Not(ContainsRegex(" [0-9]+(:| \\{) "))) << "a field has an unknown number";
  return text;
}

using HostTraceOutput = DaemonTest;
using GuestTraceOutput = DaemonTest;

TEST_F(HostTraceOutput, EveryFormatHasEveryEventAndReportPrintsTheSame) {
  Args args = {"trace", "-e", kLseek, "--filter", "fd == 100"};
  const std::vector<std::string> formats = {"txt", "json", "csv", "pftrace"};
  for (const std::string& format : formats)
    args.insert(args.end(), {"-o", temp_.Path("a." + format)});
  args.insert(args.end(), {"-o", temp_.Path("a.tracer"), "--", Workload("lseek_loop"), "500"});
  const Outcome live = Ctl(kPlainUser, args);
  ASSERT_EQ(live.status, 0) << live;

  const std::string text = Contents(temp_.Path("a.txt"));
  EXPECT_EQ(Occurrences(text, ": sys_lseek(fd: "), 500);
  EXPECT_THAT(text,
              ContainsRegex("\n      lseek_loop-[0-9]+ +\\[[0-9]{3}\\] .{5} +[0-9]+\\.[0-9]{6}: "
                            "sys_lseek\\(fd: (0x)?64, offset: (0x)?1f3, whence: 0\\)\n$"));
  EXPECT_EQ(RowsOfType(Contents(temp_.Path("a.json")), "event").at(499)["fields"]["offset"], 499);
  const std::string csv = Contents(temp_.Path("a.csv"));
  EXPECT_THAT(csv, HasSubstr(",fields.fd,fields.offset,fields.whence\n"));
  EXPECT_THAT(csv, testing::EndsWith(",100,499,0\n"));
  EXPECT_EQ(Occurrences(DecodePerfetto(temp_.Path("a.pftrace")), "name: \"offset\""), 500);

  for (const std::string& format : formats) {
    const std::string again = temp_.Path("b." + format);
    ASSERT_EQ(Tracerctl(kPlainUser, {"report", temp_.Path("a.tracer"), "-o", again}).status, 0);
    EXPECT_EQ(Contents(again), Contents(temp_.Path("a." + format))) << format;
  }
  const Outcome bare =
      Tracerctl(kPlainUser, {"report", temp_.Path("a.tracer"), "--option", "nocontext-info"});
  EXPECT_EQ(Occurrences(bare.out, "\nsys_lseek("), 500) << bare.err;
}

TEST_F(HostTraceOutput, CountsByFieldAndNamesAMistypedOne) {
  const Outcome outcome =
      Ctl(kPlainUser, {"trace", "-e", kLseek, "--view", "count", "--by", "comm,fd,whense",
                       "--format", "json", "--", Workload("lseek_loop"), "1234"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(RowsOfType(outcome.out, "event_count").at(0), Json::parse(R"({"type":"event_count",
      "event":"syscalls:sys_enter_lseek","by":{"comm":"lseek_loop","fd":100,"whense":null},
      "count":1234})"));
  EXPECT_THAT(outcome.err, HasSubstr("has no field 'whense'; did you mean whence?"));
}

TEST_F(HostTraceOutput, SchedViewFindsWhoWakesWhom) {
  const Outcome outcome =
      Ctl(kRoot, {"trace", "--view", "sched", "-o", temp_.Path("a.json"), "-o",
                  temp_.Path("a.pftrace"), "--", Workload("ping_pong"), "1000"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  std::map<std::string, Json> threads;
  for (const Json& row : RowsOfType(Contents(temp_.Path("a.json")), "sched_thread")) {
    threads[row["comm"]] = row;
  }
  ASSERT_THAT(threads, testing::ElementsAre(testing::Key("ping"), testing::Key("pong")));
  const Json& pong = threads["pong"];
  EXPECT_GT(pong["run_ns"], 0);
  EXPECT_LE(pong["delay_p50_ns"], pong["delay_max_ns"]);
  EXPECT_EQ(pong["wakers"][0]["tid"], threads["ping"]["tid"]);

  const std::string trace = DecodePerfetto(temp_.Path("a.pftrace"));
  EXPECT_EQ(Occurrences(trace, fmt::format("prev_pid: {} ", pong["tid"].get<int>())),
            pong["switches"]);
  EXPECT_THAT(trace, ContainsRegex("sched_waking \\{ comm: \"p[io]ng\" pid: [0-9]+ prio: [0-9]+ "));
}

TEST_F(HostTraceOutput, PerfettoGetsEachWakeUpOnceAsTheEventThatItReads) {
  for (const std::string events : {"sched:sched_wakeup", "sched:sched_wakeup,sched:sched_waking"}) {
    const Outcome outcome =
        Ctl(kRoot, {"trace", "-e", events, "-o", temp_.Path("a.txt"), "-o", temp_.Path("a.pftrace"),
                    "--", Workload("ping_pong"), "100"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    const std::string first = events.substr(events.rfind(':') + 1);
    const size_t wakes = Occurrences(Contents(temp_.Path("a.txt")), first + ": comm=pong ");
    EXPECT_GT(wakes, 0);
    EXPECT_EQ(Occurrences(DecodePerfetto(temp_.Path("a.pftrace")), "sched_waking { comm: \"pong\""),
              wakes)
        << events;
  }
}

TEST_F(HostTraceOutput, AnUnknownOptionIsRefusedByName) {
  const Outcome outcome =
      Ctl(kRoot, {"trace", "-e", kLseek, "--option", "sym-ofset", "--", "true"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("sym-ofset"), HasSubstr("sym-offset")));
}

TEST_F(HostTraceOutput, DescribeGivesTheKernelsLayout) {
  const Outcome text = Ctl(kPlainUser, {"describe", kLseek});
  EXPECT_THAT(text.out, ContainsRegex("\noffset +off_t +[0-9]+ +8 +signed\n")) << text;
  const Json event = OnlyRowOfType(
      Ctl(kRoot, {"describe", "kmem:rss_stat", "--format", "json"}).out, "event_format");
  const std::string format = Contents(TracefsPath("events/kmem/rss_stat/format"));
  ASSERT_GE(event["fields"].size(), 2);
  for (const Json& field : event["fields"]) {
    EXPECT_THAT(format, HasSubstr(fmt::format(
                            " {};\toffset:{};\tsize:{};", field["name"].get<std::string>(),
                            field["offset"].get<int>(), field["size"].get<int>())));
  }
  const Outcome mistyped = Ctl(kRoot, {"describe", "kmem:rss_stats"});
  EXPECT_EQ(mistyped.status, 1);
  EXPECT_THAT(mistyped.err, HasSubstr("did you mean kmem:rss_stat"));
}

TEST_F(GuestTraceOutput, AGraphIsNestedInTextAndInPerfetto) {
  const Outcome outcome =
      Ctl(kRoot, {"trace", "--graph", "do_nanosleep", "--depth", "2", "-o", temp_.Path("a.txt"),
                  "-o", temp_.Path("a.pftrace"), "--", "sleep", "0.05"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::string text = Contents(temp_.Path("a.txt"));
  EXPECT_THAT(text,
              ContainsRegex("\n [0-9]\\) +sleep-[0-9]+ +\\| {15}\\|  do_nanosleep\\(\\) \\{\n"));
  EXPECT_THAT(text, HasSubstr("|    schedule()"));
  EXPECT_THAT(text, ContainsRegex("\\| [*@$] [0-9]{5,}[.0-9]* us +\\|  \\}\n"));
  EXPECT_THAT(text, Not(HasSubstr("orphans")));

  const std::string trace = DecodePerfetto(temp_.Path("a.pftrace"));
  EXPECT_THAT(trace, ContainsRegex("type: SLICE_BEGIN track_uuid: [0-9]+ name: \"do_nanosleep\""));
  EXPECT_EQ(Occurrences(trace, "SLICE_BEGIN"), Occurrences(text, "()"));
  EXPECT_EQ(Occurrences(trace, "SLICE_END"), Occurrences(text, "()"));
}

}  // namespace
}  // namespace tracerd::rig
