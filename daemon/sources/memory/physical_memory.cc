#include "daemon/sources/memory/physical_memory.h"

#include <unistd.h>

#include "daemon/host/kernel_files.h"
#include "lib/base/text.h"

namespace tracerd::sources::memory {
namespace {

constexpr size_t kMaxOpenPagemaps = 16;

}  // namespace

uint64_t Pagemaps::PhysicalAddress(const AddressSpace& space, uint64_t address) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kFrameMask = (uint64_t{1} << 55) - 1;
  if (files_.size() > kMaxOpenPagemaps) Close();
  const auto [slot, is_new] = files_.try_emplace(space.lifetime());
  File& file = slot->second;
  if (is_new) file.fd = Open(fmt::format("/proc/{}/pagemap", space.pid())).value_or(Fd());
  if (!file.fd.valid()) return 0;

  const uint64_t page_bytes = getpagesize();
  const uint64_t page = address / page_bytes;
  const uint64_t first_page = page - page % file.entries.size();
  if (file.first_page != first_page) {
    file.first_page = first_page;
    file.entries.fill(0);
    const auto position = static_cast<off_t>(first_page * sizeof(uint64_t));
    if (pread(file.fd.get(), file.entries.data(), sizeof(file.entries), position) < 0) return 0;
  }
  const uint64_t entry = file.entries[page - first_page];
  // Without CAP_SYS_ADMIN every frame reads as 0.
  const uint64_t frame = entry & kPresent ? entry & kFrameMask : 0;
  return frame != 0 ? frame * page_bytes + address % page_bytes : 0;
}

NumaNodes::NumaNodes(const std::string& system_directory) {
  const std::vector<int> nodes = NumberedEntries(system_directory + "/node", "node");
  if (nodes.size() <= 1) {
    only_node_ = nodes.empty() ? 0 : nodes.front();
    return;
  }
  block_bytes_ =
      ReadNumber<uint64_t>(system_directory + "/memory/block_size_bytes", 16).value_or(0);
  for (const int node : nodes) {
    const std::string directory = fmt::format("{}/node/node{}", system_directory, node);
    for (const int block : NumberedEntries(directory, "memory")) {
      const auto [entry, is_new] = node_of_block_.try_emplace(block, node);
      if (!is_new) entry->second.reset();
    }
  }
}

std::optional<uint32_t> NumaNodes::NodeOf(uint64_t physical_address) const {
  if (only_node_ || physical_address == 0 || block_bytes_ == 0) return only_node_;
  const auto found = node_of_block_.find(physical_address / block_bytes_);
  return found != node_of_block_.end() ? found->second : std::nullopt;
}

}  // namespace tracerd::sources::memory
