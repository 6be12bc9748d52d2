#include "daemon/history/stream_writer.h"

#include <algorithm>

#include "lib/stream/lent_batch.h"
#include "lib/stream/wire_fields.h"

namespace tracerd::inline history {

StreamWriter::StreamWriter(const v1::Header& header, const CopyOptions& options, Sink sink)
    : sink_(std::move(sink)) {
  const auto publish = [this](const v1::Batch& batch, uint64_t rows) { Publish(batch, rows); };
  for (int source = 0; source < header.spec().sources_size(); ++source) {
    copiers_.emplace_back(source, publish, options);
  }
  code_copier_.emplace(copiers_.front());
  v1::StreamMessage message;
  *message.mutable_header() = header;
  Write(message.SerializeAsString());
}

void StreamWriter::Write(std::string message) {
  bytes_ += message.size();
  if (status_.ok()) status_ = sink_(std::move(message));
}

void StreamWriter::Publish(const v1::Batch& batch, uint64_t rows) {
  summary_.set_delivered(summary_.delivered() + rows);
  for (const v1::Loss& loss : batch.losses()) {
    auto& totals = *summary_.mutable_losses();
    const auto same = std::ranges::find_if(totals, [&](const v1::Loss& total) {
      return total.stage() == loss.stage() && total.has_count() == loss.has_count();
    });
    v1::Loss& total = same != totals.end() ? *same : *totals.Add();
    total.set_stage(loss.stage());
    if (loss.has_count()) total.set_count(total.count() + loss.count());
    summary_.set_lost(summary_.lost() + loss.count());
  }
  std::string bytes = LentBatch(batch).message().SerializeAsString();
  if (batch.source() == 0 && code_copier_->staged_bytes() != 0) {
    // A parser merges a field that comes twice.
    std::string rest_of_batch;
    AppendField(v1::Batch::kDefinitionsFieldNumber, code_copier_->TakeDefinitions(), rest_of_batch);
    AppendField(v1::StreamMessage::kBatchFieldNumber, rest_of_batch, bytes);
  }
  Write(std::move(bytes));
}

void StreamWriter::StartSegments() {
  for (RowCopier& copier : copiers_) {
    copier.builder().Flush(0);
    copier.StartSegment();
  }
  code_copier_.emplace(copiers_.front());
}

void StreamWriter::WriteSummary(uint64_t end_ns) {
  v1::StreamMessage message;
  *message.mutable_summary() = summary_;
  message.mutable_summary()->set_end_ns(end_ns);
  message.mutable_summary()->set_reason("complete");
  Write(message.SerializeAsString());
}

}  // namespace tracerd::inline history
