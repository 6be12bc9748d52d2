#include "client/top/feed.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "client/reports/output_file.h"
#include "lib/base/units.h"
#include "lib/stream/recording.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline top {
namespace {

constexpr size_t kMaxKeptBytes = 32 * kMiB;

v1::RunRequest RequestFor(const v1::SessionSpec& spec) {
  v1::RunRequest request;
  *request.mutable_spec() = spec;
  return request;
}

}  // namespace

Feed::Feed(Connection& connection, const v1::SessionSpec& spec, Consumer& consumer, int wakeup)
    : call_(connection.Stream("Run", RequestFor(spec))),
      reader_(consumer),
      thread_([this, wakeup] { Receive(wakeup); }) {}

Feed::~Feed() {
  call_->Cancel();
  thread_.join();
}

void Feed::Receive(int wakeup) {
  for (std::string bytes; call_->Read(bytes); eventfd_write(wakeup, 1)) {
    const std::lock_guard lock(mutex_);
    arrived_.push_back(std::exchange(bytes, {}));
  }
  const Status status = call_->Finish();
  const std::lock_guard lock(mutex_);
  ending_ = status;
  eventfd_write(wakeup, 1);
}

void Feed::Deliver() {
  std::deque<std::string> arrived;
  std::optional<Status> ending;
  {
    const std::lock_guard lock(mutex_);
    arrived.swap(arrived_);
    ending = ending_;
  }
  for (std::string& bytes : arrived) {
    if (outcome_) return;
    const v1::StreamMessage* message = parser_.Parse(bytes);
    const Status read = message ? reader_.Add(0, *message) : Corrupt("a message does not parse");
    if (!read.ok()) {
      outcome_ = read;
    } else if (message->has_header()) {
      header_ = message->header();
    } else if (message->has_summary()) {
      summary_ = message->summary();
    } else {
      Keep(std::move(bytes), *message);
    }
  }
  if (!outcome_) outcome_ = ending;
}

void Feed::Keep(std::string bytes, const v1::StreamMessage& message) {
  const v1::Batch& batch = message.batch();
  kept_bytes_ += bytes.size() + sizeof(Kept);
  Kept& kept = kept_.emplace_back(Kept{std::move(bytes), batch.starts_segment(), 0,
                                       message.gap().count(), batch.watermark_ns()});
  for (const v1::Table& table : batch.tables()) kept.rows += table.rows();
  for (const v1::Loss& loss : batch.losses()) kept.lost += loss.count();
  // A batch needs all the earlier ones of its segment.
  while (kept_bytes_ > kMaxKeptBytes) {
    const auto next =
        std::ranges::find(kept_.begin() + 1, kept_.end(), true, &Kept::starts_segment);
    if (next == kept_.end()) break;
    for (auto old = kept_.begin(); old != next; ++old)
      kept_bytes_ -= old->bytes.size() + sizeof(Kept);
    header_->set_start_ns(std::max(header_->start_ns(), std::prev(next)->watermark_ns));
    kept_.erase(kept_.begin(), next);
  }
}

Status Feed::Save(const std::string& path) const {
  if (!header_) return Failed("there is nothing to save yet");
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Open(path));
  RETURN_IF_ERROR(file->Begin(ReadersOfScope(header_->scope())));
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordingWriter> writer,
                   RecordingWriter::Create(file->fd()));
  v1::StreamMessage message;
  *message.mutable_header() = *header_;
  RETURN_IF_ERROR(writer->Add(0, message.SerializeAsString()));
  v1::Summary& summary = *message.mutable_summary();
  summary.set_reason("snapshot");
  summary.set_end_ns(header_->start_ns());
  for (const Kept& kept : kept_) {
    RETURN_IF_ERROR(writer->Add(0, kept.bytes));
    summary.set_delivered(summary.delivered() + kept.rows);
    summary.set_lost(summary.lost() + kept.lost);
    summary.set_end_ns(std::max(summary.end_ns(), kept.watermark_ns));
  }
  RETURN_IF_ERROR(writer->Add(0, message.SerializeAsString()));
  RETURN_IF_ERROR(writer->Finish());
  RETURN_IF_ERROR(file->Keep());
  return file->Close();
}

}  // namespace tracerd::inline top
