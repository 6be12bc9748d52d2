// Cuts a stretch of pages into runs of like density.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tracerd::inline analysis {

// Densities within this factor of each other are alike, however well they are measured.
inline constexpr double kLikeDensityFactor = 2;

inline bool AreLikeDensities(double one, double other) {
  return one <= kLikeDensityFactor * other && other <= kLikeDensityFactor * one;
}

struct PageCount {
  uint64_t page = 0;
  uint64_t samples = 0;
};

struct DensityRun {
  uint64_t first_page = 0;
  uint64_t end_page = 0;
  uint64_t samples = 0;

  double density() const { return static_cast<double>(samples) / (end_page - first_page); }
};

// The runs cover [first_page, end_page), in order. Neighbours differ by more than chance would
// explain, and by more than kLikeDensityFactor. `counts` are in that stretch, by rising page.
std::vector<DensityRun> FindDensityRuns(std::span<const PageCount> counts, uint64_t first_page,
                                        uint64_t end_page);

}  // namespace tracerd::inline analysis
