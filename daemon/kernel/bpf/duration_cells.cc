#include "daemon/kernel/bpf/duration_cells.h"

#include <bit>

#include "daemon/kernel/bpf/read_map.h"

namespace tracerd::inline bpf {

// A program that began in an epoch may still add to its cells just after it has ended. So they are
// read once at its end, and again, for the difference, when they are deleted an epoch later.
std::vector<std::pair<duration_key, Tally>> DurationCells::Take(int map_fd, volatile __u32& epoch) {
  const auto ended = static_cast<uint16_t>(epoch), next = static_cast<uint16_t>(ended + 1);
  epoch = next;
  const absl::flat_hash_map<Key, duration_cell> before = std::exchange(last_cells_, {});
  std::vector<std::pair<duration_key, Tally>> added;
  for (const auto& [key, cell] : ReadMap<duration_key, duration_cell>(map_fd)) {
    if (key.epoch == next) continue;
    Tally tally{cell.count, cell.sum, cell.min, cell.max};
    if (key.epoch == ended) {
      last_cells_[std::bit_cast<Key>(key)] = cell;
    } else {
      bpf_map_delete_elem(map_fd, &key);
      if (const auto seen = before.find(std::bit_cast<Key>(key)); seen != before.end()) {
        tally.count -= seen->second.count;
        tally.sum -= seen->second.sum;
      }
    }
    if (tally.count != 0) added.emplace_back(key, tally);
  }
  return added;
}

}  // namespace tracerd::inline bpf
