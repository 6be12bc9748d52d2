// The ftrace options that a session accepts. Most change only the client's text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline spec {

struct TraceOptions {
  // How the client prints.
  bool context_info = true;
  bool irq_info = true;
  bool record_tgid = false;
  bool sym_offset = false;
  bool sym_addr = false;
  bool print_parent = true;
  bool funcgraph_abstime = false;
  bool funcgraph_cpu = true;
  bool funcgraph_duration = true;
  bool funcgraph_overhead = true;
  bool funcgraph_proc = true;
  bool funcgraph_tail = false;

  // What the daemon records.
  bool event_fork = true;
  bool function_fork = true;
  bool funcgraph_irqs = true;
  bool sleep_time = true;
  bool stacktrace = false;
  bool userstacktrace = false;

  // Applies "NAME" or "noNAME". Any other is refused by name.
  Status Set(std::string_view option);
};

struct TraceOption {
  std::string_view name;
  bool TraceOptions::* member;
  std::string_view description;
};

std::span<const TraceOption> AllTraceOptions();

// The defaults, changed by each of `names` in turn.
template <typename Strings>
StatusOr<TraceOptions> ParseTraceOptions(const Strings& names) {
  TraceOptions options;
  for (const auto& name : names) RETURN_IF_ERROR(options.Set(name));
  return options;
}

}  // namespace tracerd::inline spec
