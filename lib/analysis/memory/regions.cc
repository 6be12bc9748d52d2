#include "lib/analysis/memory/regions.h"

#include <algorithm>

#include "lib/analysis/memory/density_runs.h"

namespace tracerd::inline analysis {
namespace {

// Fewer say nothing about a density.
constexpr uint64_t kLeastHotSamples = 20;
// Every program has a few dense pages, such as the top of its stack. They alone are no hot set.
constexpr double kLeastHotSetShare = 0.1;
// Of the samples of the hot region around it.
constexpr double kMaxSpikeShare = 0.1;

std::vector<PageCount> CountsOf(const MemoryArea& area) {
  std::vector<PageCount> counts;
  for (const PageUse& use : area.uses) {
    if (counts.empty() || counts.back().page != use.page) counts.push_back({use.page});
    counts.back().samples += use.samples;
  }
  return counts;
}

void MarkHotSet(std::vector<Region>& regions) {
  double samples = 0;
  double pages = 0;
  for (const Region& region : regions) {
    samples += region.samples;
    pages += region.pages();
  }
  double hot_samples = 0;
  for (Region& region : regions) {
    const MemoryArea& area = *region.area;
    const double usual = std::min(
        samples / pages, DensityRun{area.first_page, area.end_page, area.samples}.density());
    region.hot = region.samples >= kLeastHotSamples &&
                 region.samples >= kLikeDensityFactor * usual * region.pages();
    if (region.hot) hot_samples += region.samples;
  }
  if (hot_samples >= kLeastHotSetShare * samples) return;
  for (Region& region : regions) region.hot = false;
}

bool IsSpike(const Region& before, const Region& middle, const Region& after) {
  const auto density = [](const Region& region) {
    return static_cast<double>(region.samples) / region.pages();
  };
  return before.hot && middle.hot && after.hot && before.area == after.area &&
         before.end_page == middle.first_page && middle.end_page == after.first_page &&
         AreLikeDensities(density(before), density(after)) &&
         middle.samples < kMaxSpikeShare * (before.samples + middle.samples + after.samples);
}

// A thread that stalls on one access gives many samples there, which must not cut a hot region in
// three.
std::vector<Region> JoinAcrossSpikes(const std::vector<Region>& regions) {
  std::vector<Region> joined;
  for (const Region& region : regions) {
    if (joined.size() < 2 || !IsSpike(joined[joined.size() - 2], joined.back(), region)) {
      joined.push_back(region);
      continue;
    }
    const uint64_t spike_samples = joined.back().samples;
    joined.pop_back();
    joined.back().end_page = region.end_page;
    joined.back().samples += spike_samples + region.samples;
  }
  return joined;
}

void Rank(std::vector<Region>& regions) {
  std::ranges::stable_sort(regions, std::greater(), [](const Region& region) {
    return std::pair(region.hot, region.samples);
  });
}

}  // namespace

std::vector<Region> FindRegions(std::span<const MemoryArea> areas, bool seeks_hot_set) {
  std::vector<Region> regions;
  for (const MemoryArea& area : areas) {
    for (const DensityRun& run : FindDensityRuns(CountsOf(area), area.first_page, area.end_page)) {
      if (run.samples != 0) regions.push_back({&area, run.first_page, run.end_page, run.samples});
    }
  }
  if (seeks_hot_set) MarkHotSet(regions);
  regions = JoinAcrossSpikes(regions);
  Rank(regions);
  return regions;
}

std::vector<Region> RankPages(std::span<const MemoryArea> areas) {
  std::vector<Region> parts;
  for (const MemoryArea& area : areas) {
    for (const PageCount& count : CountsOf(area)) {
      parts.push_back({&area, count.page, count.page + 1, count.samples});
    }
  }
  std::ranges::stable_sort(parts, {}, [](const Region& part) {
    return std::tuple(part.area->pid, part.first_page, ~part.samples);
  });
  std::vector<Region> pages;
  for (const Region& part : parts) {
    if (pages.empty() || pages.back().first_page != part.first_page ||
        pages.back().area->pid != part.area->pid) {
      pages.push_back(part);
      continue;
    }
    pages.back().samples += part.samples;
    pages.back().sharers.push_back(part.area);
  }
  Rank(pages);
  return pages;
}

RegionDetail DetailOf(const Region& region, const PageFold& fold) {
  RegionDetail detail;
  absl::flat_hash_map<uint32_t, uint64_t> by_function;
  std::optional<uint64_t> last_page;
  const auto add = [&](const MemoryArea& area) {
    for (const PageUse& use : area.UsesIn(region.first_page, region.end_page)) {
      detail.sampled_pages += std::exchange(last_page, use.page) != use.page;
      detail.weight += use.weight;
      by_function[use.function] += use.samples;
    }
  };
  add(*region.area);
  for (const MemoryArea* sharer : region.sharers) add(*sharer);
  for (const auto& [id, samples] : by_function) {
    detail.functions.emplace_back(fold.function(id), samples);
  }
  std::ranges::sort(detail.functions, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return detail;
}

}  // namespace tracerd::inline analysis
