#include "client/web/recorded_source.h"

#include <algorithm>
#include <mutex>

#include "client/cli/terminal.h"
#include "client/reports/perf/perf_input.h"
#include "client/web/range_profile.h"
#include "client/web/timeline_fold.h"
#include "lib/base/clock.h"
#include "lib/perfdata/notes.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/recording.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline web {
namespace {

// For how long a copy of a session answers questions about times that it already has.
constexpr uint64_t kCopyLifetimeNs = kMinute;

struct Surveyed {
  std::shared_ptr<const HeldRecording> recording;
  Survey survey;
};
using SharedSurveyed = std::shared_ptr<const Surveyed>;

StatusOr<SharedSurveyed> SurveyOf(std::shared_ptr<const HeldRecording> recording,
                                  const IsAbandoned& is_abandoned) {
  ASSIGN_OR_RETURN(Survey survey, Survey::Of(*recording, is_abandoned));
  return std::make_shared<const Surveyed>(Surveyed{std::move(recording), std::move(survey)});
}

// By default the split is by the first key that tells tasks apart.
void ChooseKeys(const Query& query, const Survey& survey, Timeline& timeline) {
  const bool has_hosts = std::ranges::any_of(
      survey.streams, [](const auto& entry) { return !entry.second.host.empty(); });
  if (has_hosts) timeline.keys.emplace_back(kHostKey);
  for (const std::string_view key : kLabelKeys) {
    if (survey.label_keys.contains(key)) timeline.keys.emplace_back(key);
  }
  timeline.keys.emplace_back(kNameKey);
  // A pid means something only on one host.
  if (!has_hosts || query.only.contains(kHostKey)) timeline.keys.emplace_back(kProcessKey);

  const auto unit = survey.label_keys.find("unit");
  timeline.by = std::ranges::count(timeline.keys, query.by) != 0  ? std::string_view(query.by)
                : has_hosts                                       ? kHostKey
                : unit != survey.label_keys.end() && unit->second ? unit->first.c_str()
                                                                  : kNameKey;
}

class RecordedSource : public PageSource {
 public:
  explicit RecordedSource(std::shared_ptr<BinaryFinder> finder) : finder_(std::move(finder)) {}

  StatusOr<Timeline> ReadTimeline(const Query& query, const IsAbandoned& is_abandoned) override {
    ASSIGN_OR_RETURN(const SharedSurveyed read,
                     UpTo(query.range.value_or(kAllTime).until_ns, is_abandoned));
    const Survey& survey = read->survey;
    Timeline timeline{.held = survey.held,
                      .range = query.RangeIn(survey.held, kMaxWallNs),
                      .is_live = survey.is_live,
                      .notes = survey.notes};
    const uint64_t least_step_ns = survey.EventNamed(query.event).least_step_ns;
    timeline.grid = TimeGrid::Over(timeline.range, least_step_ns);
    timeline.resolution_ns = least_step_ns != 0 ? least_step_ns : timeline.grid.step_ns / 2;
    ChooseKeys(query, survey, timeline);
    for (const auto& [index, stream] : survey.streams) {
      if (!query.host().empty() && stream.host != query.host()) continue;
      timeline.Cover(index, stream.held, 1);
      for (const WallRange& gap : stream.gaps) timeline.Cover(index, gap, -1);
    }
    TimelineFold fold(query, survey, timeline);
    RETURN_IF_ERROR(read->recording->Replay(fold, is_abandoned).status());
    return timeline;
  }

  StatusOr<RangeProfile> ReadProfile(const Query& query, WallRange range,
                                     const IsAbandoned& is_abandoned) override {
    ASSIGN_OR_RETURN(const SharedSurveyed read, UpTo(range.until_ns, is_abandoned));
    std::unique_lock lock(finder_mutex_, std::defer_lock);
    if (finder_) lock.lock();
    return FoldRange(*read->recording, read->survey, query, range, finder_, is_abandoned);
  }

  StatusOr<std::string> CutRecording(WallRange range, const IsAbandoned& is_abandoned) override {
    ASSIGN_OR_RETURN(const SharedSurveyed read, UpTo(range.until_ns, is_abandoned));
    return read->recording->Cut(range, is_abandoned);
  }

  // With all that there is before that time.
  virtual StatusOr<SharedSurveyed> UpTo(uint64_t until_ns, const IsAbandoned& is_abandoned) = 0;

 private:
  std::mutex finder_mutex_;
  const std::shared_ptr<BinaryFinder> finder_;
};

class FileSource : public RecordedSource {
 public:
  FileSource(HeldRecording recording, std::string name, std::shared_ptr<BinaryFinder> finder)
      : RecordedSource(std::move(finder)),
        recording_(std::make_shared<HeldRecording>(std::move(recording))),
        name_(std::move(name)) {}

  StatusOr<SharedSurveyed> UpTo(uint64_t /*until_ns*/, const IsAbandoned& is_abandoned) override {
    const std::lock_guard lock(mutex_);
    const std::string version = recording_->Version();
    if (version != version_) {
      ASSIGN_OR_RETURN(read_, SurveyOf(recording_, is_abandoned));
      version_ = version;
    }
    if (read_->survey.streams.empty()) return EndsBeforeHeader(name_);
    return read_;
  }

 private:
  const std::shared_ptr<const HeldRecording> recording_;
  const std::string name_;
  std::mutex mutex_;
  std::string version_;
  SharedSurveyed read_;
};

class SessionSource : public RecordedSource {
 public:
  SessionSource(const Hosts& hosts, std::string name)
      : RecordedSource(nullptr), hosts_(hosts), name_(std::move(name)) {}

  StatusOr<SharedSurveyed> UpTo(uint64_t until_ns, const IsAbandoned& is_abandoned) override {
    const std::lock_guard lock(mutex_);
    // The page rounds times up to microseconds.
    if (copy_ && NowNs() < expiry_ns_ && until_ns < copy_->survey.held.until_ns + kMicrosecond) {
      return copy_;
    }
    copy_.reset();
    v1::WatchRequest request;
    request.set_session(Printable(name_));
    request.set_until_now(true);
    ASSIGN_OR_RETURN(HeldRecording recording,
                     HeldRecording::OfCall(hosts_, {"Watch", request}, is_abandoned));
    ASSIGN_OR_RETURN(SharedSurveyed read,
                     SurveyOf(std::make_shared<HeldRecording>(std::move(recording)), is_abandoned));
    if (read->survey.streams.empty()) return Failed("the session {} has not started", name_);
    expiry_ns_ = NowNs() + kCopyLifetimeNs;
    return copy_ = std::move(read);
  }

 private:
  const Hosts& hosts_;
  const std::string name_;
  std::mutex mutex_;
  SharedSurveyed copy_;
  uint64_t expiry_ns_ = 0;
};

std::string DetailOf(const Survey& survey) {
  const Survey::Stream& first = survey.streams.begin()->second;
  const v1::Target& target = first.header.spec().target();
  const std::string what = target.command().empty()
                               ? DescribeTarget(target)
                               : fmt::format("{}", fmt::join(target.command(), " "));
  if (!first.host.empty()) return fmt::format("{}, on {} hosts", what, survey.streams.size());
  const std::string& host = first.header.host().name();
  return host.empty() ? what : fmt::format("{}, on {}", what, host);
}

}  // namespace

StatusOr<OpenedFile> OpenFileSource(const std::string& path, const BinarySearch& search) {
  const auto finder = std::make_shared<BinaryFinder>(search);
  ASSIGN_OR_RETURN(const RecordingInput input,
                   OpenAsRecording(path, *finder, TracepointRows::kSamples));
  ASSIGN_OR_RETURN(HeldRecording recording, HeldRecording::OfFile(input.path, path));
  const auto source =
      std::make_shared<FileSource>(std::move(recording), path, search.empty() ? nullptr : finder);
  ASSIGN_OR_RETURN(const SharedSurveyed read, source->UpTo(kMaxWallNs, [] { return false; }));
  const Survey& survey = read->survey;
  if (!TakesStacks(survey.streams.begin()->second.header.spec())) {
    return Failed("{} holds no profile; `tracerctl report` shows what it does hold",
                  Printable(path));
  }
  for (const v1::Note& note : survey.stream_notes) {
    if (IsPerfDataNote(note.code())) PrintNote(note.text());
  }
  return OpenedFile{source, DetailOf(survey)};
}

std::shared_ptr<PageSource> MakeSessionSource(const Hosts& hosts, std::string name) {
  return std::make_shared<SessionSource>(hosts, std::move(name));
}

}  // namespace tracerd::inline web
