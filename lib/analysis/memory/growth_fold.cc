#include "lib/analysis/memory/growth_fold.h"

#include "lib/base/clock.h"

namespace tracerd::inline analysis {
namespace {

constexpr uint64_t kMaxQuietSeconds = 10'000;

}  // namespace

void GrowthFold::EndSecondsBefore(uint64_t number) {
  seconds_.push_back({second_, total_});
  while (++second_ < number && quiet_seconds_++ < kMaxQuietSeconds) {
    seconds_.push_back({second_, total_});
  }
  second_ = number;
}

void GrowthFold::Add(const Rows& rows) {
  const uint64_t* addresses = rows.column(MemoryFields::Of(rows).address);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const uint64_t address = addresses[row];
    if (!range_.Holds(address)) continue;
    const uint64_t time_ns = rows.time_ns(row);
    if (total_.samples == 0) start_ns_ = time_ns;
    const uint64_t second = (std::max(time_ns, start_ns_) - start_ns_) / kSecond + 1;
    if (second > second_) [[unlikely]]
      EndSecondsBefore(second);
    ++total_.samples;
    if (!hot_.Holds(address)) continue;
    ++total_.hot_samples;
    const uint64_t page = address >> page_shift_;
    const uint64_t bit = uint64_t{1} << page % 64;
    const auto [stretch, is_new] = seen_.try_emplace(page / 64);
    if (is_new && !room_.Take()) [[unlikely]] {
      seen_.erase(stretch);
      continue;
    }
    uint64_t& bits = stretch->second;
    total_.hot_pages += (bits & bit) == 0;
    bits |= bit;
  }
}

}  // namespace tracerd::inline analysis
