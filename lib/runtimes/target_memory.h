// Reads a traced process's memory. What it holds is hostile input, and changes while it is read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace tracerd::inline runtimes {

class TargetMemory {
 public:
  virtual ~TargetMemory() = default;

  // False unless every byte could be read.
  virtual bool Read(uint64_t address, std::span<char> bytes) = 0;

  template <typename Value>
  std::optional<Value> Load(uint64_t address) {
    Value value{};
    if (!Read(address, {reinterpret_cast<char*>(&value), sizeof value})) return std::nullopt;
    return value;
  }
  std::optional<uint64_t> Word(uint64_t address) { return Load<uint64_t>(address); }
  // Nothing if `size`, which usually comes from the target too, is over `max_size`.
  std::optional<std::string> Bytes(uint64_t address, uint64_t size, uint64_t max_size);
};

// Reads /proc/PID/mem for one request of the daemon. It keeps the blocks that it has read, since a
// system call for each field would cost more than all the decoding.
class ProcessMemory final : public TargetMemory {
 public:
  // `fd` must stay open.
  explicit ProcessMemory(int fd) : fd_(fd) {}

  bool Read(uint64_t address, std::span<char> bytes) override;

 private:
  static constexpr size_t kBlockBytes = 1024;
  using Block = std::array<char, kBlockBytes>;

  // Null if it cannot be read.
  const Block* BlockAt(uint64_t start);

  int fd_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Block>> blocks_;
};

}  // namespace tracerd::inline runtimes
