#include "daemon/stacks/sample_queue.h"

#include <absl/time/clock.h>

#include "lib/stream/schema.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kShedStackBytes = 512;
constexpr size_t kMaxSpareParcels = 2;
constexpr size_t kMaxRowsInParcel = 512;
constexpr size_t kMaxOutdatedMappingBytes = 16 * kMiB;
// A parcel with no samples only moves the watermark, which need not happen often.
constexpr uint64_t kBareWatermarkPeriodNs = 200 * kMillisecond;

}  // namespace

size_t SampleRow::words() const {
  return sample.kernel_chain.size() + sample.user_chain.size() + sample.user_registers.size() +
         sample.red_zone.size() + sample.capture.size() +
         (sample.user_stack.size() + sample.raw.size() + 7) / 8;
}

void SampleRow::MoveInto(uint64_t* storage) {
  for (auto* words : {&sample.kernel_chain, &sample.user_chain, &sample.user_registers,
                      &sample.red_zone, &sample.capture}) {
    uint64_t* const end = std::copy(words->begin(), words->end(), storage);
    *words = {std::exchange(storage, end), end};
  }
  char* const stack = reinterpret_cast<char*>(storage);
  sample.user_stack = {stack, sample.user_stack.copy(stack, sample.user_stack.size())};
  char* const raw = stack + sample.user_stack.size();
  sample.raw = {raw, sample.raw.copy(raw, sample.raw.size())};
}

void SampleRow::Shed() {
  if (sample.user_stack.size() <= kShedStackBytes) return;
  sample.user_stack = sample.user_stack.substr(0, kShedStackBytes);
  quirks.shed = true;
}

void SampleQueue::Drop(const SampleRow& row) {
  ++dropped_;
  AddLoss(kQueueStage, 1, row.sample.time_ns, std::nullopt);
}

void SampleQueue::AddWithMappings(SampleRow row, TaskTable& tasks) {
  if (tasks.OutdatedBytes() >= kMaxOutdatedMappingBytes) return Drop(row);
  row.space = tasks.Space(row.sample.pid);
  Add(std::move(row));
}

void SampleQueue::Add(SampleRow row) {
  const size_t queued = bytes_.load(std::memory_order_relaxed);
  if (queued >= capacity_bytes_) return Drop(row);
  if (queued >= capacity_bytes_ / 4 * 3) row.Shed();

  const size_t words = row.words();
  if (open_->used_words + words > Parcel::kWords || open_->rows.size() == kMaxRowsInParcel) {
    Push(open_->rows.back().sample.time_ns);
  }
  row.MoveInto(open_->storage.get() + open_->used_words);
  open_->used_words += words;
  open_->rows.push_back(std::move(row));
  open_->bytes += words * 8 + sizeof(SampleRow);
  bytes_.fetch_add(words * 8 + sizeof(SampleRow), std::memory_order_relaxed);
}

void SampleQueue::AddWrite(size_t bytes, std::function<void()> write) {
  if (bytes_.load(std::memory_order_relaxed) >= 2 * capacity_bytes_) {
    SendAndWait(sent_watermark_ns_, absl::InfiniteDuration());
  }
  open_->writes.push_back({open_->rows.size(), std::move(write)});
  open_->bytes += bytes;
  bytes_.fetch_add(bytes, std::memory_order_relaxed);
}

// One entry for each stage and CPU, so that a parcel stays small however long it waits.
void SampleQueue::AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                          std::optional<uint32_t> cpu) {
  for (Parcel::Loss& loss : open_->losses) {
    if (loss.stage != stage || loss.cpu != cpu || loss.count.has_value() != count.has_value()) {
      continue;
    }
    if (count) *loss.count += *count;
    return;
  }
  open_->losses.push_back({stage, count, time_ns, cpu});
}

void SampleQueue::AddNote(std::string_view code, std::string_view text) {
  open_->notes.push_back(MakeNote(code, text));
}

void SampleQueue::AddErrand(Errand errand) {
  if (open_->errands.size() < Parcel::kMaxErrands) open_->errands.push_back(std::move(errand));
}

void SampleQueue::Push(uint64_t watermark_ns, bool is_early) {
  open_->watermark_ns = watermark_ns;
  open_->is_early = is_early;
  if (!is_early) sent_watermark_ns_ = watermark_ns;
  {
    const absl::MutexLock lock(&mutex_);
    sent_.push_back(std::move(open_));
    ++unwritten_;
    if (!spare_.empty()) {
      open_ = std::move(spare_.back());
      spare_.pop_back();
    }
  }
  changed_.Signal();
  if (open_ == nullptr) open_ = std::make_unique<Parcel>();
}

void SampleQueue::Send(uint64_t watermark_ns) {
  const bool is_bare =
      open_->rows.empty() && open_->writes.empty() && open_->losses.empty() && open_->notes.empty();
  if (is_bare && watermark_ns < sent_watermark_ns_ + kBareWatermarkPeriodNs) return;
  if (!HasWaitingParcel()) Push(watermark_ns);
}

void SampleQueue::SendEarly(uint64_t watermark_ns) {
  const bool has_work = !open_->rows.empty() || !open_->errands.empty();
  if (has_work && !HasWaitingParcel()) Push(watermark_ns, /*is_early=*/true);
}

bool SampleQueue::HasWaitingParcel() {
  const absl::MutexLock lock(&mutex_);
  return !sent_.empty();
}

void SampleQueue::SendAndWait(uint64_t watermark_ns, absl::Duration patience) {
  Push(watermark_ns);
  WaitUntilWritten(patience);
}

void SampleQueue::RunErrands(absl::Duration patience) {
  if (open_->errands.empty()) return;
  Push(0, /*is_early=*/true);
  WaitUntilWritten(patience);
}

void SampleQueue::WaitUntilWritten(absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  const absl::MutexLock lock(&mutex_);
  while (unwritten_ != 0 && !recycled_.WaitWithDeadline(&mutex_, deadline)) {
  }
}

void SampleQueue::Close(uint64_t watermark_ns) {
  Push(watermark_ns);
  const absl::MutexLock lock(&mutex_);
  closed_ = true;
  changed_.Signal();
}

std::unique_ptr<Parcel> SampleQueue::Take() {
  const absl::MutexLock lock(&mutex_);
  while (sent_.empty() && !closed_) changed_.Wait(&mutex_);
  if (sent_.empty()) return nullptr;
  std::unique_ptr<Parcel> parcel = std::move(sent_.front());
  sent_.pop_front();
  return parcel;
}

std::unique_ptr<Parcel> SampleQueue::TakeIfReady() {
  const absl::MutexLock lock(&mutex_);
  const bool is_filling = bytes_.load(std::memory_order_relaxed) >= capacity_bytes_ / 4;
  if (sent_.empty() || (!sent_.front()->errands.empty() && !is_filling)) return nullptr;
  std::unique_ptr<Parcel> parcel = std::move(sent_.front());
  sent_.pop_front();
  return parcel;
}

void SampleQueue::Shrink(Parcel& parcel) {
  size_t words = 0;
  for (SampleRow& row : parcel.rows) {
    row.sample.user_stack = {};
    words += row.words();
  }
  auto storage = std::make_unique_for_overwrite<uint64_t[]>(words);
  for (uint64_t* next = storage.get(); SampleRow& row : parcel.rows) {
    row.MoveInto(std::exchange(next, next + row.words()));
  }
  parcel.storage = std::move(storage);
  parcel.is_shrunk = true;
  const size_t freed = (std::exchange(parcel.used_words, words) - words) * 8;
  parcel.bytes -= freed;
  bytes_.fetch_sub(freed, std::memory_order_relaxed);
}

void SampleQueue::Recycle(std::unique_ptr<Parcel> parcel) {
  bytes_.fetch_sub(std::exchange(parcel->bytes, 0), std::memory_order_relaxed);
  parcel->errands.clear();
  parcel->rows.clear();
  parcel->writes.clear();
  parcel->losses.clear();
  parcel->notes.clear();
  parcel->used_words = 0;
  const absl::MutexLock lock(&mutex_);
  if (spare_.size() < kMaxSpareParcels && !parcel->is_shrunk) spare_.push_back(std::move(parcel));
  --unwritten_;
  recycled_.Signal();
}

}  // namespace tracerd::inline stacks
