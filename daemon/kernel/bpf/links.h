// Holds programs on their tracepoints.
#pragma once

#include <vector>

#include "lib/base/fd.h"

namespace tracerd::inline bpf {

// The last to come is the first to go. In any other order the kernel waits for a grace period, and
// meanwhile holds the lock that every other session needs to start.
class Links {
 public:
  Links() = default;
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links() { Clear(); }

  bool empty() const { return links_.empty(); }
  // If `link` is an error, the others are closed too.
  Status Add(StatusOr<Fd> link) {
    if (!link.ok()) {
      Clear();
      return link.status();
    }
    links_.push_back(*std::move(link));
    return OkStatus();
  }
  void Clear() {
    while (!links_.empty()) links_.pop_back();
  }

 private:
  std::vector<Fd> links_;
};

}  // namespace tracerd::inline bpf
