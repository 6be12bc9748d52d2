// Carries samples from the thread that drains to the one that unwinds, in bounded memory. Adding
// one never blocks: under pressure the queue first cuts stacks, then drops samples, and counts
// both.
#pragma once

#include <absl/synchronization/mutex.h>

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/stacks/sample_stacks.h"
#include "daemon/tasks/task_table.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {

// A sample with all that its row needs, as things were when it was taken.
struct SampleRow {
  PerfSample sample;
  std::string comm;
  SampleStacks::Space space;
  StackQuirks quirks;

  // The 64-bit words needed to copy its registers, callchain and stack out of the ring.
  size_t words() const;
  // Copies the registers, callchain and stack to `storage`, and points `sample` at the copies.
  void MoveInto(uint64_t* storage);
  // Keeps only the stack's innermost frames.
  void Shed();
};

// Work for the unwinding thread that cannot wait for a sample.
using Errand = std::function<void(SampleStacks&)>;

// A batch of rows, losses and notes that passes from the draining thread to the unwinding thread.
struct Parcel {
  static constexpr size_t kWords = 4 * kMiB / 8;
  static constexpr size_t kMaxErrands = 8192;

  struct Loss {
    std::string_view stage;
    std::optional<uint64_t> count;
    uint64_t time_ns = 0;
    std::optional<uint32_t> cpu;
  };

  // Writes rows that have no stack.
  struct Write {
    // How many of the parcel's rows come before it.
    size_t place;
    std::function<void()> run;
  };

  // They are run before the rows are unwound, or else after the batch.
  std::vector<Errand> errands;
  std::vector<SampleRow> rows;
  std::vector<Write> writes;
  std::vector<Loss> losses;
  std::vector<v1::Note> notes;
  uint64_t watermark_ns = 0;
  // It was sent only so that its rows are unwound soon. The next parcel publishes them.
  bool is_early = false;

  std::unique_ptr<uint64_t[]> storage = std::make_unique_for_overwrite<uint64_t[]>(kWords);
  size_t used_words = 0;
  // The size charged against the queue's capacity.
  size_t bytes = 0;
  // Its rows have given up their stacks, and `storage` holds only the rest.
  bool is_shrunk = false;
};

class SampleQueue {
 public:
  explicit SampleQueue(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // For the thread that drains.
  void Add(SampleRow row);
  // Adds the row with a snapshot of its process's mappings. Drops the row if queued rows already
  // hold too many outdated snapshots.
  void AddWithMappings(SampleRow row, TaskTable& tasks);
  // `write` runs on the unwinding thread, after the rows so far. It holds about `bytes`. It is
  // never dropped, so this call does wait once the queue holds twice its capacity.
  void AddWrite(size_t bytes, std::function<void()> write);
  void AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
               std::optional<uint32_t> cpu);
  void AddNote(std::string_view code, std::string_view text);
  // It goes with the next parcel. It is dropped if very many are waiting.
  void AddErrand(Errand errand);
  // Hands the added rows to the unwinding thread, unless that thread already has work waiting.
  void Send(uint64_t watermark_ns);
  // The same between two Sends, for rows whose stacks cannot wait.
  void SendEarly(uint64_t watermark_ns);
  // Hands them over, and waits until they have been written, or for `patience` at most.
  void SendAndWait(uint64_t watermark_ns, absl::Duration patience);
  // The same for errands alone. It publishes nothing.
  void RunErrands(absl::Duration patience);
  // Hands over the remaining rows, and closes the queue.
  void Close(uint64_t watermark_ns);
  size_t capacity_bytes() const { return capacity_bytes_; }
  uint64_t dropped() const { return dropped_; }

  // For the thread that unwinds. Take waits, and gives null once the queue is closed and empty.
  std::unique_ptr<Parcel> Take();
  // Does not wait. Errands cannot run during a batch, so it holds back a parcel that has any,
  // unless the queue is filling up.
  std::unique_ptr<Parcel> TakeIfReady();
  // Frees the stacks of a parcel that has been unwound, which makes room in the queue.
  void Shrink(Parcel& parcel);
  void Recycle(std::unique_ptr<Parcel> parcel);

 private:
  void Drop(const SampleRow& row);
  bool HasWaitingParcel();
  void WaitUntilWritten(absl::Duration patience);
  void Push(uint64_t watermark_ns, bool is_early = false);

  const size_t capacity_bytes_;
  std::unique_ptr<Parcel> open_ = std::make_unique<Parcel>();
  uint64_t dropped_ = 0;
  uint64_t sent_watermark_ns_ = 0;
  std::atomic<size_t> bytes_{0};

  absl::Mutex mutex_;
  absl::CondVar changed_;
  absl::CondVar recycled_;
  // Parcels that have been handed over and not yet recycled.
  size_t unwritten_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<std::unique_ptr<Parcel>> sent_ ABSL_GUARDED_BY(mutex_);
  // Reused, since fresh memory costs a page fault for every 4 KiB of stack.
  std::vector<std::unique_ptr<Parcel>> spare_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tracerd::inline stacks
