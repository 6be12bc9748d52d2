// The events that a spec selects, checked against the caller's scope, with their probes defined.
#pragma once

#include <string>
#include <vector>

#include "daemon/kernel/events/event_decoder.h"
#include "daemon/kernel/tracefs/probe_definition.h"
#include "daemon/source/source.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline kernel_events {

struct SelectedEvent {
  // As rows and messages give it.
  std::string name;
  Tracepoint tracepoint;
  EventFormat format;
  // Empty if all its records are wanted.
  std::string filter;
  // The event came from a glob, so the session goes on if the kernel will not enable it.
  bool optional = false;
  // For a probe in user code: the number that SelectUserProbe gave it. Such an event has no
  // tracepoint, and the kernel never applies its filter.
  std::optional<size_t> user_event;
  // SyscallEvents serves it, so its tracepoint is not enabled.
  bool by_bpf = false;
};

// The note for a loss of events that the daemon would have filtered.
inline constexpr std::string_view kLossBeforeFilterCode = "loss_before_filter";
inline constexpr std::string_view kLossBeforeFilterText =
    "the count of lost events includes those that the filter would have left out";

// Destroy it after the instance or the perf events that use its probes.
struct EventSelection {
  // Each event once, with the filters of all its selectors joined by ||.
  std::vector<SelectedEvent> events;
  std::vector<Allowance> allowances;
  std::vector<ProbeDefinition> probes;

  // Reports the hits that kprobes missed, at the end.
  void ReportMissedHits(BatchBuilder& builder, v1::Totals& totals) const;
};

using SelectUserProbe = std::function<StatusOr<std::vector<SelectedEvent>>(const ProbeName&)>;

// Whether it selects a uprobe, a uretprobe or a USDT probe.
bool SelectsUserProbes(const v1::EventsSpec& spec);

// Puts a note in the grant for whatever matched and is left out. `select_user_probe` is needed only
// if the spec selects such probes.
StatusOr<EventSelection> SelectEvents(const SourceContext& context,
                                      SelectUserProbe select_user_probe = nullptr);

// The decoder options that the caller's scope permits.
DecoderOptions DecoderOptionsFor(const Caller& caller, bool stack, bool user_stack);

// Adds the note "<what>: A, B, C, and 7 more", unless `items` is empty.
void NoteSome(v1::Grant& grant, std::string_view code, std::string_view what,
              const std::vector<std::string>& items);

}  // namespace tracerd::inline kernel_events
