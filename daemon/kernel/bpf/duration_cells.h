// Reads the histograms of bpf/duration_cells.h while programs add to them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <vector>

#include "bpf/duration_cells.h"
#include "lib/analysis/histogram.h"

namespace tracerd::inline bpf {

class DurationCells {
 public:
  // What has been added since the last call. It ends the programs' `epoch`.
  std::vector<std::pair<duration_key, Tally>> Take(int map_fd, volatile __u32& epoch);

 private:
  using Key = std::array<uint64_t, sizeof(duration_key) / 8>;

  absl::flat_hash_map<Key, duration_cell> last_cells_;
};

}  // namespace tracerd::inline bpf
