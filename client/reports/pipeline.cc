#include "client/reports/pipeline.h"

#include "client/cli/terminal.h"
#include "client/reports/envelope.h"
#include "client/reports/header_check.h"
#include "client/reports/readings.h"
#include "client/reports/selection.h"

namespace tracerd::inline reports {
namespace {

// A session that ends well has a result even without rows: that nothing happened.
bool IsResult(const Progress& progress) {
  if (progress.rows != 0) return true;
  return progress.summary && progress.summary->reason() != "error" &&
         progress.summary->reason() != "cut";
}

}  // namespace

Pipeline::Pipeline(const Arguments& arguments, RecordingShape shape)
    : arguments_(arguments),
      shape_(shape),
      reader_(fanout_, shape.streams, shape.many_hosts),
      progress_(shape.streams) {}

StatusOr<std::unique_ptr<Pipeline>> Pipeline::Create(const Arguments& arguments,
                                                     RecordingShape shape) {
  std::unique_ptr<Pipeline> pipeline(new Pipeline(arguments, shape));
  ASSIGN_OR_RETURN(pipeline->destinations_, Destination::OpenAll(arguments));
  for (const auto& destination : pipeline->destinations_) {
    if (destination->format() == Format::kRecording)
      pipeline->recorders_.push_back({destination.get()});
  }
  return pipeline;
}

Status Pipeline::Prepare(const v1::SessionSpec& spec,
                         const std::function<std::unique_ptr<Consumer>(Output&)>& make_view) {
  spec_ = spec;
  const auto add = [this](std::unique_ptr<Consumer> consumer, FoldLedger* ledger) {
    fanout_.Add(*consumers_.emplace_back(std::move(consumer)), ledger);
  };
  for (const auto& destination : destinations_) {
    if (destination->format() == Format::kRecording) continue;
    FoldLedger& ledger = ledgers_.emplace_back();
    if (make_view) {
      add(make_view(destination->out()), &ledger);
      continue;
    }
    ASSIGN_OR_RETURN(auto reports, MakeReports({arguments_, *spec_, destination->format(),
                                                arguments_.Text("view"), destination->out(),
                                                shape_.many_hosts, shape_.streams, is_recording_}));
    for (auto& report : reports) add(std::move(report), &ledger);
    if (destination->format() == Format::kJson)
      add(MakeJsonEnvelope(destination->out(), ledger), nullptr);
  }
  add(MakeNotices(arguments_.Has("verbose"), ledgers_), nullptr);
  return OkStatus();
}

void Pipeline::AdaptForRecording(v1::SessionSpec& request) {
  // Totals get the labels that their process has when they are read.
  restores_intervals_ = !recorders_.empty() || !request.by().empty();
  if (restores_intervals_) AskForFrequentReadings(request);
}

void Pipeline::AddArchive(Consumer& consumer,
                          std::function<std::vector<v1::ArchivedFile>()> take_files) {
  fanout_.Add(consumer);
  take_files_ = std::move(take_files);
}

void Pipeline::SetWindow(TimeWindow window) {
  window_ = window;
  reader_.SetWindow(window.since_ns, window.until_ns);
}

bool Pipeline::stdout_is_machine_readable() const {
  return std::any_of(destinations_.begin(), destinations_.end(), [](const auto& one) {
    return one->is_stdout() && one->format() != Format::kText;
  });
}

Status Pipeline::Begin(const v1::Header& header) {
  if (!spec_) RETURN_IF_ERROR(Prepare(header.spec()));
  // A host that has yet to answer may grant a wider scope than this one.
  const Readers readers = shape_.many_hosts ? Readers::kOwner : ReadersOfScope(header.scope());
  for (const auto& destination : destinations_) RETURN_IF_ERROR(destination->Begin(readers));
  for (Recorder& recorder : recorders_) {
    auto writer = RecordingWriter::Create(recorder.destination->fd(), shape_);
    recorder.destination->Update(writer.status());
    if (writer.ok()) recorder.writer = *std::move(writer);
  }
  first_wall_offset_ns_ = header.wall_offset_ns();
  begun_ = true;
  return OkStatus();
}

Status Pipeline::Add(size_t stream, std::string_view bytes, const std::string& host) {
  v1::StreamMessage* parsed = parser_.Parse(bytes);
  if (stream >= progress_.size() || parsed == nullptr) return Corrupt("a message does not parse");
  v1::StreamMessage& message = *parsed;
  if (message.has_header() && recorders_.size() < destinations_.size()) {
    for (const HeaderCheck& report : Registered<HeaderCheck>::All()) {
      RETURN_IF_ERROR(report.check(arguments_, message.header()));
    }
  }
  if (!begun_) {
    if (!message.has_header()) return Corrupt("the stream does not start with a header");
    RETURN_IF_ERROR(Begin(message.header()));
  }
  if (message.has_header()) {
    if (!host.empty()) message.mutable_header()->mutable_host()->set_name(host);
    if (restores_intervals_) RestoreIntervals(*spec_, *message.mutable_header());
    return Pass(stream, message, message.SerializeAsString());
  }
  if (message.has_summary() && take_files_) {
    for (v1::ArchivedFile& file : take_files_()) {
      v1::StreamMessage archived;
      *archived.mutable_archived() = std::move(file);
      RETURN_IF_ERROR(Pass(stream, archived, archived.SerializeAsString()));
    }
  }
  return Pass(stream, message, bytes);
}

void Pipeline::Count(const v1::StreamMessage& message, Progress& progress) {
  if (message.has_header()) {
    progress.started = true;
    progress.session_id = message.header().session_id();
    progress.time_ns = message.header().start_ns();
    progress.wall_offset_ns = message.header().wall_offset_ns();
  }
  if (message.has_cursor()) progress.cursor = message.cursor();
  if (message.has_summary()) progress.summary = message.summary();
  for (const v1::Table& table : message.batch().tables()) progress.rows += table.rows();
  for (const v1::Loss& loss : message.batch().losses()) progress.lost += loss.count();
  progress.lost += message.gap().count();
  progress.time_ns = std::max(progress.time_ns, message.batch().watermark_ns());
}

void Pipeline::Record(size_t stream, const v1::StreamMessage& message, std::string_view bytes) {
  std::string cut_bytes;
  if (window_ && !recorders_.empty()) {
    const __int128 offset_ns =
        shape_.many_hosts ? __int128{first_wall_offset_ns_} - progress_[stream].wall_offset_ns : 0;
    const auto on_its_clock = [&](uint64_t time_ns) -> uint64_t {
      if (time_ns == 0 || time_ns == kNever) return time_ns;
      return std::clamp<__int128>(time_ns + offset_ns, 0, kNever);
    };
    v1::StreamMessage cut = message;
    cutters_[stream].Cut({on_its_clock(window_->since_ns), on_its_clock(window_->until_ns)}, cut);
    bytes = cut_bytes = cut.SerializeAsString();
  }
  for (const Recorder& recorder : recorders_) {
    Destination& file = *recorder.destination;
    if (file.status().ok()) file.Update(recorder.writer->Add(stream, bytes));
  }
}

Status Pipeline::Pass(size_t stream, const v1::StreamMessage& message, std::string_view bytes) {
  Count(message, progress_[stream]);
  // Cutting relies on the reader's checks. Otherwise a report must not delay the recording.
  if (!window_) Record(stream, message, bytes);
  const bool prints = std::any_of(destinations_.begin(), destinations_.end(),
                                  [](const auto& one) { return one->is_stdout(); });
  if (prints) HideStatusLine();
  RETURN_IF_ERROR(reader_.Add(stream, message));
  if (window_) Record(stream, message, bytes);
  has_result_ = has_result_ || IsResult(progress_[stream]);
  return Flush();
}

bool Pipeline::MayKeep(const Destination& destination) const {
  return !destination.older_remains() || (has_result_ && !spares_older_());
}

Status Pipeline::Flush() {
  for (const auto& destination : destinations_) {
    destination->Flush();
    // Live results go under their name at once, to outlast a crash. A recording can be read again.
    if (has_result_ && !is_recording_ && !destination->IsEmpty() && MayKeep(*destination))
      destination->Keep();
  }
  if (std::ranges::none_of(destinations_, [](const auto& one) { return one->status().ok(); }))
    return OutcomeOf(destinations_);
  for (const auto& destination : destinations_) {
    const Status& status = destination->status();
    if (!status.ok() && ErrnoOf(status) != EPIPE && given_up_.insert(destination.get()).second)
      PrintNote(MessageOf(status) + "; going on with the other outputs");
  }
  return OkStatus();
}

Status Pipeline::Abandon(size_t stream, std::string_view reason) {
  const Progress& progress = progress_[stream];
  if (!progress.started || progress.summary) {
    reader_.Abandon(stream);
    return OkStatus();
  }
  v1::StreamMessage message;
  message.mutable_summary()->set_reason(std::string(reason));
  message.mutable_summary()->set_end_ns(progress.time_ns);
  message.mutable_summary()->set_delivered(progress.rows);
  message.mutable_summary()->set_lost(progress.lost);
  return Pass(stream, message, message.SerializeAsString());
}

Status Pipeline::Finish() {
  if (!begun_) return OkStatus();
  HideStatusLine();
  Status status = reader_.Finish();
  if (ErrnoOf(status) == EPIPE) status = OkStatus();  // Closing the outputs finds it again.
  for (const Recorder& recorder : recorders_) {
    Destination& file = *recorder.destination;
    if (file.status().ok()) file.Update(recorder.writer->Finish());
  }
  for (const auto& destination : destinations_) {
    destination->Flush();
    const bool report_failed = !status.ok() && destination->IsEmpty();
    if (!report_failed && MayKeep(*destination)) destination->Keep();
    if (destination->older_remains()) PrintNote(destination->name() + " is left as it was");
    destination->Close();
  }
  status.Update(OutcomeOf(destinations_));
  return status;
}

}  // namespace tracerd::inline reports
