#include "client/web/survey.h"

#include <algorithm>
#include <ctime>
#include <optional>

#include "client/web/task_sorter.h"
#include "client/web/timeline_fold.h"
#include "lib/analysis/fold_limits.h"
#include "lib/base/clock.h"
#include "lib/stream/pauses.h"
#include "lib/stream/schema.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline web {
namespace {

constexpr uint64_t kSamplesPerStep = 8;
constexpr size_t kMaxNotes = 100;
constexpr size_t kMaxGaps = 100'000;
constexpr std::string_view kGapNote = "gap";

// A piece of a history says only in words when it has no data, and to the second.
std::optional<WallRange> GapIn(const v1::Note& note) {
  tm since{};
  tm until{};
  const char* rest = strptime(note.text().c_str(), "no data from %Y-%m-%dT%TZ", &since);
  if (rest == nullptr || strptime(rest, " to %Y-%m-%dT%TZ", &until) == nullptr) return std::nullopt;
  const auto ns = [](time_t seconds) {
    return std::clamp<time_t>(seconds, 0, kMaxWallNs / kSecond) * kSecond;
  };
  return WallRange{ns(timegm(&since) + 1), ns(timegm(&until))};
}

Survey::Event EventOf(const Profile& profile) {
  Survey::Event event{.name = Printable(profile.event), .words = {"CPU", "CPU", "share"}};
  if (profile.event.starts_with(kWallEvent)) {
    event.words = {"Threads running or waiting", "Time", "share"};
  } else if (profile.off_cpu) {
    event.words = {"Threads blocked", "Blocked", "share"};
  } else if (profile.total.samples != 0 && !profile.has_time()) {
    event.words = {"Events", "Rate", "count/s"};
  }
  if (profile.total.weight != 0) {
    event.scale =
        static_cast<double>(profile.TimeNs(profile.total).value_or(profile.total.weight)) /
        static_cast<double>(profile.total.weight);
  }
  const uint64_t period_ns = profile.frequency != 0 ? kSecond / profile.frequency
                             : profile.weight_is_ns ? std::min(profile.period, kSecond)
                                                    : 0;
  event.least_step_ns = kSamplesPerStep * period_ns;
  return event;
}

// The fold knows how much time a number of cycles is.
class Surveyor : public ProfileFold {
 public:
  Surveyor(Survey& survey, bool is_file) : survey_(survey), is_file_(is_file) {}

  void OnHeader(const StreamInfo& stream) override {
    ProfileFold::OnHeader(stream);
    survey_.streams[stream.index] = {.host = Printable(stream.host), .header = stream.header};
    progress_[stream.index].end_ns = stream.header.start_ns();
  }

  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    Progress& progress = progress_[stream.index];
    const uint64_t time_ns = WallNs(stream.header, note.time_ns());
    const bool starts_gap = note.code() == kGapNote || note.code() == kPausedNote;
    if (starts_gap && ++gaps_ > kMaxGaps) {
      if (gaps_ == kMaxGaps + 1)
        survey_.notes.emplace_back("Not every gap is marked: there are too many.");
    } else if (note.code() == kGapNote) {
      const std::optional<WallRange> gap = GapIn(note);
      if (gap) progress.gap_ends[gap->since_ns] = gap->until_ns;
      if (!gap && is_file_ && survey_.notes.size() < kMaxNotes) {
        survey_.notes.push_back("Not every gap is marked: " + note.text());
      }
    } else if (note.code() == kPausedNote) {
      progress.gap_ends.try_emplace(time_ns, kMaxWallNs);
    } else if (note.code() == kResumedNote) {
      progress.EndGap(time_ns);
    } else if (survey_.stream_notes.size() < kMaxNotes) {
      survey_.stream_notes.push_back(note);
    }
  }

  void OnRows(const Rows& rows) override {
    ProfileFold::OnRows(rows);
    for (const RowMetric& metric : MetricsOf(rows.schema)) survey_.metrics.insert(metric.metric);
    if (rows.schema.type() == "sample") AddSamples(rows);
  }

  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    progress_[stream.index].end_ns = summary.end_ns();
    // A standing session is back once its daemon is.
    progress_[stream.index].is_live =
        !is_file_ && (summary.reason() == "snapshot" || summary.reason() == "shutdown");
  }

  Status Finish() override {
    std::vector<Profile> profiles = Profiles();
    // CPU time comes first, where a file has other events too.
    std::ranges::stable_partition(profiles, &Profile::has_time);
    for (const Profile& profile : profiles) survey_.events.push_back(EventOf(profile));
    for (Survey::Event& event : survey_.events) {
      if (has_only_seconds_) event.least_step_ns = std::max(event.least_step_ns, kSecond);
    }
    for (auto& [index, stream] : survey_.streams) FinishStream(progress_[index], stream);
    for (const auto& [key, values] : label_values_) {
      if (values.size() > 1 || !values.contains("")) survey_.label_keys[key] = values.size() > 1;
    }
    return OkStatus();
  }

 private:
  struct Progress {
    // A gap lasts until the first sign of life after its start.
    void EndGap(uint64_t time_ns) {
      const auto after = gap_ends.lower_bound(time_ns);
      if (after == gap_ends.begin()) return;
      std::prev(after)->second = std::min(std::prev(after)->second, time_ns);
    }

    WallRange sampled;
    uint64_t end_ns = 0;
    bool is_live = false;
    // By their starts.
    std::map<uint64_t, uint64_t> gap_ends;
  };

  void AddSamples(const Rows& rows) {
    const StreamInfo& info = rows.segment.stream();
    Progress& progress = progress_[info.index];
    Survey::Stream& stream = survey_.streams[info.index];
    auto& seen_labels = rows.segment.State<std::set<uint64_t>>(&survey_);
    const RowSchema& schema = rows.schema;
    const bool is_wait = HoldsWaits(schema);
    const uint64_t *pids = rows.column(schema.Field("pid")),
                   *tids = rows.column(schema.Field("tid")),
                   *comms = rows.column(schema.Field("comm")),
                   *periods = rows.column(schema.Field("period")),
                   *labels = rows.column(LabelsField(schema));
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const WallRange time = TimeOfSample(info.header, rows.time_ns(row), periods[row], is_wait);
      progress.sampled.Extend(time);
      has_only_seconds_ = has_only_seconds_ && time.since_ns % kSecond == 0;
      // A pause ends each wait with a row.
      if (!is_wait) progress.EndGap(time.since_ns);
      NameProcess(stream, pids[row], pids[row] == tids[row], rows.segment.text(comms[row]));
      if (!seen_labels.insert(labels[row]).second) continue;
      for (const std::string_view key : kLabelKeys) {
        std::set<std::string>& values = label_values_[std::string(key)];
        if (values.size() < 2) values.insert(LabelValue(rows.segment.labels(labels[row]), key));
      }
    }
  }

  void NameProcess(Survey::Stream& stream, uint32_t pid, bool is_main_thread,
                   std::string_view comm) {
    if (const auto known = stream.process_names.find(pid); known != stream.process_names.end()) {
      if (known->second.empty() || is_main_thread) known->second = comm;
    } else if (++unknown_pids_ <= kTaskLimit.most) {
      stream.process_names.emplace(pid, comm);
    } else if (unknown_pids_ == kTaskLimit.most + 1) {
      survey_.notes.emplace_back(
          "There were too many processes, so later ones go by the names of their threads.");
    }
  }

  // A flight recorder's rows, or a window's, begin long after the header's start, and a window's
  // end before the summary's end. That time is not idle, so it is not counted as held.
  void FinishStream(const Progress& progress, Survey::Stream& stream) {
    const uint64_t start_ns = WallNs(stream.header, stream.header.start_ns());
    const uint64_t end_ns = WallNs(stream.header, progress.end_ns);
    stream.held = progress.sampled;
    if (has_only_seconds_ && !stream.held.empty()) stream.held.until_ns += kSecond - 1;
    if (stream.held.empty()) stream.held = {start_ns, std::max(start_ns + 1, end_ns)};
    if (progress.is_live) stream.held.until_ns = std::max(stream.held.until_ns, end_ns);
    // A wait that stands for others too can seem to begin before the session did.
    if (stream.held.Holds(start_ns)) stream.held.since_ns = start_ns;
    for (auto at = progress.gap_ends.begin(); at != progress.gap_ends.end(); ++at) {
      const auto next = std::next(at);
      const uint64_t limit_ns = next == progress.gap_ends.end() ? kMaxWallNs : next->first;
      const WallRange gap = stream.held.Within({at->first, std::min(at->second, limit_ns)});
      if (!gap.empty()) stream.gaps.push_back(gap);
    }
    survey_.held.Extend(stream.held);
    survey_.is_live |= progress.is_live;
  }

  Survey& survey_;
  const bool is_file_;
  // As in a piece of a history, whose samples have no finer times.
  bool has_only_seconds_ = true;
  // How often a row's process had no name yet.
  size_t unknown_pids_ = 0;
  size_t gaps_ = 0;
  std::map<size_t, Progress> progress_;
  // Two at most for each key.
  std::map<std::string, std::set<std::string>> label_values_;
};

}  // namespace

StatusOr<Survey> Survey::Of(const HeldRecording& recording, const IsAbandoned& is_abandoned) {
  Survey survey{.notes = recording.notes()};
  Surveyor surveyor(survey, recording.is_file());
  ASSIGN_OR_RETURN(const std::string warning, recording.Replay(surveyor, is_abandoned));
  if (!warning.empty()) survey.notes.push_back(warning);
  return survey;
}

const Survey::Event& Survey::EventNamed(std::string_view name) const {
  const auto found = std::ranges::find(events, name, &Event::name);
  return found == events.end() ? events.front() : *found;
}

uint64_t Survey::CoveredNs(WallRange range, std::string_view only_host) const {
  __int128 sum_ns = 0;
  uint64_t count = 0;
  for (const auto& [index, stream] : streams) {
    if (!only_host.empty() && stream.host != only_host) continue;
    ++count;
    sum_ns += stream.held.Within(range).length_ns();
    for (const WallRange& gap : stream.gaps) sum_ns -= gap.Within(range).length_ns();
  }
  return count == 0 ? 0 : static_cast<uint64_t>(sum_ns / count);
}

bool TakesStacks(const v1::SessionSpec& spec) {
  return std::ranges::any_of(spec.sources(), [](const v1::SourceSpec& source) {
    return source.has_samples() || (source.has_waits() && !source.waits().summary());
  });
}

WallRange TimeOfSample(const v1::Header& header, uint64_t time_ns, uint64_t period, bool is_wait) {
  const uint64_t wall_ns = WallNs(header, time_ns);
  if (is_wait) return {wall_ns - std::min(wall_ns, period), wall_ns};
  return {wall_ns, wall_ns + 1};
}

bool HoldsWaits(const RowSchema& samples) {
  return FindProperty(samples.proto().properties(), "off_cpu") == "1";
}

}  // namespace tracerd::inline web
