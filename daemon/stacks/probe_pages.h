// Finds the page, "[uprobes]", in which the kernel runs the instructions that probes have replaced.
// No record tells of it, since the kernel maps it at a process's first trap.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "daemon/tasks/address_space.h"

namespace tracerd::inline stacks {

class ProbePages {
 public:
  static constexpr std::string_view kName = "[uprobes]";

  explicit ProbePages(const Caller& caller) : caller_(caller) {}

  // Looks for the page. Call it when a process runs at an address outside all known mappings.
  void Search(const AddressSpace& space, uint64_t address);
  // The offset of `address` in the page, if it lies there. Only for addresses outside all known
  // mappings.
  std::optional<uint64_t> OffsetOf(const AddressSpace& space, uint64_t address) const;

 private:
  struct Found {
    std::optional<uint64_t> start;
    uint64_t next_search_ns = 0;
  };

  const Caller& caller_;
  absl::flat_hash_map<uint64_t, Found> by_lifetime_;
};

}  // namespace tracerd::inline stacks
