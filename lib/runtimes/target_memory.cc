#include "lib/runtimes/target_memory.h"

#include <unistd.h>

namespace tracerd::inline runtimes {
namespace {

constexpr size_t kMaxBlocks = 4096;

}  // namespace

std::optional<std::string> TargetMemory::Bytes(uint64_t address, uint64_t size, uint64_t max_size) {
  if (size > max_size) return std::nullopt;
  std::string bytes(size, '\0');
  if (!Read(address, bytes)) return std::nullopt;
  return bytes;
}

bool ProcessMemory::Read(uint64_t address, std::span<char> bytes) {
  while (!bytes.empty()) {
    const size_t offset = address % kBlockBytes;
    const Block* block = BlockAt(address - offset);
    if (block == nullptr) return false;
    const size_t size = std::min(bytes.size(), kBlockBytes - offset);
    std::copy_n(block->begin() + offset, size, bytes.begin());
    bytes = bytes.subspan(size);
    address += size;
  }
  return true;
}

const ProcessMemory::Block* ProcessMemory::BlockAt(uint64_t start) {
  if (blocks_.size() >= kMaxBlocks) blocks_.clear();
  const auto [entry, is_new] = blocks_.try_emplace(start);
  if (is_new) {
    auto block = std::make_unique_for_overwrite<Block>();
    if (pread(fd_, block->data(), kBlockBytes, static_cast<off_t>(start)) == kBlockBytes) {
      entry->second = std::move(block);
    }
  }
  return entry->second.get();
}

}  // namespace tracerd::inline runtimes
