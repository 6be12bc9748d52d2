#include "lib/analysis/profile.h"

#include <cmath>
#include <map>

#include "lib/analysis/cpu_time.h"
#include "lib/base/units.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline analysis {

double Profile::Share(const Cost& cost) const {
  if (total.weight == 0) return 0;
  return static_cast<double>(cost.weight) / static_cast<double>(total.weight);
}

bool Profile::has_time() const { return weight_is_ns || (sampled_ns > 0 && CountsCycles(event)); }

std::optional<uint64_t> Profile::TimeNs(const Cost& cost) const {
  if (weight_is_ns) return cost.weight;
  if (!has_time()) return std::nullopt;
  return std::llround(Share(cost) * sampled_ns);
}

std::string Profile::FormatWeight(const Cost& cost) const {
  if (cost.weight == 0) return "0";
  const std::optional<uint64_t> time_ns = TimeNs(cost);
  return time_ns ? FormatDuration(*time_ns) : FormatCount(cost.weight);
}

std::string Profile::Describe() const {
  std::string text = host.empty() ? "" : host + ": ";
  text += fmt::format("{} sample{}", FormatCount(total.samples), total.samples == 1 ? "" : "s");
  if (!event.empty()) text += " of " + event;
  if (!off_cpu && frequency != 0) text += fmt::format(" at {} Hz", frequency);
  if (!off_cpu && period != 0) {
    text += ", one in " + (weight_is_ns ? FormatDuration(period) : FormatCount(period));
  }
  if (total.samples == 0) return text;
  const std::string_view what = event.starts_with(kWallEvent) ? "running or waiting"
                                : off_cpu                     ? "blocked"
                                : has_time()                  ? "on CPU"
                                                              : "events";
  return fmt::format("{}: {}{} {}", text, has_time() && !weight_is_ns ? "about " : "",
                     FormatWeight(total), what);
}

std::vector<std::string> Profile::Caveats() const {
  std::vector<std::string> caveats;
  std::map<v1::Stack::End, uint64_t> cut;
  uint64_t all_cut = 0;
  for (const Entry& entry : entries) {
    const v1::Stack::End end = table->stack(entry.stack).end;
    if (!IsCut(end)) continue;
    cut[end] += entry.cost.samples;
    all_cut += entry.cost.samples;
  }
  if (all_cut != 0) {
    std::string reasons;
    for (const auto& [end, samples] : cut) {
      if (!reasons.empty()) reasons += ", ";
      reasons += fmt::format("{} {}", StackEndName(end), FormatCount(samples));
    }
    caveats.push_back(fmt::format("{} of the stacks {} truncated ({})", FormatCount(all_cut),
                                  all_cut == 1 ? "is" : "are", reasons));
  }
  if (table != nullptr && table->has_cut_stacks()) {
    caveats.emplace_back(kStackBytesLimit.consequence);
  }
  if (table != nullptr && table->has_lost_frames()) {
    caveats.emplace_back(kFrameBytesLimit.consequence);
  }
  if (has_merged_tasks) caveats.emplace_back(kTaskLimit.consequence);
  if (lost != 0 || lost_more) {
    const std::string count =
        lost == 0 ? "an unknown number of" : (lost_more ? "over " : "") + FormatCount(lost);
    caveats.push_back(fmt::format("the session lost {} rows", count));
  }
  if (filtered_out.samples != 0) {
    caveats.push_back(fmt::format("filters left out {} more samples; shares are of the rest",
                                  FormatCount(filtered_out.samples)));
  }
  if (calls_are_lower_bounds) caveats.emplace_back("call counts are lower bounds");
  return caveats;
}

}  // namespace tracerd::inline analysis
