#include "lib/tracefmt/cpu_stream.h"

#include <algorithm>

#include "lib/tracefmt/event_format.h"
#include "lib/tracefmt/page.h"

namespace tracerd::inline tracefmt {
namespace {

// TRACE_FLAG_HARDIRQ, TRACE_FLAG_SOFTIRQ and TRACE_FLAG_NMI.
constexpr uint8_t kContextFlags = 0x08 | 0x10 | 0x40;
// Interrupts can put their own events between an event and its stack.
constexpr size_t kFarthestStack = 4096;
// How far back a drain looks for such an event, to wait for it.
constexpr size_t kLatestEvents = 64;

bool SameContext(const RawRecord& a, const RawRecord& b) {
  return RecordTid(a.data) == RecordTid(b.data) &&
         ((RecordFlags(a.data) ^ RecordFlags(b.data)) & kContextFlags) == 0;
}

}  // namespace

bool CpuStream::AddPage(std::string_view page) {
  if (passed_ > events_.size() / 2) {
    events_.erase(events_.begin(), events_.begin() + static_cast<ptrdiff_t>(passed_));
    dropped_ += passed_;
    taken_ -= passed_;
    passed_ = 0;
  }
  const size_t first = events_.size();
  const PageSummary summary = ReadPage(page, events_);
  read_records_ += events_.size() - first;
  if (summary.follows_loss) last_gap_ = dropped_ + first;
  if (stacks_) JoinStacks(first, std::max(passed(), last_gap_) - dropped_);
  if (events_.size() > first) last_ns_ = events_.back().time_ns;

  if (summary.follows_loss) {
    // Once a page lacks its count, use only the kernel's total. That total may include losses that
    // later pages report, so adding the two would count them twice.
    pages_count_loss_ = pages_count_loss_ && summary.lost_records.has_value();
    lost_records_ = pages_count_loss_ ? lost_records_ + summary.lost_records.value_or(0)
                                      : std::max(lost_records_, count_lost_());
    gaps_.push_back({last_gap_, NewlyLostEvents()});
  }
  return !summary.damaged;
}

// Takes the stacks out of events_[first...], and gives each to an event from `oldest` on.
void CpuStream::JoinStacks(size_t first, size_t oldest) {
  size_t kept = first;
  for (size_t i = first; i < events_.size(); ++i) {
    const RawRecord record = events_[i];
    if (RecordType(record.data) != stacks_->type) {
      events_[kept++] = record;
      continue;
    }
    if (record.size < stacks_->callers_offset) continue;
    for (size_t j = kept; j > oldest && kept - j < kFarthestStack; --j) {
      RawRecord& event = events_[j - 1];
      if (event.kernel_stack != nullptr || !SameContext(event, record)) continue;
      event.kernel_stack = record.data + stacks_->callers_offset;
      event.kernel_depth = std::min(LoadUnaligned<uint32_t>(record.data + stacks_->depth_offset),
                                    (record.size - stacks_->callers_offset) / 8);
      break;
    }
  }
  events_.resize(kept);
}

uint64_t CpuStream::AwaitsStackSince() const {
  if (!stacks_) return kNever;
  const size_t oldest = std::max(passed(), last_gap_) - dropped_;
  for (size_t i = std::max(oldest, events_.size() - std::min(events_.size(), kLatestEvents));
       i < events_.size(); ++i) {
    if (events_[i].kernel_stack == nullptr) return events_[i].time_ns;
  }
  return kNever;
}

uint64_t CpuStream::NewlyLostEvents() {
  uint64_t lost = lost_records_;
  if (stacks_) {
    // The kernel counts records, and wrote two for each event. The last stack may be yet to come.
    const uint64_t produced = (read_records_ + lost_records_ + 1) / 2;
    lost = lost_records_ == 0 ? 0 : produced - std::min(produced, added());
  }
  const uint64_t newly = lost - std::min(lost, reported_events_);
  reported_events_ += newly;
  return newly;
}

void CpuStream::PassTaken(RecordSink& sink) {
  while (passed_ < taken_) {
    for (; !gaps_.empty() && gaps_.front().event <= passed(); gaps_.pop_front()) {
      sink.OnLoss(cpu_, events_[passed_].time_ns, gaps_.front().lost_events);
    }
    const size_t end =
        gaps_.empty() ? taken_ : std::min<size_t>(taken_, gaps_.front().event - dropped_);
    sink.OnRecords(cpu_, std::span(events_).subspan(passed_, end - passed_));
    passed_ = end;
  }
}

void CpuStream::Reconcile(uint64_t time_ns, RecordSink& sink) {
  lost_records_ = std::max(lost_records_, count_lost_());
  uint64_t lost = NewlyLostEvents();
  for (; !gaps_.empty(); gaps_.pop_front()) lost += gaps_.front().lost_events;
  if (lost != 0) sink.OnLoss(cpu_, time_ns, lost);
}

}  // namespace tracerd::inline tracefmt
