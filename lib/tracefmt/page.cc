#include "lib/tracefmt/page.h"

#include "lib/tracefmt/event_format.h"

namespace tracerd::inline tracefmt {
namespace {

constexpr size_t kPageHeaderSize = 16;
constexpr uint64_t kMissedEvents = uint64_t{1} << 31;
constexpr uint64_t kMissedStored = uint64_t{1} << 30;

// The low 5 bits of a record's first word. From 1 to 28 they are its length in words.
enum RecordKind : uint32_t { kLongData = 0, kPadding = 29, kTimeExtend = 30, kTimeStamp = 31 };
constexpr int kKindBits = 5;
constexpr int kDeltaBits = 27;
constexpr uint64_t kTimeStampRange = uint64_t{1} << 59;

// rb_fix_abs_ts: a stamp lacks the top bits, which are those of the time before it.
uint64_t CompleteStamp(uint64_t stamp, uint64_t previous_ns) {
  const uint64_t top = previous_ns & ~(kTimeStampRange - 1);
  if (top == 0) return stamp;
  return (stamp | top) < previous_ns ? (stamp | top) + kTimeStampRange : stamp | top;
}

}  // namespace

PageSummary ReadPage(std::string_view page, std::vector<RawRecord>& records) {
  if (page.size() < kPageHeaderSize) return {.damaged = true};
  auto time_ns = LoadUnaligned<uint64_t>(page.data());
  const auto commit = LoadUnaligned<uint64_t>(page.data() + 8);
  const size_t length = commit & (kMissedStored - 1);
  const size_t room = page.size() - kPageHeaderSize;
  PageSummary summary{.follows_loss = (commit & kMissedEvents) != 0, .damaged = length > room};
  if (summary.damaged) return summary;
  const char* at = page.data() + kPageHeaderSize;
  const char* const end = at + length;
  if (summary.follows_loss && (commit & kMissedStored) != 0 && room - length >= 8) {
    summary.lost_records = LoadUnaligned<uint64_t>(end);
  }

  // Every kind has two words at least, except the padding that ends a page.
  while (end - at >= 8) {
    const auto header = LoadUnaligned<uint32_t>(at);
    const uint32_t kind = header & ((1 << kKindBits) - 1);
    const uint64_t delta = header >> kKindBits;
    const char* data = at + 4;
    uint64_t size = kind * 4;
    if (kind == kLongData || kind >= kPadding) [[unlikely]] {
      const uint64_t word = LoadUnaligned<uint32_t>(at + 4);
      if (kind == kTimeExtend || kind == kTimeStamp) {
        const uint64_t value = (word << kDeltaBits) + delta;
        time_ns = kind == kTimeExtend ? time_ns + value : CompleteStamp(value, time_ns);
        at += 8;
        continue;
      }
      if (kind == kPadding && delta == 0) return summary;
      data = at + 8;
      size = word - 4;
    }
    if (size > static_cast<uint64_t>(end - data)) [[unlikely]] {
      summary.damaged = kind != kPadding;
      return summary;
    }
    // A discarded record still moved the writer's clock.
    time_ns += delta;
    at = data + size;
    if (kind != kPadding && size >= kRecordHeaderSize) {
      records.push_back({time_ns, data, static_cast<uint32_t>(size), 0, nullptr});
    }
  }
  return summary;
}

}  // namespace tracerd::inline tracefmt
