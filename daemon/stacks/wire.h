// The encoding of requests to the helper and of its replies. Both ends are one build on one host.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline stacks {

class WireWriter {
 public:
  WireWriter& Number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  WireWriter& Signed(int64_t value) {
    return Number(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63));
  }
  WireWriter& Text(std::string_view text) {
    Number(text.size());
    bytes_.append(text);
    return *this;
  }
  // Empties the message, and keeps its buffer for reuse.
  WireWriter& Clear() {
    bytes_.clear();
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Safe on any bytes. After a failure every read gives 0 or "", so check once, with Finish.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  // A value above `most` is a failure.
  uint64_t Number(uint64_t most = UINT64_MAX) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value <= most ? value : Fail();
    }
    return Fail();
  }
  int64_t Signed() {
    const uint64_t value = Number();
    return static_cast<int64_t>(value >> 1 ^ (0 - (value & 1)));
  }
  // The length of a list whose items take at least a byte each.
  size_t Count(uint64_t most = UINT64_MAX) {
    const uint64_t count = Number(most);
    return count <= rest_.size() ? count : Fail();
  }
  std::string_view Text(uint64_t longest = UINT64_MAX) {
    const size_t size = Count(longest);
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return text;
  }

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }
  // OK if every read succeeded and nothing is left.
  Status Finish() const {
    return ok_ && rest_.empty() ? OkStatus()
                                : Corrupt("a message to or from the symbol helper is malformed");
  }

 private:
  uint64_t Fail() {
    ok_ = false;
    rest_ = {};
    return 0;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace tracerd::inline stacks
