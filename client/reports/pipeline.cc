#include "client/reports/pipeline.h"

#include "client/cli/terminal.h"
#include "client/reports/envelope.h"
#include "client/reports/header_check.h"
#include "client/reports/selection.h"

namespace tracerd {
namespace {

std::string NameOf(const Destination& destination) {
  return destination.is_stdout() ? "stdout" : destination.path();
}

// A closed pipe is a failure only once no other output is left to complete.
template <typename Write>
Status WriteEach(const std::vector<std::unique_ptr<Destination>>& destinations, Write write) {
  Status failure;
  Status closed;
  bool any_open = false;
  for (const auto& destination : destinations) {
    const Status status = write(*destination);
    const bool is_closed = ErrnoOf(status) == EPIPE;
    (is_closed ? closed : failure).Update(status);
    any_open = any_open || !is_closed;
  }
  return any_open ? failure : closed;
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
    if (destination->format() == kRecordingFormat)
      pipeline->recorders_.push_back({destination.get()});
  }
  return pipeline;
}

Status Pipeline::Prepare(const v1::SessionSpec& spec,
                         const std::function<std::unique_ptr<Consumer>(Output&)>& make_view) {
  spec_ = spec;
  for (const auto& destination : destinations_) {
    if (destination->format() == kRecordingFormat) continue;
    if (make_view) {
      consumers_.push_back(make_view(destination->out()));
      continue;
    }
    ASSIGN_OR_RETURN(auto reports, MakeReports({arguments_, *spec_, destination->format(),
                                                arguments_.Text("view"), destination->out(),
                                                shape_.many_hosts, shape_.streams, is_recording_}));
    for (auto& report : reports) consumers_.push_back(std::move(report));
    if (destination->format() == "json") consumers_.push_back(MakeJsonEnvelope(destination->out()));
  }
  consumers_.push_back(MakeNotices(arguments_.Has("verbose")));
  for (const auto& consumer : consumers_) fanout_.Add(*consumer);
  return OkStatus();
}

void Pipeline::AddArchive(Consumer& consumer,
                          std::function<std::vector<v1::ArchivedFile>()> take_files) {
  fanout_.Add(consumer);
  take_files_ = std::move(take_files);
}

Status Pipeline::SetWindow(uint64_t since_ns, uint64_t until_ns) {
  if (!recorders_.empty())
    return Invalid("--since and --until narrow a report, and cannot cut a recording");
  reader_.SetWindow(since_ns, until_ns);
  return OkStatus();
}

bool Pipeline::stdout_is_machine_readable() const {
  return std::any_of(destinations_.begin(), destinations_.end(),
                     [](const auto& one) { return one->is_stdout() && one->format() != "text"; });
}

Status Pipeline::Begin(const v1::SessionSpec& spec) {
  if (!spec_) RETURN_IF_ERROR(Prepare(spec));
  for (const auto& destination : destinations_) RETURN_IF_ERROR(destination->Begin());
  for (Recorder& recorder : recorders_) {
    auto writer = RecordingWriter::Create(recorder.destination->fd(), shape_);
    if (!writer.ok()) return WithContext(writer.status(), NameOf(*recorder.destination));
    recorder.writer = *std::move(writer);
  }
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
    RETURN_IF_ERROR(Begin(message.header().spec()));
  }
  if (message.has_header() && !host.empty()) {
    message.mutable_header()->mutable_host()->set_name(host);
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
  }
  if (message.has_cursor()) progress.cursor = message.cursor();
  if (message.has_summary()) progress.summary = message.summary();
  for (const v1::Table& table : message.batch().tables()) progress.rows += table.rows();
  for (const v1::Loss& loss : message.batch().losses()) progress.lost += loss.count();
  progress.lost += message.gap().count();
  progress.time_ns = std::max(progress.time_ns, message.batch().watermark_ns());
}

Status Pipeline::Pass(size_t stream, const v1::StreamMessage& message, std::string_view bytes) {
  Count(message, progress_[stream]);
  for (const Recorder& recorder : recorders_) {
    RETURN_IF_ERROR(
        WithContext(recorder.writer->Add(stream, bytes), NameOf(*recorder.destination)));
  }
  const bool prints = std::any_of(destinations_.begin(), destinations_.end(),
                                  [](const auto& one) { return one->is_stdout(); });
  if (prints) HideStatusLine();
  RETURN_IF_ERROR(reader_.Add(stream, message));
  return WriteEach(destinations_, [](Destination& one) { return one.out().Flush(); });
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
    status.Update(WithContext(recorder.writer->Finish(), NameOf(*recorder.destination)));
  }
  status.Update(WriteEach(destinations_, [](Destination& one) { return one.Close(); }));
  return status;
}

}  // namespace tracerd
