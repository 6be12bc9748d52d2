#include "client/web/history_source.h"

#include <algorithm>
#include <optional>

#include "client/web/range_profile.h"
#include "client/web/timeline_fold.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline web {
namespace {

using Series = v1::TimelineResponse::Series;

constexpr uint64_t kUsualRangeNs = kHour;
// The time between the daemon's readings of usage.
constexpr uint64_t kLeastStepNs = 5 * kSecond;
// Up to here single samples are read. Past it they would be too many.
constexpr uint64_t kMaxSampledRangeNs = 2 * kHour;
constexpr uint32_t kMaxSeries = 50;
constexpr std::string_view kThinnedNote = "thinned";

// Sets the one filter that a target can stand for, and returns its key.
std::string NarrowOnHost(const TaskFilters& only, std::string_view by, v1::HistoryWindow& window) {
  // The filter on `by` comes last, since it can also be applied to the series.
  for (const bool takes_by : {false, true}) {
    for (const auto& [key, value] : only) {
      if (value.empty() || (key == by) != takes_by) continue;
      if (key == "unit") window.mutable_target()->set_unit(Printable(value));
      if (key == "container") window.mutable_target()->set_container(Printable(value));
      if (key == "pod") window.mutable_target()->set_pod(Printable(value));
      if (window.has_target()) return key;
    }
  }
  return "";
}

void AddSeries(const v1::TimelineResponse& response, const Series& series, Timeline::Sums& sums,
               Timeline& timeline) {
  using enum Metric;
  const TimeGrid grid{response.since_ns(), response.bucket_ns()};
  const std::pair<Metric, const google::protobuf::RepeatedField<uint64_t>*> lists[] = {
      {kSampled, &series.cpu_ns()},
      {kRunqueue, &series.runqueue_ns()},
      {kThrottled, &series.throttled_ns()},
      {kCpuPressure, &series.cpu_stall_ns()},
      {kMemoryPressure, &series.memory_stall_ns()},
      {kIoPressure, &series.io_stall_ns()},
      {kMemory, &series.memory_bytes()},
      {kRead, &series.read_bytes()},
      {kWritten, &series.written_bytes()},
      {kStarts, &series.starts()},
      {kExits, &series.exits()}};
  for (const auto& [metric, list] : lists) {
    if (metric != kSampled) timeline.lowers.insert(metric);
    for (int i = 0; i < std::min(list->size(), response.covered_ns_size()); ++i) {
      const double amount = static_cast<double>(list->Get(i)) *
                            static_cast<double>(metric == kMemory ? response.covered_ns(i) : 1);
      if (amount != 0) timeline.Add(sums, metric, grid.StepAt(i), amount);
    }
  }
}

void AddUsage(const Query& query, const std::string& host, const v1::TimelineResponse& response,
              Timeline& timeline) {
  const auto wanted = query.only.find(timeline.by);
  const auto passes = [&](const std::string& group, bool is_rest) {
    return timeline.by == kHostKey || wanted == query.only.end() ||
           (!is_rest && Printable(group) == wanted->second);
  };
  for (const Series& series : response.series()) {
    if (!passes(series.name(), series.is_rest())) continue;
    Timeline::Sums& sums = timeline.by == kHostKey ? timeline.groups[Printable(host)]
                           : series.is_rest()      ? timeline.rest
                                                   : timeline.groups[Printable(series.name())];
    AddSeries(response, series, sums, timeline);
  }
  for (const v1::TimelineResponse::Event& event : response.events()) {
    if (event.kind() == "oom_kill" && passes(event.group(), /*is_rest=*/false)) {
      timeline.MarkOomKill(event.time_ns(), host, event.comm(), event.pid(), event.group());
    }
  }
}

void AddCoverage(size_t host, const v1::TimelineResponse& response, Timeline& timeline) {
  const TimeGrid grid{response.since_ns(), response.bucket_ns()};
  timeline.Cover(host, {}, 0);
  for (int i = 0; i < response.covered_ns_size() && grid.step_ns != 0; ++i) {
    timeline.Cover(host, grid.StepAt(i),
                   static_cast<double>(response.covered_ns(i)) / grid.step_ns);
  }
}

void AddNotes(const std::string& host, const v1::TimelineResponse& response, Timeline& timeline) {
  const std::string where = host.empty() ? "" : " on " + host;
  if (!response.trouble().empty()) {
    timeline.notes.push_back(fmt::format("Nothing is being kept{}: {}", where, response.trouble()));
  }
  if (std::ranges::count(response.events(), "clock_set_back", &v1::TimelineResponse::Event::kind)) {
    timeline.notes.push_back(
        fmt::format("The clock{} was set back in this range, so some times occur twice.", where));
  }
}

class HistorySource : public PageSource {
 public:
  HistorySource(const Hosts& hosts, std::string session)
      : hosts_(hosts), session_(std::move(session)) {}

  StatusOr<Timeline> ReadTimeline(const Query& query, const IsAbandoned& is_abandoned) override {
    ASSIGN_OR_RETURN(Timeline timeline, EmptyTimeline(query, is_abandoned));
    v1::TimelineRequest request;
    // The daemon cuts into steps only the time up to its newest data.
    const TimeGrid& grid = timeline.grid;
    const uint64_t until_ns =
        std::clamp(timeline.held.until_ns, grid.StepAt(0).until_ns, grid.all().until_ns);
    *request.mutable_window() = WindowOf({grid.start_ns, until_ns});
    const std::string targeted = NarrowOnHost(query.only, timeline.by, *request.mutable_window());
    const bool has_series = HasSeriesFor(query, timeline.by, targeted);
    if (has_series && timeline.by != kHostKey) request.set_by(timeline.by);
    request.set_buckets((until_ns - grid.start_ns + grid.step_ns - 1) / grid.step_ns);
    request.set_max_series(has_series && timeline.by != kHostKey ? kMaxSeries : 1);
    ASSIGN_OR_RETURN(const TimelineAnswers answers,
                     AskForTimelines(hosts_, {"Timeline", request, query.host()}, is_abandoned));
    timeline.notes = answers.notes;
    for (const auto& [host, response] : answers.responses) {
      AddCoverage(host, response, timeline);
      AddNotes(hosts_.NameOf(host), response, timeline);
      if (has_series) AddUsage(query, hosts_.NameOf(host), response, timeline);
    }
    if (!has_series) RETURN_IF_ERROR(AddSamples(query, timeline, is_abandoned));
    return timeline;
  }

  StatusOr<RangeProfile> ReadProfile(const Query& query, WallRange range,
                                     const IsAbandoned& is_abandoned) override {
    v1::ReadHistoryRequest request = SamplesRequest(query, range);
    request.set_summed(true);
    request.set_by_thread(query.only.contains(kProcessKey));
    ASSIGN_OR_RETURN(const HeldRecording recording, Read(request, query.host(), is_abandoned));
    ASSIGN_OR_RETURN(const Survey survey, Survey::Of(recording, is_abandoned));
    // The daemon has chosen the time, and a sum has no time of its own.
    ASSIGN_OR_RETURN(RangeProfile result,
                     FoldRange(recording, survey, query, kAllTime, nullptr, is_abandoned));
    result.profile.wall_start_ns = range.since_ns;
    result.profile.duration_ns = range.length_ns();
    const auto thinned = std::ranges::find(survey.stream_notes, kThinnedNote, &v1::Note::code);
    if (thinned != survey.stream_notes.end()) result.caveats.push_back(thinned->text());
    if (query.base) {
      ASSIGN_OR_RETURN(result.covered_ns, CoveredNs(range, query.host(), is_abandoned));
    }
    return result;
  }

  StatusOr<std::string> CutRecording(WallRange range, const IsAbandoned& is_abandoned) override {
    v1::ReadHistoryRequest request;
    *request.mutable_window() = WindowOf(range);
    ASSIGN_OR_RETURN(const HeldRecording recording,
                     HeldRecording::OfCall(hosts_, {"ReadHistory", request}, is_abandoned));
    return recording.Contents();
  }

 private:
  v1::HistoryWindow WindowOf(WallRange range) const {
    v1::HistoryWindow window;
    window.set_session(Printable(session_));
    window.set_since_ns(range.since_ns);
    window.set_until_ns(range.until_ns);
    return window;
  }

  // With its times and its keys.
  StatusOr<Timeline> EmptyTimeline(const Query& query, const IsAbandoned& is_abandoned) const {
    v1::TimelineRequest request;
    *request.mutable_window() = WindowOf({});
    ASSIGN_OR_RETURN(const TimelineAnswers answers,
                     AskForTimelines(hosts_, {"Timeline", request, query.host()}, is_abandoned));
    Timeline timeline{.is_live = true, .sampled = {"CPU", "CPU", "share"}};
    uint64_t now_ns = kLeastStepNs;
    for (const auto& [host, response] : answers.responses) {
      timeline.held.Extend(
          kAllTime.Within({response.held().since_ns(), response.held().until_ns()}));
      now_ns = std::clamp(response.now_ns(), now_ns, kMaxWallNs);
    }
    if (timeline.held.empty()) timeline.held = {now_ns - kLeastStepNs, now_ns};
    timeline.range = query.RangeIn(timeline.held, kUsualRangeNs);
    // Past an hour the daemon has only whole minutes, and rounding must not lead there.
    const bool is_long = timeline.range.length_ns() > kHour;
    TimeGrid& grid = timeline.grid =
        TimeGrid::Over(timeline.range, is_long ? kMinute : kLeastStepNs);
    if (!is_long && grid.all().length_ns() > kHour) {
      grid = {grid.start_ns + grid.step_ns, grid.step_ns, grid.steps - 1};
      timeline.range.since_ns = grid.start_ns;
    }

    if (hosts_.size() > 1) timeline.keys.emplace_back(kHostKey);
    for (const std::string_view key : kLabelKeys) timeline.keys.emplace_back(key);
    if (CanReadSamples(timeline.range)) {
      timeline.keys.emplace_back(kNameKey);
      if (hosts_.size() == 1 || !query.host().empty()) timeline.keys.emplace_back(kProcessKey);
    }
    timeline.by = std::ranges::count(timeline.keys, query.by) != 0 ? query.by : "unit";
    return timeline;
  }

  // Only the host's history has usage to stand in for its samples.
  bool CanReadSamples(WallRange range) const {
    return !session_.empty() || range.length_ns() <= kMaxSampledRangeNs;
  }

  // Whether the daemon's series, narrowed by the filter `targeted`, answer the query.
  bool HasSeriesFor(const Query& query, std::string_view by, std::string_view targeted) const {
    return session_.empty() && by != kNameKey && by != kProcessKey &&
           std::ranges::all_of(query.only, [&](const auto& filter) {
             return filter.first == kHostKey || filter.first == by || filter.first == targeted;
           });
  }

  v1::ReadHistoryRequest SamplesRequest(const Query& query, WallRange range) const {
    v1::ReadHistoryRequest request;
    *request.mutable_window() = WindowOf(range);
    NarrowOnHost(query.only, "", *request.mutable_window());
    request.add_sources("samples");
    return request;
  }

  StatusOr<HeldRecording> Read(const v1::ReadHistoryRequest& request, std::string only_host,
                               const IsAbandoned& is_abandoned) const {
    return HeldRecording::OfCall(hosts_,
                                 {.method = "ReadHistory",
                                  .request = request,
                                  .only_host = std::move(only_host),
                                  .may_find_nothing = true},
                                 is_abandoned);
  }

  Status AddSamples(const Query& query, Timeline& timeline, const IsAbandoned& is_abandoned) const {
    if (!CanReadSamples(timeline.range)) {
      return Invalid(
          "these filters need single samples, which are read for at most {} hours; pick "
          "a shorter range, or remove a filter",
          kMaxSampledRangeNs / kHour);
    }
    ASSIGN_OR_RETURN(const HeldRecording recording,
                     Read(SamplesRequest(query, timeline.grid.all()), query.host(), is_abandoned));
    ASSIGN_OR_RETURN(const Survey survey, Survey::Of(recording, is_abandoned));
    timeline.notes.insert(timeline.notes.end(), survey.notes.begin(), survey.notes.end());
    timeline.resolution_ns = kSecond;
    TimelineFold fold(query, survey, timeline);
    return recording.Replay(fold, is_abandoned).status();
  }

  // The mean over the hosts.
  StatusOr<uint64_t> CoveredNs(WallRange range, std::string only_host,
                               const IsAbandoned& is_abandoned) const {
    v1::TimelineRequest request;
    *request.mutable_window() = WindowOf(range);
    request.set_buckets(1);
    request.set_max_series(1);
    ASSIGN_OR_RETURN(
        const TimelineAnswers answers,
        AskForTimelines(hosts_, {"Timeline", request, std::move(only_host)}, is_abandoned));
    uint64_t mean_ns = 0;
    for (const auto& [host, response] : answers.responses) {
      uint64_t covered_ns = range.length_ns();
      for (const auto& gap : response.gaps()) {
        covered_ns -=
            std::min(covered_ns, range.Within({gap.since_ns(), gap.until_ns()}).length_ns());
      }
      mean_ns += covered_ns / answers.responses.size();
    }
    return mean_ns;
  }

  const Hosts& hosts_;
  const std::string session_;
};

}  // namespace

StatusOr<TimelineAnswers> AskForTimelines(const Hosts& hosts, HostsCall call,
                                          const IsAbandoned& is_abandoned) {
  TimelineAnswers answers;
  call.take = [&](size_t host, std::string_view bytes) {
    const bool parses =
        answers.responses[host].ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    return parses ? OkStatus() : Corrupt("the daemon's answer does not parse");
  };
  ASSIGN_OR_RETURN(answers.notes, hosts.Call(call, is_abandoned));
  return answers;
}

std::shared_ptr<PageSource> MakeHistorySource(const Hosts& hosts, std::string session) {
  return std::make_shared<HistorySource>(hosts, std::move(session));
}

}  // namespace tracerd::inline web
