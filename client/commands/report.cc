#include "client/reports/report.h"

#include <algorithm>
#include <vector>

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/commands/default_recording.h"
#include "client/commands/time_bound.h"
#include "client/reports/perf/perf_input.h"
#include "client/reports/pipeline.h"
#include "client/reports/readings.h"
#include "lib/formats/utc_time.h"
#include "lib/stream/late_names.h"

namespace tracerd::inline commands {
namespace {

class SpanFinder : public Consumer {
 public:
  void OnHeader(const StreamInfo& stream) override {
    const bool is_first = shifts_ns_.empty();
    shifts_ns_.resize(std::max(shifts_ns_.size(), stream.index + 1));
    if (!is_first && !stream.host.empty()) {
      shifts_ns_[stream.index] = TimeBound{span.wall_offset_ns} - stream.header.wall_offset_ns();
    }
    if (!is_first) return;
    span = {stream.header.start_ns(), stream.header.start_ns(), stream.header.wall_offset_ns()};
    has_readings = std::ranges::any_of(stream.header.spec().sources(), [](const auto& source) {
      return IntervalOf(source).has_value();
    });
  }
  void OnRows(const Rows& /*rows*/) override {}
  void OnWatermark(uint64_t time_ns) override { span.end_ns = std::max(span.end_ns, time_ns); }
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    ++summaries;
    OnWatermark(std::clamp<TimeBound>(summary.end_ns() - shifts_ns_[stream.index], 0, kNever));
  }

  std::vector<TimeWindow> OnEachClock(const TimeBounds& bounds) const {
    std::vector<TimeWindow> windows;
    windows.reserve(shifts_ns_.size());
    for (const TimeBound shift_ns : shifts_ns_) {
      windows.push_back(TimeBounds{bounds.since_ns > 0 ? bounds.since_ns + shift_ns : 0,
                                   bounds.until_ns + shift_ns}
                            .OnClock());
    }
    return windows;
  }

  RecordedSpan span;
  bool has_readings = false;
  size_t summaries = 0;

 private:
  // By stream: add it to a time of the first stream to get its own.
  std::vector<TimeBound> shifts_ns_;
};

class DataFinder : public Consumer {
 public:
  void OnRows(const Rows& rows) override { found |= rows.schema.type() != kLateNameType; }

  bool found = false;
};

// Reads only as far as the first row of the window.
StatusOr<bool> HasRowsBetween(const std::string& path, TimeWindow window,
                              const std::vector<TimeWindow>& by_stream) {
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path));
  recording->Narrow(by_stream);
  DataFinder finder;
  StreamReader reader(finder, recording->shape().streams, recording->shape().many_hosts);
  reader.SetWindow(window.since_ns, window.until_ns);
  while (!finder.found) {
    ASSIGN_OR_RETURN(const auto record, recording->Next());
    if (!record) break;
    v1::StreamMessage message;
    if (!message.ParseFromArray(record->message.data(), static_cast<int>(record->message.size())))
      return Corrupt("{} is damaged: a message does not parse", path);
    RETURN_IF_ERROR(reader.Add(record->stream, message));
  }
  return finder.found;
}

Status ApplyWindow(const Arguments& arguments, const std::string& path, RecordingReader& recording,
                   Pipeline& pipeline) {
  if (!arguments.Has("since") && !arguments.Has("until")) return OkStatus();
  SpanFinder finder;
  RETURN_IF_ERROR(ReplayRecording(path, finder, Batches::kNotNeeded).status());
  if (finder.summaries < recording.shape().streams) {
    // Only its batches tell how far such a stream got.
    finder = SpanFinder();
    RETURN_IF_ERROR(ReplayRecording(path, finder).status());
  }
  ASSIGN_OR_RETURN(const TimeBounds bounds, ParseTimeBounds(arguments, finder.span));
  const TimeWindow window = bounds.OnClock();
  pipeline.SetWindow(window);
  const std::vector<TimeWindow> by_stream = finder.OnEachClock(bounds);
  // The summary of a cut recording is the old one, less every row that is left out.
  if (!WritesFormat(arguments, Format::kRecording)) recording.Narrow(by_stream);
  ASSIGN_OR_RETURN(const bool has_rows, HasRowsBetween(path, window, by_stream));
  if (has_rows) return OkStatus();
  const RecordedSpan& span = finder.span;
  const bool is_outside = bounds.since_ns > span.end_ns || bounds.until_ns < span.start_ns;
  return Failed("the recording {} that time: it runs from {} to {}{}",
                is_outside ? "does not cover" : "has no rows in",
                UtcTime(span.start_ns + span.wall_offset_ns),
                UtcTime(span.end_ns + span.wall_offset_ns),
                !is_outside && finder.has_readings
                    ? ", and holds counts only at the times when they were read; widen the window"
                    : "");
}

StatusOr<int> RunReport(const Arguments& given) {
  const Arguments arguments = WithInputFirst(given);
  if (arguments.operands.size() != 1) {
    return Invalid("give one recording, such as trace.tracer or perf.data");
  }
  ASSIGN_OR_RETURN(BinarySearch search, BinarySearch::Parse(arguments, /*is_recording=*/true));
  BinaryFinder finder(std::move(search));
  ASSIGN_OR_RETURN(const RecordingInput input, OpenAsRecording(arguments.operands.front(), finder,
                                                               TracepointRowsFor(arguments)));
  const std::string& path = input.path;
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path));
  ASSIGN_OR_RETURN(const auto pipeline, Pipeline::Create(arguments, recording->shape()));
  pipeline->SetIsRecording();
  RETURN_IF_ERROR(ApplyWindow(arguments, path, *recording, *pipeline));
  for (bool is_first = true;; is_first = false) {
    ASSIGN_OR_RETURN(const auto record, recording->Next());
    if (!record && is_first) return EndsBeforeHeader(path);
    if (!record) break;
    const Status status = pipeline->Add(record->stream, record->message);
    RETURN_IF_ERROR(absl::IsDataLoss(status) ? WithContext(status, path + " is damaged") : status);
  }
  for (size_t stream = 0; stream < pipeline->streams(); ++stream) {
    const auto summary = pipeline->progress(stream).summary;
    if (summary && summary->reason() == "error")
      PrintNote("the session failed: " + summary->detail());
    if (summary && summary->reason() == "cut")
      PrintNote("a session was cut off while this was recorded");
    RETURN_IF_ERROR(pipeline->Abandon(stream, "cut"));
  }
  RETURN_IF_ERROR(pipeline->Finish());
  if (!recording->warning().empty()) PrintNote("warning: " + recording->warning());
  return 0;
}

StatusOr<int> Script(const Arguments& given) {
  Arguments arguments = given;
  if (!given.Has("format") && !given.Has("view")) {
    arguments.options.push_back({"format", FormatName(Format::kPerfScript)});
  }
  return RunReport(arguments);
}

std::vector<Option> OptionsOfReport() {
  return JoinOptions(
      {{InputOption(),
        {"since", 0, "TIME", "from 5s after the start, -5s before the end, or a wall-clock time"},
        {"until", 0, "TIME", "up to such a time"}},
       ReportOptions()});
}

const Registered<Verb> kReport({.name = "report",
                                .summary = "show a recording, or a perf.data file; needs no daemon",
                                .operands = "[FILE]",
                                .input_files = 1,
                                .options = OptionsOfReport,
                                .run = RunReport,
                                .question = Question::kWhatWasRecorded});

const Registered<Verb> kScript({.name = "script",
                                .summary = "list a file's samples and events as `perf script` does",
                                .operands = "[FILE]",
                                .input_files = 1,
                                .options = OptionsOfReport,
                                .run = Script,
                                .question = Question::kWhatWasRecorded});

}  // namespace
}  // namespace tracerd::inline commands
