// The strings, frames and stacks of one segment, left as they are stored. They are most of a file,
// and making protobuf objects of them would take most of a query's time.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline history {

class StoredCode {
 public:
  // Takes them out of a serialised StreamMessage that holds a batch. Returns the rest of it, which
  // is valid until the next call.
  std::string_view Extract(std::string_view message);

  // An id is a position, counted from 1.
  const std::vector<std::string_view>& strings() const { return strings_; }
  const std::vector<std::string_view>& frames() const { return frames_; }
  const std::vector<std::string_view>& stacks() const { return stacks_; }

 private:
  // Returns the other definitions.
  std::string Keep(std::string_view definitions);

  std::deque<std::string> kept_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> frames_;
  std::vector<std::string_view> stacks_;
  std::string rest_;
};

}  // namespace tracerd::inline history
