// The syntax of `perf stat -e`. What the names mean is up to the host that is measured.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline spec {

// "umask=0x1" or "edge", between the slashes of "cpu/.../".
struct EventTerm {
  std::string name;
  std::optional<std::string> value;
  // A byte offset in the event list, as are all positions in this file.
  size_t position = 0;
};

struct EventText {
  // The event as written, with its terms and modifiers.
  std::string text;
  size_t position = 0;
  // Such as "cycles", "sched:sched_switch", "mem:0x1000/8:w", or the "cpu" of "cpu/event=1/".
  std::string name;
  std::optional<std::vector<EventTerm>> terms;
  std::string modifiers;
};

struct EventGroupText {
  std::vector<EventText> events;
  // After the closing brace.
  std::string modifiers;
};

inline constexpr std::string_view kEventModifiers = "ukhpPGHIDe";
// The highest precise_ip, and so the most times that `p` may repeat.
inline constexpr unsigned kMaxPrecise = 3;

StatusOr<std::vector<EventGroupText>> ParseEventList(std::string_view list);

// An Invalid error: "event 'LIST', at position N: PROBLEM". N counts from 1.
Status EventSyntaxError(std::string_view list, size_t position, std::string_view problem);

// Checks the modifiers that begin at `position` in the list.
Status CheckEventModifiers(std::string_view list, size_t position, std::string_view modifiers);

// Decimal, or hexadecimal after "0x".
std::optional<uint64_t> ParseEventNumber(std::string_view text);

}  // namespace tracerd::inline spec
