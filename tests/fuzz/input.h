// Making seeds, and taking inputs apart.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fd.h"

namespace tracerd::fuzz {

template <typename Value>
std::string BytesOf(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

template <typename Integer>
std::string Packed(std::initializer_list<Integer> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(Integer)};
}

// The whole words of `bytes`, aligned.
std::vector<uint64_t> WordsOf(std::string_view bytes);

// An input of several parts. A mark divides them, since a length would not survive an insertion.
class Parts {
 public:
  static std::string Join(const std::vector<std::string>& parts);

  explicit Parts(std::string_view input);

  size_t size() const { return parts_.size(); }
  // Empty past the last.
  std::string_view operator[](size_t index) const;

 private:
  // Each in an allocation of exactly its size, so that ASan sees a read past its end.
  std::vector<std::vector<char>> parts_;
};

// For code that takes a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = "");

  int fd() const { return fd_.get(); }
  std::string path() const;
  std::string Contents() const;

 private:
  Fd fd_;
};

// The files in tests/data/ftrace whose names end so, from every kernel.
std::vector<std::string> CapturedFiles(std::string_view name_end);

}  // namespace tracerd::fuzz
