#include "lib/base/output.h"

#include <unistd.h>

#include "lib/base/fd.h"

namespace tracerd::inline base {
namespace {

// The capacity of a pipe, so a write seldom has to wait for the reader.
constexpr size_t kBufferBytes = size_t{64} << 10;

}  // namespace

Output::Output(int fd, std::string name)
    : fd_(fd), is_terminal_(isatty(fd) == 1), name_(std::move(name)) {}

void Output::MakeRoom(size_t size) {
  Flush().IgnoreError();
  if (buffer_.size() - used_ < size) {
    buffer_.resize(std::max({used_ + size, 2 * used_, fd_ < 0 ? size_t{256} : kBufferBytes}));
  }
}

void Output::PrintFormatted(fmt::string_view format, fmt::format_args args) {
  fmt::memory_buffer text;
  fmt::vformat_to(std::back_inserter(text), format, args);
  Append({text.data(), text.size()});
}

Status Output::Flush() {
  if (fd_ < 0) return OkStatus();
  if (status_.ok() && used_ > 0) status_ = WithContext(WriteAll(fd_, contents()), name_);
  used_ = 0;
  return status_;
}

}  // namespace tracerd::inline base
