#include "client/commands/sampling_options.h"

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/event_list.h"
#include "lib/spec/sample_rate.h"

namespace tracerd::inline commands {
namespace {

// Each is sampled by a source of its own.
StatusOr<std::vector<std::string>> NamedEvents(const Arguments& arguments) {
  std::vector<std::string> events;
  for (const std::string& list : arguments.All("event")) {
    ASSIGN_OR_RETURN(const std::vector<EventGroupText> groups, ParseEventList(list));
    for (const EventGroupText& group : groups) {
      if (group.events.size() > 1) {
        return Invalid("events are sampled apart, not as a group; leave out the braces");
      }
      const std::string& event = group.events.front().text;
      events.push_back(group.modifiers.empty() ? event
                                               : fmt::format("{{{}}}:{}", event, group.modifiers));
    }
  }
  return events;
}

// perf's own spelling, METHOD[,STACK_SIZE], with "dwarf" for "cfi".
Status SetUnwinding(const Arguments& arguments, v1::SamplesSpec& samples) {
  const std::string text = arguments.Text("call-graph");
  const size_t comma = text.find(',');
  const std::string method = text.substr(0, comma);
  const std::vector<std::string> methods = {"auto", "cfi", "dwarf", "fp", "none"};
  if (arguments.Has("call-graph") && std::ranges::find(methods, method) == methods.end()) {
    return Invalid("--call-graph takes auto, cfi, fp or none, not '{}'{}", Printable(method),
                   DidYouMean(method, methods));
  }
  samples.set_unwind(method == "dwarf" ? "cfi" : method);
  uint64_t stack_bytes = 0;
  if (comma != std::string::npos) {
    const StatusOr<uint64_t> size = ParseSize(text.substr(comma + 1));
    RETURN_IF_ERROR(WithContext(size.status(), "--call-graph"));
    stack_bytes = *size;
  }
  ASSIGN_OR_RETURN(stack_bytes, arguments.SizeBytes("stack-size", stack_bytes));
  samples.set_stack_bytes(stack_bytes);
  return OkStatus();
}

}  // namespace

std::vector<Option> SamplingOptions() {
  return {
      {"event", 'e', "EVENT,...", "sample on this (default: cycles, or cpu-clock without a PMU)"},
      {"freq", 'F', "HZ", "samples per second, or max"},
      {"count", 'c', "PERIOD", "events per sample"},
      {"off-cpu", 0, "", "sample where threads block, weighted by the time blocked"},
      {"wall", 0, "", "sample running and waiting together, each weighted by its time"},
      {"call-graph", 0, "METHOD", "how to unwind: auto (default), cfi, fp or none"},
      {"stack", 'g', "", "take stacks, which is the default"},
      {"stack-size", 0, "SIZE", "how much user stack to copy for each sample"},
      {"no-inline", 0, "", "leave out inlined functions and source lines"},
      {"native", 0, "", "keep the C frames by which Python, Java or Node run their functions"},
  };
}

StatusOr<SampleRate> ReadSampleRate(const Arguments& arguments) {
  if (arguments.Has("freq") && arguments.Has("count")) {
    return Invalid("-F sets a frequency and -c a period: give only one of them");
  }
  if (arguments.Text("freq") == "max") return SampleRate{.frequency = kHighestFrequency};
  SampleRate rate;
  ASSIGN_OR_RETURN(rate.frequency, arguments.Number("freq", 0, kHighestFrequency));
  ASSIGN_OR_RETURN(rate.period, arguments.Number("count", 0, INT64_MAX));
  if (arguments.Has("freq") && rate.frequency == 0) return Invalid("-F must be at least 1");
  if (arguments.Has("count") && rate.period == 0) return Invalid("-c must be at least 1");
  return rate;
}

Status AddSampleSources(const Arguments& arguments, v1::SessionSpec& spec) {
  v1::SamplesSpec samples;
  ASSIGN_OR_RETURN(const SampleRate rate, ReadSampleRate(arguments));
  samples.set_frequency(rate.frequency);
  samples.set_period(rate.period);
  RETURN_IF_ERROR(SetUnwinding(arguments, samples));
  samples.set_no_inline(arguments.Has("no-inline"));
  samples.set_native(arguments.Has("native"));
  samples.set_off_cpu(arguments.Has("off-cpu"));
  samples.set_wall(arguments.Has("wall"));

  ASSIGN_OR_RETURN(const std::vector<std::string> events, NamedEvents(arguments));
  if (events.empty()) *spec.add_sources()->mutable_samples() = samples;
  if (samples.off_cpu() && !events.empty()) {
    return Invalid("--off-cpu samples context switches, and so takes no -e");
  }
  for (const std::string& event : events) {
    samples.set_event(Printable(event));
    *spec.add_sources()->mutable_samples() = samples;
  }
  return OkStatus();
}

}  // namespace tracerd::inline commands
