#include "client/reports/latency/interval_report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/stream/reader.h"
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
    IntervalEnds report({arguments, spec, "text", "", out, /*many_hosts=*/true, /*streams=*/2});
    StreamReader reader(report, 2, /*label_hosts=*/true);
    for (const size_t host : {first, 1 - first}) {
      for (const auto& message : hosts[host]) ASSERT_EQ(reader.Add(host, message), OkStatus());
    }
    EXPECT_THAT(report.ends_ns, ElementsAre(100 * kSecond)) << "host " << first << " was first";
  }
}

}  // namespace
}  // namespace tracerd::rig
