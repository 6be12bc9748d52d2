#include "lib/formats/gmon.h"

#include <sys/gmon_out.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/clock.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline formats {
namespace {

// gprof addresses code in units of two bytes, so no bin can be finer.
constexpr uint64_t kBinBytes = 2;
// Bins further apart than this go in separate records, which keeps the file small.
constexpr uint64_t kLargestGap = 2048;
// Years of probed calls. Only a damaged recording has more, and it must not fill the disk.
constexpr uint64_t kMaxCalls = uint64_t{1} << 46;

using Bins = std::map<uint64_t, uint64_t>;

template <typename Integer>
void Put(Output& out, Integer value) {
  out.Append({reinterpret_cast<const char*>(&value), sizeof value});
}

void PutPadded(Output& out, std::string text, size_t size) {
  text.resize(size);
  out.Append(text);
}

// What a histogram counts: ticks of a clock, or else samples.
struct Ticks {
  bool is_time = true;
  uint32_t per_second = 1;
  uint64_t total = 0;
};

Ticks TicksOf(const Profile& profile) {
  if (profile.total.samples == 0) return {};
  const double seconds = static_cast<double>(profile.TimeNs(profile.total).value_or(0)) / kSecond;
  const double rate = seconds == 0 ? 0 : std::round(profile.total.samples / seconds);
  // gmon has a whole number of ticks in a second.
  if (rate < 1 || rate > INT32_MAX) return {.is_time = false, .total = profile.total.samples};
  return {.per_second = static_cast<uint32_t>(rate),
          .total = static_cast<uint64_t>(std::llround(seconds * rate))};
}

Bins FillBins(const Profile& profile, ModuleId image, const Ticks& ticks) {
  std::map<uint64_t, Cost> costs;
  for (const Profile::Entry& entry : profile.entries) {
    const FrameTable::Frame& leaf = profile.table->leaf(entry.stack);
    if (leaf.module == image) costs[leaf.address / kBinBytes] += entry.cost;
  }
  // Rounding the running sum, and not each bin, keeps every function's total right.
  Bins bins;
  double share = 0;
  uint64_t placed = 0;
  for (const auto& [bin, cost] : costs) {
    share = std::min(share + profile.Share(cost), 1.0);
    const uint64_t end = std::llround(share * ticks.total);
    bins[bin] = end - std::exchange(placed, end);
  }
  return bins;
}

// A counter has 16 bits, but gprof adds up records of the same range.
void WriteRange(Bins::iterator begin, Bins::iterator end, const Ticks& ticks, Output& out) {
  const uint64_t first = begin->first;
  const uint64_t size = std::prev(end)->first - first + 1;
  for (bool more = true; more;) {
    more = false;
    std::vector<uint16_t> counters(size);
    for (auto& [bin, left] : std::ranges::subrange(begin, end)) {
      left -= counters[bin - first] = std::min<uint64_t>(left, UINT16_MAX);
      more |= left != 0;
    }
    Put<uint8_t>(out, GMON_TAG_TIME_HIST);
    Put<uint64_t>(out, first * kBinBytes);
    Put<uint64_t>(out, (first + size) * kBinBytes);
    Put<uint32_t>(out, size);
    Put<uint32_t>(out, ticks.per_second);
    PutPadded(out, ticks.is_time ? "seconds" : "samples", sizeof gmon_hist_hdr::dimen);
    out.Append(ticks.is_time ? 's' : '1');
    for (const uint16_t counter : counters) Put(out, counter);
  }
}

void WriteHistogram(const Profile& profile, ModuleId image, Output& out) {
  const Ticks ticks = TicksOf(profile);
  Bins bins = FillBins(profile, image, ticks);
  // gprof refuses a file without a histogram.
  if (bins.empty()) bins[0] = 0;
  auto begin = bins.begin();
  for (auto bin = begin; bin != bins.end(); ++bin) {
    const auto next = std::next(bin);
    if (next == bins.end() || next->first - bin->first > kLargestGap) {
      WriteRange(std::exchange(begin, next), next, ticks, out);
    }
  }
}

void WriteArcs(const Profile& profile, ModuleId image, Output& out) {
  const FrameTable& table = *profile.table;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> arcs;
  const auto add = [&](FrameId caller_id, FrameId callee_id, uint64_t count) {
    const FrameTable::Frame& caller = table.frame(caller_id);
    const FrameTable::Frame& callee = table.frame(callee_id);
    if (caller.module != image || callee.module != image) return;
    arcs[{caller.address, callee.entry()}] += count;
  };
  for (const Profile::CallCount& call : profile.calls) add(call.caller, call.function, call.count);
  if (profile.calls.empty()) {
    for (const Profile::Entry& entry : profile.entries) {
      const std::vector<FrameId>& frames = table.stack(entry.stack).frames;
      for (size_t i = 1; i < frames.size(); ++i) add(frames[i], frames[i - 1], entry.cost.samples);
    }
  }
  // gprof refuses a file without arcs, and skips one that is in no function.
  if (arcs.empty()) arcs[{0, 0}] = 0;
  for (const auto& [arc, count] : arcs) {
    // gprof adds up the records of an arc too.
    uint64_t left = std::min(count, kMaxCalls);
    do {
      const uint32_t part = std::min<uint64_t>(left, UINT32_MAX);
      Put<uint8_t>(out, GMON_TAG_CG_ARC);
      Put(out, arc.first);
      Put(out, arc.second);
      Put(out, part);
      left -= part;
    } while (left != 0);
  }
}

}  // namespace

std::optional<ModuleId> MainImage(const Profile& profile) {
  const FrameTable& table = *profile.table;
  std::map<ModuleId, std::pair<uint64_t, uint64_t>> calls_and_samples;
  for (const Profile::CallCount& call : profile.calls) {
    calls_and_samples[table.frame(call.function).module].first += call.count;
  }
  for (const Profile::Entry& entry : profile.entries) {
    calls_and_samples[table.leaf(entry.stack).module].second += entry.cost.samples;
  }
  if (calls_and_samples.empty()) return std::nullopt;
  const auto rank = [&](const auto& candidate) {
    const v1::Module& module = table.module(candidate.first);
    const bool is_file = module.kind() == v1::Module::FILE;
    const bool is_program = is_file && ModuleName(module).find(".so") == std::string_view::npos;
    return std::tuple(candidate.second.first, is_program, is_file, candidate.second.second);
  };
  return std::ranges::max_element(calls_and_samples, {}, rank)->first;
}

void WriteGmon(const Profile& profile, ModuleId image, Output& out) {
  out.Append(GMON_MAGIC);
  Put<uint32_t>(out, GMON_VERSION);
  PutPadded(out, "", sizeof gmon_hdr::spare);
  WriteHistogram(profile, image, out);
  WriteArcs(profile, image, out);
}

}  // namespace tracerd::inline formats
