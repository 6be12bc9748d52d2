#include "client/commands/history_timeline.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/terminal.h"
#include "client/connection/each_host.h"
#include "client/reports/destination.h"
#include "client/reports/listing.h"
#include "client/reports/past/overview.h"

namespace tracerd::inline commands {
namespace {

constexpr uint32_t kOverviewBuckets = 720;
constexpr uint32_t kOverviewSeries = 50;
constexpr uint32_t kUsageSeries = 10'000;
constexpr int kMaxGapNotes = 10;

StatusOr<v1::TimelineRequest> RequestFor(const Arguments& arguments,
                                         const v1::HistoryWindow& window, uint32_t buckets,
                                         uint32_t max_series) {
  if (arguments.Has("view")) return Invalid("--view goes with --show profile or events");
  v1::TimelineRequest request;
  *request.mutable_window() = window;
  request.set_buckets(buckets);
  request.set_max_series(max_series);
  std::vector<std::string> keys = arguments.List("by");
  // Hosts are always kept apart.
  std::erase(keys, "host");
  if (keys.size() > 1)
    return Invalid("usage is kept apart by one of unit, container, pod and user");
  request.set_by(keys.empty() ? "unit" : keys.front());
  return request;
}

uint64_t Sum(const google::protobuf::RepeatedField<uint64_t>& list) {
  return std::accumulate(list.begin(), list.end(), uint64_t{0});
}

}  // namespace

StatusOr<int> ShowOverview(const Arguments& arguments, const v1::HistoryWindow& window) {
  ASSIGN_OR_RETURN(const auto request,
                   RequestFor(arguments, window, kOverviewBuckets, kOverviewSeries));
  std::vector<std::pair<std::string, v1::TimelineResponse>> answers;
  const auto add = [&](const std::string& host, const v1::TimelineResponse& timeline) {
    answers.emplace_back(host, timeline);
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::TimelineResponse>(arguments, "Timeline", request, add));
  RETURN_IF_ERROR(
      WriteResult(arguments, {Format::kText, Format::kJson}, [&](Format format, Output& out) {
        for (const auto& [host, timeline] : answers) WriteOverview(timeline, host, format, out);
      }));
  return status;
}

StatusOr<int> ShowUsage(const Arguments& arguments, const v1::HistoryWindow& window) {
  ASSIGN_OR_RETURN(const auto request, RequestFor(arguments, window, 1, kUsageSeries));
  Listing listing(
      "history_usage",
      {request.by(), "cpu_ns", "runqueue_ns", "throttled_ns", "cpu_stall_ns", "memory_stall_ns",
       "io_stall_ns", "memory_bytes", "read_bytes", "written_bytes", "starts", "exits"});
  bool has_data = false;
  const auto add = [&](const std::string& host, const v1::TimelineResponse& timeline) {
    has_data = has_data || Sum(timeline.covered_ns()) != 0;
    for (int i = 0; i < std::min(timeline.gaps_size(), kMaxGapNotes); ++i) {
      PrintNote((host.empty() ? "" : host + ": ") + DescribeGap(timeline.gaps(i)));
    }
    for (const v1::TimelineResponse::Series& series : timeline.series()) {
      listing.Add(host,
                  {series.is_rest()        ? "[the rest]"
                   : series.name().empty() ? "-"
                                           : series.name(),
                   Sum(series.cpu_ns()), Sum(series.runqueue_ns()), Sum(series.throttled_ns()),
                   Sum(series.cpu_stall_ns()), Sum(series.memory_stall_ns()),
                   Sum(series.io_stall_ns()), Sum(series.memory_bytes()), Sum(series.read_bytes()),
                   Sum(series.written_bytes()), Sum(series.starts()), Sum(series.exits())});
    }
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::TimelineResponse>(arguments, "Timeline", request, add));
  if (!has_data) return NotFound("the history has no data for that time");
  RETURN_IF_ERROR(listing.Write(arguments));
  if (listing.empty()) {
    PrintNote(window.session().empty() ? "nothing of that target was seen in that time"
                                       : "only the host's history keeps usage by workload");
  }
  return status;
}

}  // namespace tracerd::inline commands
