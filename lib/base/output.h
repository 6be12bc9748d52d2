// A buffered destination for results. The first write error sticks, so encoders need not check.
#pragma once

#include <fmt/format.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline base {

class Output {
 public:
  // Collects everything in memory, for contents().
  Output() = default;
  // Does not own `fd`. `name` is for error messages.
  Output(int fd, std::string name);

  // Returns room for `size` bytes. Write into it, then pass the end of what was written to Commit.
  char* Reserve(size_t size) {
    if (buffer_.size() - used_ < size) [[unlikely]]
      MakeRoom(size);
    return buffer_.data() + used_;
  }
  void Commit(const char* end) { used_ = end - buffer_.data(); }

  void Append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(Reserve(bytes.size()), bytes.data(), bytes.size());
    used_ += bytes.size();
  }
  void Append(char c) {
    *Reserve(1) = c;
    ++used_;
  }
  template <typename... Args>
  void Print(fmt::format_string<Args...> format, Args&&... args) {
    PrintFormatted(format, fmt::make_format_args(args...));
  }

  Status Flush();
  bool is_terminal() const { return is_terminal_; }
  std::string_view contents() const { return {buffer_.data(), used_}; }

 private:
  void MakeRoom(size_t size);
  void PrintFormatted(fmt::string_view format, fmt::format_args args);

  int fd_ = -1;
  bool is_terminal_ = false;
  std::string name_;
  std::vector<char> buffer_;
  size_t used_ = 0;
  Status status_;
};

}  // namespace tracerd::inline base
