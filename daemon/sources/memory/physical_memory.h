// Finds a page's physical address and NUMA node. Only scope `host` may see these.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "daemon/tasks/address_space.h"

namespace tracerd::sources::memory {

// Translates virtual addresses through /proc/PID/pagemap, which shows the present state and not
// that at the sample's time.
class Pagemaps {
 public:
  // 0 if the page is not in memory, or its process has gone.
  uint64_t PhysicalAddress(const AddressSpace& space, uint64_t address);
  // Call between batches, so that the fds of exited processes are not kept.
  void Close() { files_.clear(); }

 private:
  struct File {
    Fd fd;
    // The entries that were read last. Faults tend to walk through memory, and each read takes a
    // lock of the process.
    std::optional<uint64_t> first_page;
    std::array<uint64_t, 32> entries;
  };

  // By the lifetime of an address space.
  absl::flat_hash_map<uint64_t, File> files_;
};

class NumaNodes {
 public:
  explicit NumaNodes(const std::string& system_directory = "/sys/devices/system");

  // On a machine with one node the address is not needed, and may be 0.
  std::optional<uint32_t> NodeOf(uint64_t physical_address) const;

 private:
  std::optional<uint32_t> only_node_;
  uint64_t block_bytes_ = 0;
  // A block that spans two nodes has none.
  absl::flat_hash_map<uint64_t, std::optional<uint32_t>> node_of_block_;
};

}  // namespace tracerd::sources::memory
