// The rankings of a PageFold's areas: as regions of like density, and page by page.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lib/analysis/memory/page_fold.h"

namespace tracerd::inline analysis {

struct Region {
  const MemoryArea* area = nullptr;
  uint64_t first_page = 0;
  uint64_t end_page = 0;
  uint64_t samples = 0;
  // Part of the hot set: much denser than its mapping, or than all the sampled memory.
  bool hot = false;
  // For a page: other areas that have part of it, or have had it, with fewer of its samples.
  std::vector<const MemoryArea*> sharers;

  uint64_t pages() const { return end_page - first_page; }
  std::span<const PageUse> uses() const { return area->UsesIn(first_page, end_page); }
};

// Those with samples: the hot ones first, and then by their samples. Without `seeks_hot_set`
// none is hot.
std::vector<Region> FindRegions(std::span<const MemoryArea> areas, bool seeks_hot_set = true);

// Each page with samples as a region of its own, by their samples.
std::vector<Region> RankPages(std::span<const MemoryArea> areas);

struct RegionDetail {
  uint64_t sampled_pages = 0;
  uint64_t weight = 0;
  // With their samples, the most first.
  std::vector<std::pair<std::string_view, uint64_t>> functions;
};

RegionDetail DetailOf(const Region& region, const PageFold& fold);

}  // namespace tracerd::inline analysis
