// Holds one CPU's events between reading their pages and merging them. It joins each event to its
// stack, and keeps each loss in its place. It does no I/O.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "lib/base/clock.h"
#include "lib/tracefmt/raw_record.h"

namespace tracerd::inline tracefmt {

// The layout of ftrace:kernel_stack records.
struct StackLayout {
  uint16_t type = 0;
  uint32_t depth_offset = 0;
  uint32_t callers_offset = 0;
};

class CpuStream {
 public:
  // With `stacks`, a stack follows each event. `count_lost` gives the kernel's own total of this
  // CPU's lost records, and is called only once a page has failed to give their number.
  CpuStream(uint32_t cpu, std::optional<StackLayout> stacks, std::function<uint64_t()> count_lost)
      : cpu_(cpu), stacks_(stacks), count_lost_(std::move(count_lost)) {}

  // Parses a page; returns false if it is damaged. Events point into the page, so keep it until
  // passed() reaches the value that added() has after this call.
  bool AddPage(std::string_view page);
  uint64_t added() const { return dropped_ + events_.size(); }
  uint64_t passed() const { return dropped_ + passed_; }
  // The time of the last event added.
  uint64_t last_ns() const { return last_ns_; }
  // The time of the oldest recent event that still lacks its stack; kNever if there is none.
  uint64_t AwaitsStackSince() const;

  // The merge takes events one by one, and passes on each run of them at once.
  uint64_t NextTime() const { return taken_ < events_.size() ? events_[taken_].time_ns : kNever; }
  void Take() { ++taken_; }
  void PassTaken(RecordSink& sink);

  // Call after the last event. Reports losses that the kernel counted but no page announced.
  void Reconcile(uint64_t time_ns, RecordSink& sink);

 private:
  struct Gap {
    // The index, as added() counts, of the first event after the gap.
    uint64_t event;
    uint64_t lost_events;
  };

  void JoinStacks(size_t first, size_t oldest);
  uint64_t NewlyLostEvents();

  const uint32_t cpu_;
  const std::optional<StackLayout> stacks_;
  const std::function<uint64_t()> count_lost_;

  std::vector<RawRecord> events_;
  // The number of events erased from the front of `events_`. The next two are indexes into it.
  uint64_t dropped_ = 0;
  size_t passed_ = 0;
  size_t taken_ = 0;
  uint64_t last_ns_ = 0;

  std::deque<Gap> gaps_;
  uint64_t last_gap_ = 0;
  bool pages_count_loss_ = true;
  uint64_t read_records_ = 0;
  uint64_t lost_records_ = 0;
  uint64_t reported_events_ = 0;
};

}  // namespace tracerd::inline tracefmt
