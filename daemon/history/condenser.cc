#include "daemon/history/condenser.h"

#include <algorithm>
#include <cstring>

#include "daemon/history/host_session.h"
#include "daemon/history/sample_rows.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline history {
namespace {

// In one file. A user chooses their own arguments, and could push everyone's history off the disk.
constexpr uint64_t kMaxEventBytesOfUser = uint64_t{4} << 20;
constexpr uint64_t kEventBytes = 32;

}  // namespace

Condenser::Condenser(StreamWriter& out, int64_t shift_ns)
    : out_(out), shift_ns_(shift_ns), workloads_(out.copier(kUsageSource)) {}

void Condenser::Add(const Rows& rows) {
  const uint32_t source = rows.segment.source();
  if (source == kSamplesSource) {
    if (rows.schema.type() == "sample") AddSamples(rows);
    return;
  }
  if (source == kUsageSource &&
      std::exchange(reading_ns_, rows.time_ns(rows.begin)) < rows.time_ns(rows.begin)) {
    workloads_.ForgetLevels();
  }
  workloads_.Add(rows);
  for (size_t row = rows.begin; source != kUsageSource && row < rows.end; ++row) {
    if (!Charge(rows, row)) {
      ++refused_rows_;
      continue;
    }
    out_.copier(source).CopyRow(rows, row, shift_ns_);
    out_.builder(source).FlushIfFull();
  }
}

bool Condenser::Charge(const Rows& rows, size_t row) {
  const v1::TaskLabels& labels = rows.segment.labels(rows.value(row, LabelsField(rows.schema)));
  const uint32_t uid = labels.origin().owner_uid();
  if (uid == 0) return true;
  uint64_t& bytes = event_bytes_[uid];
  bytes += kEventBytes;
  for (int field = 0; field < rows.schema.proto().fields_size(); ++field) {
    if (rows.schema.proto().fields(field).type() == v1::Field::STRING) {
      bytes += rows.text(row, field).size();
    }
  }
  return bytes <= kMaxEventBytesOfUser;
}

void Condenser::AddSamples(const Rows& rows) {
  RowCopier& copier = out_.copier(kSamplesSource);
  const auto column = [&](std::string_view name) { return rows.column(rows.schema.Field(name)); };
  const uint64_t *pids = column("pid"), *tids = column("tid"), *periods = column("period");
  const uint64_t *stacks = column("stack"), *labels = rows.column(LabelsField(rows.schema));
  const IdleSamples idle(rows);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const IdleSamples::Kind idleness = idle.KindOf(row);
    if (idleness == IdleSamples::kWaiting) continue;
    held_.push_back({.time_ns = (rows.time_ns(row) + shift_ns_) / kSecond * kSecond,
                     .pid = pids[row],
                     .tid = tids[row],
                     .comm = copier.builder().String(idle.NameOf(row, idleness)),
                     .period = periods[row],
                     .stack = copier.Stack(rows.segment, stacks[row]),
                     .labels = copier.Labels(rows.segment, labels[row])});
    workloads_.AddSample(rows.segment, labels[row], periods[row]);
    ++samples_;
  }
}

void Condenser::Write(uint64_t since_ns, uint64_t until_ns) {
  RowCopier& copier = out_.copier(kSamplesSource);
  const BatchBuilder::TableId table = copier.Table(HistorySampleSchema({}));
  std::ranges::sort(held_);
  for (const Sample& sample : held_) {
    std::memcpy(copier.builder().AddRow(table), &sample, sizeof(sample));
    copier.builder().FlushIfFull();
  }
  held_.clear();
  if (refused_rows_ != 0) {
    out_.builder(kUsageSource).AddLoss("history", std::exchange(refused_rows_, 0), until_ns);
  }
  workloads_.Write(since_ns, until_ns);
  reading_ns_ = kNever;
}

bool Condenser::EndsReading(const v1::Batch& batch) const {
  return batch.source() == kUsageSource && batch.watermark_ns() > reading_ns_;
}

}  // namespace tracerd::inline history
