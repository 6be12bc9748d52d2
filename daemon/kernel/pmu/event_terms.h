// The parts of an event spec that give a config bit by bit: a PMU's terms, and a breakpoint.
// Errors give a position in `list`, the text that they were parsed from.
#pragma once

#include "daemon/kernel/pmu/event_spec.h"
#include "daemon/kernel/pmu/pmu.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline pmu {

// Adds the encoding of "PMU/TERMS/" to `event`. A term may name one of the PMU's events, a generic
// event, or a raw code. With `shares_cpus` the PMU is one of a hybrid CPU's.
Status EncodeTerms(std::string_view list, const Pmu& pmu, bool shares_cpus,
                   const std::vector<EventTerm>& terms, PerfEvent& event);

// Takes out the terms that mean the same for every event, such as name=, and applies them.
Status TakeCommonTerms(std::string_view list, std::vector<EventTerm>& terms, PerfEvent& event);

// The code in "r1a8" or "r0x1a8".
std::optional<uint64_t> ParseRawCode(std::string_view name);

// "mem:ADDRESS[/LENGTH][:rwx]".
StatusOr<perf_event_attr> EncodeBreakpoint(std::string_view list, const EventText& text);

}  // namespace tracerd::inline pmu
