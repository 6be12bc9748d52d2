// Reads the counters that jstat shows, to learn when HotSpot may have freed methods or code.
#pragma once

#include <array>

#include "lib/runtimes/jvm/layout.h"
#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline runtimes::jvm {

class FreeCounters {
 public:
  FreeCounts Read(TargetMemory& memory, const Layout& layout);

 private:
  void Find(TargetMemory& memory, const Layout& layout, uint64_t header);

  // The VM adds counters as it starts.
  uint32_t searched_count_ = 0;
  // Of each counter that is wanted; 0 if it is missing.
  std::array<uint64_t, 6> addresses_{};
};

}  // namespace tracerd::inline runtimes::jvm
