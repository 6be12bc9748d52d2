#include "client/reports/interval_report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/reports/readings.h"
#include "lib/stream/late_names.h"
#include "lib/stream/reader.h"
#include "lib/stream/schema.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;

class IntervalEnds : public IntervalReport {
 public:
  explicit IntervalEnds(const ReportRequest& request)
      : IntervalReport(request, v1::SourceSpec::kCalls, "call_count") {}

  std::vector<uint64_t> ends_ns;

 private:
  void Gather(const Rows& /*rows*/) override {}
  void Write(std::optional<Interval> interval) override { ends_ns.push_back(interval->end_ns); }
};

// One reading at `time_ns`, of a host that was booted at `wall_offset_ns` and is still running.
std::vector<v1::StreamMessage> OneReading(uint64_t time_ns, int64_t wall_offset_ns) {
  ProfileBuilder host;
  std::vector<v1::StreamMessage> messages = host.Calls(1, "main", "work").Messages();
  messages.pop_back();
  messages.front().mutable_header()->set_wall_offset_ns(wall_offset_ns);
  for (v1::StreamMessage& message : std::span(messages).subspan(1)) {
    message.mutable_batch()->set_watermark_ns(time_ns + kMillisecond);
    for (v1::Table& table : *message.mutable_batch()->mutable_tables()) {
      table.mutable_columns(0)->set_deltas(0, static_cast<int64_t>(time_ns));
    }
  }
  return messages;
}

TEST(IntervalReport, AnIntervalIsWrittenWhenItEndsWhicheverHostAnsweredFirst) {
  const std::vector<v1::StreamMessage> hosts[] = {OneReading(100 * kSecond, 0),
                                                  OneReading(10 * kSecond, 90 * kSecond)};
  const Arguments arguments;
  v1::SessionSpec spec;
  spec.add_sources()->mutable_calls()->set_interval_ns(kSecond);
  Output out;
  for (const size_t first : {0, 1}) {
    IntervalEnds report(
        {arguments, spec, Format::kText, "", out, /*many_hosts=*/true, /*streams=*/2});
    StreamReader reader(report, 2, /*label_hosts=*/true);
    for (const size_t host : {first, 1 - first}) {
      for (const auto& message : hosts[host]) ASSERT_EQ(reader.Add(host, message), OkStatus());
    }
    EXPECT_THAT(report.ends_ns, ElementsAre(100 * kSecond)) << "host " << first << " was first";
  }
}

// A running session of call counts, with one row of `type` at each of the times.
std::vector<v1::StreamMessage> RowsAt(std::string_view type,
                                      const std::vector<uint64_t>& times_ms) {
  std::vector<v1::StreamMessage> messages(1);
  messages.front().mutable_header()->mutable_spec()->add_sources()->mutable_calls();
  messages.front().mutable_header()->add_grants();
  BatchBuilder builder(0, [&](const v1::Batch& batch, uint64_t /*rows*/) {
    *messages.emplace_back().mutable_batch() = batch;
  });
  const auto table = builder.AddTable(MakeSchema(type, "", {}));
  for (const uint64_t time_ms : times_ms) {
    builder.AddRow(table)[kTimeField] = time_ms * kMillisecond;
    builder.Flush(time_ms * kMillisecond + 1);
  }
  return messages;
}

TEST(IntervalReport, TheEndOfASessionIsNoPartOfTheWholeIntervalBeforeIt) {
  v1::SessionSpec wanted;
  wanted.add_sources()->mutable_calls()->set_interval_ns(1500 * kMillisecond);
  auto messages = RowsAt("call_count", {749, 1501, 2250, 2999, 3202});
  v1::Header& header = *messages.front().mutable_header();
  *header.mutable_spec() = wanted;
  AskForFrequentReadings(*header.mutable_spec());
  RestoreIntervals(wanted, header);
  const Arguments arguments;
  Output out;
  IntervalEnds report({arguments, wanted, Format::kText, "", out});
  StreamReader reader(report);
  for (const auto& message : messages) ASSERT_EQ(reader.Add(0, message), OkStatus());
  ASSERT_EQ(reader.Finish(), OkStatus());
  EXPECT_THAT(report.ends_ns,
              ElementsAre(1501 * kMillisecond, 2999 * kMillisecond, 3202 * kMillisecond));
}

TEST(TimeWindow, LeavesOutNoLateName) {
  struct RowCount : Consumer {
    void OnRows(const Rows& rows) override { count += rows.end - rows.begin; }
    size_t count = 0;
  };
  for (const std::string_view type : {kLateNameType, std::string_view("sample")}) {
    RowCount rows;
    StreamReader reader(rows);
    reader.SetWindow(0, 15 * kMillisecond);
    for (const auto& message : RowsAt(type, {10, 20, 30}))
      ASSERT_EQ(reader.Add(0, message), OkStatus());
    EXPECT_EQ(rows.count, type == kLateNameType ? 3 : 1);
  }
}

}  // namespace
}  // namespace tracerd::rig
