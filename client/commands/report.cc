#include "client/reports/report.h"

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/commands/time_bound.h"
#include "client/reports/pipeline.h"
#include "lib/formats/utc_time.h"

namespace tracerd::inline commands {
namespace {

class SpanFinder : public Consumer {
 public:
  void OnHeader(const StreamInfo& stream) override {
    if (first_ != nullptr) return;
    first_ = &stream;
    span = {stream.header.start_ns(), stream.header.start_ns(), stream.header.wall_offset_ns()};
  }
  void OnRows(const Rows& /*rows*/) override {}
  void OnWatermark(uint64_t time_ns) override { span.end_ns = std::max(span.end_ns, time_ns); }
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    if (&stream == first_) OnWatermark(summary.end_ns());
  }

  RecordedSpan span;

 private:
  const StreamInfo* first_ = nullptr;
};

Status ApplyWindow(const Arguments& arguments, const std::string& path, Pipeline& pipeline) {
  if (!arguments.Has("since") && !arguments.Has("until")) return OkStatus();
  SpanFinder finder;
  RETURN_IF_ERROR(ReplayRecording(path, finder).status());
  const auto bound = [&](const std::string& option, TimeBound otherwise) -> StatusOr<TimeBound> {
    if (!arguments.Has(option)) return otherwise;
    auto time_ns = ParseTimeBound(arguments.Text(option), finder.span);
    return time_ns.ok() ? time_ns : WithContext(time_ns.status(), "--" + option);
  };
  ASSIGN_OR_RETURN(const TimeBound since_ns, bound("since", 0));
  ASSIGN_OR_RETURN(const TimeBound until_ns, bound("until", kNever));
  if (arguments.Has("since") && arguments.Has("until") && since_ns >= until_ns)
    return Invalid("--since must be before --until");
  const RecordedSpan& span = finder.span;
  if (since_ns > span.end_ns || until_ns < span.start_ns) {
    PrintNote(fmt::format("the recording does not cover that time: it runs from {} to {}",
                          UtcTime(span.start_ns + span.wall_offset_ns),
                          UtcTime(span.end_ns + span.wall_offset_ns)));
  }
  const auto on_clock = [](TimeBound time_ns) {
    return static_cast<uint64_t>(std::clamp<TimeBound>(time_ns, 0, kNever));
  };
  return pipeline.SetWindow(on_clock(since_ns), on_clock(until_ns));
}

StatusOr<int> Report(const Arguments& arguments) {
  if (arguments.operands.size() != 1) return Invalid("give one recording, such as trace.tracer");
  const std::string& path = arguments.operands.front();
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path));
  ASSIGN_OR_RETURN(const auto pipeline, Pipeline::Create(arguments, recording->shape()));
  pipeline->SetIsRecording();
  RETURN_IF_ERROR(ApplyWindow(arguments, path, *pipeline));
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

std::vector<Option> Options() {
  return JoinOptions(
      {{{"since", 0, "TIME", "from 5s after the start, -5s before the end, or a wall-clock time"},
        {"until", 0, "TIME", "up to such a time"}},
       ReportOptions()});
}

const Registered<Verb> kReport({.name = "report",
                                .summary = "show a recording; needs no daemon",
                                .operands = "FILE.tracer",
                                .input_files = 1,
                                .options = Options,
                                .run = Report});

}  // namespace
}  // namespace tracerd::inline commands
