// tracerctl latency and tracerctl calls.
#include <algorithm>

#include "client/cli/terminal.h"
#include "client/commands/archive.h"
#include "client/commands/measure.h"
#include "client/commands/probe_options.h"
#include "client/commands/sampling_options.h"
#include "client/reports/latency/latency_writers.h"
#include "client/reports/task_split.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline commands {
namespace {

// A source is for one kind or the other.
struct Functions {
  std::vector<std::string> kernel;
  std::vector<std::string> user;
};

StatusOr<Functions> ReadFunctions(const Arguments& arguments) {
  if (arguments.operands.empty()) {
    return Invalid("name a function: FUNC or FUNC@MODULE in the kernel, or PATH:FUNC in a program");
  }
  Functions functions;
  for (const std::string& operand : arguments.operands) {
    ASSIGN_OR_RETURN(const FunctionName name, ParseFunctionName(operand));
    (name.is_user() ? functions.user : functions.kernel).push_back(operand);
  }
  return functions;
}

// The key of --by that is the daemon's to honour, or "".
StatusOr<std::string> ReadGrouping(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Grouping by, Grouping::Parse(arguments, WithTaskKeys(LatencyGroupingKeys())));
  if (std::erase(by.keys, "thread") != 0)
    return Invalid("latencies cannot be kept apart by thread; try process or comm");
  std::erase(by.keys, kByHost);
  for (const std::string& key : TaskKeys()) std::erase(by.keys, key);
  if (by.keys.size() > 1) return Invalid("--by takes only one of comm, pid and caller");
  return by.keys.empty() ? "" : by.keys.front();
}

StatusOr<v1::LatencySpec> ReadLatencyOptions(const Arguments& arguments) {
  v1::LatencySpec spec;
  ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs("interval", 0, kMillisecond));
  ASSIGN_OR_RETURN(const uint64_t slower_than_ns, arguments.DurationNs("slower-than"));
  ASSIGN_OR_RETURN(*spec.mutable_by(), ReadGrouping(arguments));
  spec.set_interval_ns(interval_ns);
  spec.set_slower_than_ns(slower_than_ns);
  spec.set_stack(arguments.Has("stack"));
  spec.set_each(arguments.Has("each") || arguments.Has("slower-than") || spec.stack() ||
                arguments.Text("view") == "each");
  const std::vector<std::string> filters = arguments.All("filter");
  spec.set_filter(filters.size() > 1 ? fmt::format("({})", fmt::join(filters, ") && ("))
                                     : arguments.Text("filter"));
  return spec;
}

StatusOr<int> RunEventPair(const Arguments& arguments) {
  if (arguments.Text("from").empty() || arguments.Text("to").empty()) {
    return Invalid("a pair of events needs both --from EVENT and --to EVENT");
  }
  if (!arguments.operands.empty()) return Invalid("give either functions, or --from and --to");
  for (const char* option : {"stack", "filter", "method", "uretprobe", "max-overhead"}) {
    if (arguments.Has(option)) return Invalid("--{} is for functions, and not for --from", option);
  }
  Measurement measurement;
  v1::LatencySpec& spec = *measurement.spec.add_sources()->mutable_latency();
  ASSIGN_OR_RETURN(spec, ReadLatencyOptions(arguments));
  spec.set_from(arguments.Text("from"));
  spec.set_to(arguments.Text("to"));
  for (const std::string& key : arguments.List("key")) spec.add_key(key);
  if (arguments.Has("key") && spec.key().empty()) return Invalid("--key needs a field");
  return Measure(arguments, std::move(measurement));
}

StatusOr<int> RunLatency(const Arguments& arguments) {
  if (arguments.Has("from") || arguments.Has("to") || arguments.Has("key")) {
    return RunEventPair(arguments);
  }
  ASSIGN_OR_RETURN(const Functions functions, ReadFunctions(arguments));
  ASSIGN_OR_RETURN(const v1::LatencySpec common, ReadLatencyOptions(arguments));
  ASSIGN_OR_RETURN(const std::string method,
                   arguments.Choice("method", {"auto", "fentry", "kprobe", "tracefs"}));
  if (functions.kernel.empty() && !method.empty() && method != "auto") {
    return Invalid("--method is for kernel functions");
  }
  if (functions.user.empty() && arguments.Has("uretprobe")) {
    return Invalid("--uretprobe is for user functions, named PATH:FUNC");
  }

  Measurement measurement;
  RETURN_IF_ERROR(ApplyMaxOverhead(arguments, measurement.spec));
  const auto add_source = [&](const std::vector<std::string>& names) -> v1::LatencySpec& {
    v1::LatencySpec& spec = *measurement.spec.add_sources()->mutable_latency() = common;
    spec.mutable_functions()->Assign(names.begin(), names.end());
    return spec;
  };
  if (!functions.kernel.empty()) add_source(functions.kernel).set_method(method);
  if (!functions.user.empty()) add_source(functions.user).set_uretprobe(arguments.Has("uretprobe"));
  return Measure(arguments, std::move(measurement));
}

// `calls` takes the keys of `latency`, so that one command line serves both.
Arguments WithoutLatencyGrouping(const Arguments& given) {
  Arguments arguments = given;
  std::erase_if(arguments.options, [](const auto& option) { return option.name == "by"; });
  for (const std::string& key : given.List("by")) {
    if (key == kByHost || (key != "thread" && std::ranges::count(TaskKeys(), key) != 0)) {
      arguments.options.push_back({"by", key});
    } else {
      PrintNote(
          fmt::format("--by {} is ignored: counts cannot be kept apart by it", Printable(key)));
    }
  }
  return arguments;
}

StatusOr<int> RunCalls(const Arguments& given) {
  const Arguments arguments = WithoutLatencyGrouping(given);
  ASSIGN_OR_RETURN(const Functions functions, ReadFunctions(arguments));
  ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs("interval", 0, kMillisecond));
  Measurement measurement;
  RETURN_IF_ERROR(ApplyMaxOverhead(arguments, measurement.spec));
  for (const std::vector<std::string>* names : {&functions.kernel, &functions.user}) {
    if (names->empty()) continue;
    v1::CallsSpec& spec = *measurement.spec.add_sources()->mutable_calls();
    spec.mutable_functions()->Assign(names->begin(), names->end());
    spec.set_interval_ns(interval_ns);
  }
  if (arguments.Has("profile")) {
    RETURN_IF_ERROR(AddSampleSources(arguments, measurement.spec));
  } else {
    for (const Option& option : SamplingOptions()) {
      if (arguments.Has(option.name)) return Invalid("--{} needs --profile", option.name);
    }
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Archiver> archiver, MakeArchiver(arguments));
  measurement.archiver = archiver.get();
  return Measure(arguments, std::move(measurement));
}

Option IntervalOption() {
  return {"interval", 'I', "TIME", "report at this interval; a bare number is milliseconds"};
}

std::vector<Option> LatencyOptions() {
  return JoinOptions(
      {{IntervalOption(),
        {"from", 0, "EVENT", "in place of functions, time from this tracepoint"},
        {"to", 0, "EVENT", "to this one"},
        {"key", 0, "FIELD,...", "what pairs the two (default tid); A=B where their names differ"},
        {"each", 0, "", "also list each call, with its duration, caller and return value"},
        {"slower-than", 0, "TIME", "keep only calls that take this long, and list them"},
        {"stack", 0, "", "list each call with its stack"},
        {"filter", 0, "EXPR", "keep calls whose integer arguments pass, such as 'arg3 > 4096'"},
        {"method", 0, "NAME", "for kernel functions: auto, fentry, kprobe or tracefs"},
        {"uretprobe", 0, "", "a cheaper probe, which aborts a C++ program that throws through it"},
        MaxOverheadOption()},
       MeasureOptions({v1::SourceSpec::kLatency})});
}

std::vector<Option> CallsOptions() {
  return JoinOptions({{IntervalOption(),
                       ArchiveOption(),
                       MaxOverheadOption(),
                       {"profile", 0, "", "also take samples, for time per call as in gprof"}},
                      SamplingOptions(),
                      MeasureOptions({v1::SourceSpec::kCalls, v1::SourceSpec::kSamples})});
}

const Registered<Verb> kLatency({.name = "latency",
                                 .summary = "time the calls of functions, or pairs of events",
                                 .operands = "FUNC...",
                                 .takes_command = true,
                                 .options = LatencyOptions,
                                 .run = RunLatency,
                                 .question = Question::kWhereIsTheTime});

const Registered<Verb> kCalls({.name = "calls",
                               .summary = "count calls, for each function and each caller",
                               .operands = "PATTERN...",
                               .takes_command = true,
                               .options = CallsOptions,
                               .run = RunCalls});

}  // namespace
}  // namespace tracerd::inline commands
