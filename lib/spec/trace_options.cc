#include "lib/spec/trace_options.h"

#include <vector>

#include "lib/base/text.h"

namespace tracerd::inline spec {
namespace {

constexpr TraceOption kOptions[] = {
    {"context-info", &TraceOptions::context_info, "print the task, CPU and time of each event"},
    {"event-fork", &TraceOptions::event_fork, "events follow new threads and children"},
    {"funcgraph-abstime", &TraceOptions::funcgraph_abstime, "print the time in a graph"},
    {"funcgraph-cpu", &TraceOptions::funcgraph_cpu, "print the CPU in a graph"},
    {"funcgraph-duration", &TraceOptions::funcgraph_duration, "print durations in a graph"},
    {"funcgraph-irqs", &TraceOptions::funcgraph_irqs, "a graph includes interrupt handlers"},
    {"funcgraph-overhead", &TraceOptions::funcgraph_overhead, "mark long durations in a graph"},
    {"funcgraph-proc", &TraceOptions::funcgraph_proc, "print the task in a graph"},
    {"funcgraph-tail", &TraceOptions::funcgraph_tail, "name the function at each closing brace"},
    {"function-fork", &TraceOptions::function_fork, "functions follow new threads and children"},
    {"irq-info", &TraceOptions::irq_info, "print the flags column"},
    {"print-parent", &TraceOptions::print_parent, "print the caller of each function"},
    {"record-tgid", &TraceOptions::record_tgid, "print the process id beside the thread id"},
    {"sleep-time", &TraceOptions::sleep_time, "durations in a graph include time off the CPU"},
    {"stacktrace", &TraceOptions::stacktrace, "record the kernel stack of each event"},
    {"sym-addr", &TraceOptions::sym_addr, "print the address after a function's name"},
    {"sym-offset", &TraceOptions::sym_offset, "print the offset and size after a function's name"},
    {"userstacktrace", &TraceOptions::userstacktrace, "record the user stack of each event"},
};

}  // namespace

std::span<const TraceOption> AllTraceOptions() { return kOptions; }

Status TraceOptions::Set(std::string_view option) {
  const bool on = !option.starts_with("no");
  std::vector<std::string> known;
  for (const TraceOption& entry : kOptions) {
    if (entry.name == option.substr(on ? 0 : 2)) {
      this->*entry.member = on;
      return OkStatus();
    }
    known.push_back(fmt::format("{}{}", on ? "" : "no", entry.name));
  }
  return Invalid("'{}' is not an option that a session can set (see `tracerctl list options`){}",
                 Printable(option), DidYouMean(option, known));
}

}  // namespace tracerd::inline spec
