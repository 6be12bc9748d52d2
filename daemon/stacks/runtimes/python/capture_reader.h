// Reads the record of bpf/capture/python.h, whose values come from the target.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "lib/runtimes/python/capture_format.h"

namespace tracerd::inline stacks::python {

class CaptureReader {
 public:
  explicit CaptureReader(std::span<const uint64_t> words) : rest_(words) {}

  // False at the end.
  bool Next() {
    constexpr size_t kEntryWords = sizeof(python_entry) / 8;
    if (rest_.size() < kEntryWords) return false;
    std::memcpy(&entry_, rest_.data(), sizeof(entry_));
    const size_t words = kEntryWords + (entry_.name_bytes + entry_.file_bytes + 7) / 8;
    if (rest_.size() < words) return false;
    names_ = reinterpret_cast<const char*>(rest_.data() + kEntryWords);
    rest_ = rest_.subspan(words);
    return true;
  }

  const python_entry& entry() const { return entry_; }
  // Empty if they are long or not ASCII, or if an earlier entry has them.
  std::string_view name() const { return {names_, entry_.name_bytes}; }
  std::string_view file() const { return {names_ + entry_.name_bytes, entry_.file_bytes}; }

 private:
  std::span<const uint64_t> rest_;
  python_entry entry_{};
  const char* names_ = nullptr;
};

}  // namespace tracerd::inline stacks::python
