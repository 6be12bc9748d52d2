// The events that the kernel defines for every CPU, under perf's names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline perf_records {

struct GenericEvent {
  std::string name;
  uint32_t type = 0;
  uint64_t config = 0;
  std::string description;
  std::string alias;
};

// Hardware, software and cache events, each under its usual name.
const std::vector<GenericEvent>& GenericEvents();

// Finds an event by name, alias, or any of perf's spellings of a cache event. Null if there is
// none.
const GenericEvent* FindGenericEvent(std::string_view name);

// The sysfs name of the Arm PMU event behind a generic event; empty if there is none. Needed since
// Linux 6.1 cannot be told which of several Arm PMUs a generic event is for, and answers ENOENT.
std::string ArmEventName(const GenericEvent& event);

}  // namespace tracerd::inline perf_records
