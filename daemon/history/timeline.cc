// Reads what a history holds, and adds up its workloads by group and by bucket of time.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "daemon/history/host_session.h"
#include "daemon/history/pieces.h"
#include "daemon/history/query.h"
#include "daemon/history/roll_up.h"
#include "daemon/history/row_filter.h"
#include "daemon/history/workloads.h"
#include "daemon/host/identity.h"
#include "lib/base/units.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline history {
namespace {

using Series = v1::TimelineResponse::Series;
using Event = v1::TimelineResponse::Event;

constexpr uint32_t kMaxBuckets = 2'000;
constexpr uint32_t kDefaultSeries = 20;
// So that the answer stays under gRPC's limit on a message.
constexpr size_t kMaxPoints = 44'000;
constexpr size_t kMaxEvents = 1'000;
constexpr size_t kMaxGaps = 10'000;
constexpr uint64_t kMaxDetailedNs = kHour;
// Before that, the names that each file starts with would make the rate seem far too high.
constexpr uint64_t kLeastTimeForRateNs = 300 * kSecond;

uint64_t RoundUp(uint64_t amount, uint64_t step) { return (amount + step - 1) / step * step; }

void DescribeHoldings(const Query& query, const FolderContents& contents, bool sees_all,
                      v1::TimelineResponse& response) {
  *response.mutable_host() = DescribeHost();
  response.set_scope(std::string(ScopeName(query.caller.scope)));
  response.set_now_ns(query.now_ns);
  response.mutable_held()->set_since_ns(HeldTime(contents).since_ns);
  response.mutable_held()->set_until_ns(HeldTime(contents).until_ns);
  response.set_keep_ns(contents.limits.keep_ns);
  response.set_trouble(Printable(contents.trouble));
  if (!sees_all) return;
  response.set_disk_bytes(contents.bytes());
  response.set_disk_limit_bytes(contents.limits.disk_bytes);
  uint64_t recorded_ns = 0;
  for (const HistoryFile& file : contents.files) recorded_ns += file.until_ns - file.since_ns;
  if (recorded_ns < kLeastTimeForRateNs || contents.bytes() == 0) return;
  const double lasts_ns = 1.0 * recorded_ns * contents.limits.disk_bytes / contents.bytes();
  response.set_disk_lasts_ns(static_cast<uint64_t>(std::min(lasts_ns, 1e18)));
}

class Timeline {
 public:
  Timeline(const Query& query, const RowFilter& filter, const v1::TimelineRequest& request,
           TimeWindow window)
      : query_(query),
        filter_(filter),
        grouper_({request.by().empty() ? "unit" : request.by()}),
        uses_accounts_(filter.uses_accounts() && request.by() != "user"),
        window_(window),
        uses_roll_ups_(window.until_ns - window.since_ns > kMaxDetailedNs) {
    const uint64_t span_ns = window.until_ns - window.since_ns;
    bucket_ns_ =
        RoundUp(std::max((span_ns + request.buckets() - 1) / request.buckets(), kSyncPeriodNs),
                uses_roll_ups_ ? kRollUpStepNs : kSecond);
    covered_ns_.resize(RoundUp(span_ns, bucket_ns_) / bucket_ns_);
  }

  Status Read(const FolderContents& contents) {
    gaps_ = GapsIn(contents, window_);
    const std::span<const RollUpFile> roll_ups = contents.roll_ups;
    for (const Piece& piece :
         PiecesOf(contents.files, uses_roll_ups_ ? roll_ups : roll_ups.first(0), window_)) {
      RETURN_IF_ERROR(ReadPiece(piece));
    }
    for (size_t i = 1; i < contents.files.size(); ++i) {
      const uint64_t time_ns = contents.files[i].since_ns;
      if (time_ns + kSecond < contents.files[i - 1].until_ns && window_.Holds(time_ns)) {
        events_.emplace_back().set_kind("clock_set_back");
        events_.back().set_time_ns(time_ns);
      }
    }
    return OkStatus();
  }

  void Write(size_t max_series, v1::TimelineResponse& response) {
    response.set_since_ns(window_.since_ns);
    response.set_until_ns(window_.until_ns);
    response.set_bucket_ns(bucket_ns_);
    response.mutable_covered_ns()->Add(covered_ns_.begin(), covered_ns_.end());
    std::ranges::sort(gaps_, {}, &Span::since_ns);
    gaps_.resize(std::min(gaps_.size(), kMaxGaps));
    response.mutable_gaps()->Add(gaps_.begin(), gaps_.end());
    std::ranges::stable_sort(events_, {}, &Event::time_ns);
    while (events_.size() > kMaxEvents) events_.pop_front();
    response.mutable_events()->Add(events_.begin(), events_.end());

    std::erase_if(groups_, [](const Group& group) { return group.buckets.empty(); });
    for (Group& group : groups_) {
      for (const auto& [bucket, sums] : group.buckets) group.cpu_ms += sums[cpu()];
    }
    std::ranges::stable_sort(groups_, std::greater(), &Group::cpu_ms);
    max_series = std::min(max_series, kMaxPoints / std::max<size_t>(covered_ns_.size(), 1) - 1);
    const std::span<const Group> groups = groups_;
    for (const Group& group : groups.first(std::min(max_series, groups.size()))) {
      AddSeries({&group, 1}, response).set_name(group.name);
    }
    if (groups.size() > max_series)
      AddSeries(groups.subspan(max_series), response).set_is_rest(true);
  }

 private:
  // A level is multiplied by the nanoseconds for which it held.
  using Sums = std::array<double, kMeasures>;
  struct Group {
    std::string name;
    // Only those in which it had rows, since a week may see thousands of units come and go.
    std::vector<std::pair<size_t, Sums>> buckets;
    double cpu_ms = 0;
  };

  Measure cpu() const { return uses_accounts_ ? kCpuMs : kSampledMs; }

  // Calls `take(bucket, ns)` for each bucket that the time overlaps.
  template <typename Take>
  void Spread(uint64_t since_ns, uint64_t until_ns, Take take) const {
    until_ns = std::min(until_ns, window_.until_ns);
    for (uint64_t at_ns = std::max(since_ns, window_.since_ns); at_ns < until_ns;) {
      const size_t bucket = (at_ns - window_.since_ns) / bucket_ns_;
      const uint64_t end_ns = std::min(until_ns, window_.since_ns + (bucket + 1) * bucket_ns_);
      take(bucket, end_ns - std::exchange(at_ns, end_ns));
    }
  }

  // A roll-up that turns out to be damaged must add nothing, so it is read through first.
  bool IsWhole(const Piece& piece) const {
    const std::unique_ptr<FileReader> file = piece.Open(query_.folder);
    return file && file->Read({.wants = [](uint32_t) { return false; },
                               .stop_at_source = kSamplesSource}) == kNever;
  }

  Status ReadPiece(const Piece& piece) {
    if (query_.is_cancelled()) return absl::CancelledError();
    if (piece.roll_up && !IsWhole(piece)) {
      for (const Piece& part : piece.Files()) RETURN_IF_ERROR(ReadPiece(part));
      return OkStatus();
    }
    uint64_t reached_ns = 0;
    if (const std::unique_ptr<FileReader> file = piece.Open(query_.folder)) {
      reached_ns = IsHostSession(file->header().spec()) ? ReadFile(piece, *file) : kNever;
    }
    for (const HistoryFile& file : piece.files) {
      if (const auto damage = DamageIn(file, reached_ns, window_)) gaps_.push_back(*damage);
      Spread(file.since_ns, std::min(file.until_ns, reached_ns),
             [this](size_t bucket, uint64_t ns) { covered_ns_[bucket] += ns; });
    }
    return OkStatus();
  }

  uint64_t ReadFile(const Piece& piece, FileReader& file) {
    group_of_labels_.clear();
    const auto take = [&](const Rows& rows) {
      IsWorkloadSchema(rows.schema) ? AddWorkloads(rows, piece.until_ns()) : AddKills(rows);
    };
    // A row's time is its end, which may lie after the window.
    const uint64_t until_ns = window_.until_ns + kRollUpStepNs;
    return file.Read(
        {.window = {window_.since_ns, until_ns},
         .wants = [](uint32_t source) { return source == kUsageSource || source == kOomSource; },
         .take_rows = [&](const Rows& rows) { filter_.ForEachRun(rows, take); },
         .stop_at_source = piece.roll_up ? std::optional<uint32_t>(kSamplesSource) : std::nullopt});
  }

  std::string GroupName(const Rows& rows, size_t row) const {
    const v1::TaskLabels& labels = rows.segment.labels(rows.value(row, LabelsField(rows.schema)));
    return grouper_.GroupOf(filter_.Shown(labels), 0, 0).front();
  }

  void AddWorkloads(const Rows& rows, uint64_t covered_until_ns) {
    for (size_t row = rows.begin; row < rows.end && rows.time_ns(row) <= covered_until_ns; ++row) {
      const auto [known, is_new] =
          group_of_labels_.try_emplace(rows.value(row, kWorkloadLabelsField), 0);
      if (is_new) {
        std::string name = GroupName(rows, row);
        known->second = group_ids_.try_emplace(name, groups_.size()).first->second;
        if (known->second == groups_.size()) groups_.push_back({.name = std::move(name)});
      }
      auto& buckets = groups_[known->second].buckets;
      const uint64_t time_ns = rows.time_ns(row);
      const uint64_t elapsed_ns =
          std::max<uint64_t>(rows.value(row, kElapsedField) * kMillisecond, 1);
      Spread(time_ns - std::min(time_ns, elapsed_ns), time_ns, [&](size_t bucket, uint64_t ns) {
        // Another workload of the group may have gone on to the next bucket already.
        auto sums = std::find_if(buckets.rbegin(),
                                 buckets.rbegin() + std::min<ptrdiff_t>(std::ssize(buckets), 3),
                                 [&](const auto& one) { return one.first == bucket; });
        if (sums == buckets.rend() || sums->first != bucket) {
          buckets.emplace_back(bucket, Sums{});
          sums = buckets.rbegin();
        }
        const double share = 1.0 * ns / elapsed_ns;
        for (int i = 0; i < kMeasures; ++i) {
          sums->second[i] += rows.value(row, kFirstMeasureField + i) * (IsLevel(i) ? ns : share);
        }
      });
    }
  }

  void AddKills(const Rows& rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (!window_.Holds(rows.time_ns(row))) continue;
      Event& event = events_.emplace_back();
      event.set_time_ns(rows.time_ns(row));
      event.set_kind("oom_kill");
      event.set_pid(rows.value(row, rows.schema.Field("pid")));
      event.set_comm(std::string(rows.text(row, rows.schema.Field("comm"))));
      event.set_group(GroupName(rows, row));
      if (events_.size() > kMaxEvents) events_.pop_front();
    }
  }

  Series& AddSeries(std::span<const Group> groups, v1::TimelineResponse& response) const {
    std::vector<Sums> buckets(covered_ns_.size());
    for (const Group& group : groups) {
      for (const auto& [bucket, sums] : group.buckets) {
        std::ranges::transform(sums, buckets[bucket], buckets[bucket].begin(), std::plus());
      }
    }
    const auto fill = [&](Measure measure, double unit,
                          google::protobuf::RepeatedField<uint64_t>* list) {
      if (std::ranges::all_of(buckets, [&](const Sums& sums) { return sums[measure] == 0; }))
        return;
      // What rounding takes from one bucket goes to the next, so that counts add up.
      double owed = 0;
      for (size_t i = 0; i < buckets.size(); ++i) {
        const double per = IsLevel(measure) ? std::max<uint64_t>(covered_ns_[i], 1) : 1;
        owed += buckets[i][measure] * unit / per;
        list->Add(buckets[i][measure] == 0 ? 0 : std::llround(std::max(owed, 0.0)));
        owed -= (*list)[static_cast<int>(i)];
      }
    };
    Series& series = *response.add_series();
    fill(cpu(), kMillisecond, series.mutable_cpu_ns());
    fill(kRunqueueMs, kMillisecond, series.mutable_runqueue_ns());
    fill(kThrottledMs, kMillisecond, series.mutable_throttled_ns());
    fill(kCpuStallMs, kMillisecond, series.mutable_cpu_stall_ns());
    fill(kMemoryStallMs, kMillisecond, series.mutable_memory_stall_ns());
    fill(kIoStallMs, kMillisecond, series.mutable_io_stall_ns());
    fill(uses_accounts_ ? kMemoryKib : kResidentKib, kKiB, series.mutable_memory_bytes());
    fill(kReadKib, kKiB, series.mutable_read_bytes());
    fill(kWrittenKib, kKiB, series.mutable_written_bytes());
    fill(kStarts, 1, series.mutable_starts());
    fill(kExits, 1, series.mutable_exits());
    return series;
  }

  const Query& query_;
  const RowFilter& filter_;
  const TaskGrouper grouper_;
  const bool uses_accounts_;
  const TimeWindow window_;
  const bool uses_roll_ups_;
  uint64_t bucket_ns_ = 0;
  std::vector<uint64_t> covered_ns_;
  std::vector<Span> gaps_;
  std::deque<Event> events_;
  std::vector<Group> groups_;
  StringMap<size_t> group_ids_;
  // For the file that is being read.
  absl::flat_hash_map<uint64_t, size_t> group_of_labels_;
};

Status CheckRequest(const v1::TimelineRequest& request) {
  RETURN_IF_ERROR(CheckNoUnknownFields(request));
  if (request.buckets() > kMaxBuckets) {
    return Invalid("a timeline has at most {} buckets", FormatCount(kMaxBuckets));
  }
  const std::string& by = request.by();
  if (!by.empty() && by != "unit" && by != "container" && by != "pod" && by != "user") {
    return Invalid("usage is kept by unit, container, pod and user, and not by '{}'",
                   Printable(by.substr(0, 64)));
  }
  const v1::Target& target = request.window().target();
  if (!target.pids().empty() || !target.tids().empty() || !target.name().empty()) {
    return Invalid("usage is kept for units, containers, pods and cgroups, and not for processes");
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::TimelineResponse> ReadTimeline(const Query& query,
                                            const v1::TimelineRequest& request) {
  RETURN_IF_ERROR(CheckRequest(request));
  ASSIGN_OR_RETURN(const RowFilter filter,
                   RowFilter::Create(query.caller, request.window().target()));
  const FolderContents contents = query.folder.contents();
  ASSIGN_OR_RETURN(const TimeWindow window, WindowOf(request.window(), contents, query.now_ns));
  v1::TimelineResponse response;
  DescribeHoldings(query, contents, filter.sees_all(), response);
  if (request.buckets() == 0) return response;
  Timeline timeline(query, filter, request, window);
  RETURN_IF_ERROR(timeline.Read(contents));
  timeline.Write(request.max_series() != 0 ? request.max_series() : kDefaultSeries, response);
  return response;
}

}  // namespace tracerd::inline history
