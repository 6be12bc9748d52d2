// The names that a CPU's manual gives its events, through libpfm4, which starts on first use.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline pmu {

// Not a perf_event_attr, since libpfm4's header declares one of its own.
struct ModelEncoding {
  uint32_t type = 0;
  std::array<uint64_t, 3> configs{};
  bool exclude_user = false;
  bool exclude_kernel = false;
};

// Encodes a name such as "INST_RETIRED.ANY_P" or "skl::UOPS_ISSUED:ANY:c=1". Returns NotFound if
// this CPU has no such event, and Invalid if the part after the event's name is wrong.
StatusOr<ModelEncoding> EncodeModelEvent(const std::string& name);

struct ModelEvent {
  std::string name;
  std::string description;
};

// One for each unit mask of each event of this CPU.
std::vector<ModelEvent> ListModelEvents();

}  // namespace tracerd::inline pmu
