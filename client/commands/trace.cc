#include "client/commands/trace.h"

#include "client/commands/measure.h"
#include "client/commands/probe_options.h"
#include "client/reports/destination.h"
#include "lib/base/text.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline commands {
namespace {

// What the scheduling view and Perfetto's CPU tracks are made from.
constexpr std::string_view kSchedulingEvents[] = {"sched:sched_switch", "sched:sched_waking",
                                                  "sched:sched_wakeup_new",
                                                  "sched:sched_process_fork"};

std::vector<Option> TraceOptions() {
  return JoinOptions(
      {{
           {"event", 'e', "EVENT,...",
            "SUBSYSTEM:EVENT with globs, or a probe such as kprobe:FUNC"},
           {"filter", 0, "EXPR", "keep only matching events of the -e before it; kernel syntax"},
           {"stack", 0, "", "add each event's kernel stack"},
           {"user-stack", 0, "", "add each event's user stack"},
           {"function", 0, "FUNC,...", "trace each call of these kernel functions"},
           {"graph", 0, "FUNC,...", "trace the calls nested in these, with durations"},
           {"notrace", 0, "FUNC,...", "leave these out of --function or --graph"},
           {"depth", 0, "N", "follow --graph only this many calls deep"},
           {"slower-than", 0, "TIME", "show only the calls of --graph that took this long"},
           {"boot", 0, "", "print what the kernel command line captured, and end"},
           MaxOverheadOption(),
       },
       MeasureOptions({v1::SourceSpec::kEvents, v1::SourceSpec::kFunctions})});
}

// One invalid proto3 string would make the whole request unreadable.
bool IsUtf8(std::string_view text) {
  while (const size_t length = text.empty() ? 0 : Utf8Length(text)) text.remove_prefix(length);
  return text.empty();
}

Status AddSelectors(const Arguments& arguments, v1::EventsSpec& events) {
  int first_of_last_list = 0;
  for (const auto& [option, value] : arguments.options) {
    if (option == "event") {
      if (Trim(value).empty()) return Invalid("-e is empty; give an event such as sched:*");
      if (!IsUtf8(value)) return Invalid("-e '{}' is not valid UTF-8", Printable(value));
      first_of_last_list = events.select_size();
      for (const std::string& name : SplitEventList(value)) {
        if (name.empty()) return Invalid("-e '{}' has an empty event name", Printable(value));
        events.add_select()->set_name(name);
      }
    } else if (option == "filter") {
      if (events.select().empty()) {
        return Invalid("--filter applies to the -e before it, and there is none; put -e first");
      }
      if (Trim(value).empty()) return Invalid("--filter is empty; give a test such as 'fd == 3'");
      if (!IsUtf8(value)) return Invalid("--filter '{}' is not valid UTF-8", Printable(value));
      for (int i = first_of_last_list; i < events.select_size(); ++i) {
        std::string& filter = *events.mutable_select(i)->mutable_filter();
        filter = filter.empty() ? value : fmt::format("({}) && ({})", filter, value);
      }
    }
  }
  return OkStatus();
}

bool Selects(const v1::EventSelector& given, std::string_view scheduling_event) {
  return given.name() == "sched" || GlobMatches(given.name(), scheduling_event) ||
         GlobMatches(given.name(), scheduling_event.substr(scheduling_event.find(':') + 1));
}

void AddSchedulingEvents(v1::EventsSpec& events) {
  for (const std::string_view name : kSchedulingEvents) {
    const bool selected = std::ranges::any_of(
        events.select(), [&](const v1::EventSelector& given) { return Selects(given, name); });
    if (!selected) events.add_select()->set_name(std::string(name));
  }
}

// The daemon reads probes in user code through perf events, which do not see a switch to the target
// or its wake-up. So beside the scheduler's events they get a source of their own.
void AddEventSources(v1::EventsSpec events, v1::SessionSpec& spec) {
  v1::EventsSpec in_kernel = events, in_user_code = events;
  in_kernel.clear_select();
  in_user_code.clear_select();
  bool has_scheduling = false;
  for (const v1::EventSelector& selector : events.select()) {
    const StatusOr<ProbeName> probe = ParseProbeName(selector.name());
    *(probe.ok() && !probe->is_kernel() ? in_user_code : in_kernel).add_select() = selector;
    has_scheduling |=
        Selects(selector, kSchedulingEvents[0]) || Selects(selector, kSchedulingEvents[1]);
  }
  if (!has_scheduling || in_user_code.select().empty()) {
    *spec.add_sources()->mutable_events() = std::move(events);
    return;
  }
  *spec.add_sources()->mutable_events() = std::move(in_kernel);
  *spec.add_sources()->mutable_events() = std::move(in_user_code);
}

Status AddList(const Arguments& arguments, std::string_view option,
               google::protobuf::RepeatedPtrField<std::string>* list) {
  for (std::string& value : arguments.List(option)) {
    if (!IsUtf8(value)) return Invalid("--{} '{}' is not valid UTF-8", option, Printable(value));
    list->Add(std::move(value));
  }
  return OkStatus();
}

Status FillFunctions(const Arguments& arguments, v1::FunctionsSpec& functions) {
  functions.set_graph(arguments.Has("graph"));
  const std::string_view option = functions.graph() ? "graph" : "function";
  RETURN_IF_ERROR(AddList(arguments, option, functions.mutable_functions()));
  if (functions.functions().empty()) return Invalid("--{} needs a function's name", option);
  RETURN_IF_ERROR(AddList(arguments, "notrace", functions.mutable_notrace()));
  ASSIGN_OR_RETURN(const uint64_t depth, arguments.Number("depth", 0, INT32_MAX));
  functions.set_depth(depth);
  ASSIGN_OR_RETURN(const uint64_t slower_than_ns, arguments.DurationNs("slower-than"));
  functions.set_slower_than_ns(slower_than_ns);
  functions.set_stack(arguments.Has("stack") && !functions.graph());
  return AddList(arguments, "option", functions.mutable_options());
}

Status CheckCombination(const Arguments& arguments) {
  const bool graph = arguments.Has("graph");
  if (graph && arguments.Has("function")) {
    return Invalid("--function and --graph are different tracers; give one of them");
  }
  if (arguments.Has("notrace") && !graph && !arguments.Has("function")) {
    return Invalid("--notrace needs --function or --graph");
  }
  for (const std::string_view option : {"depth", "slower-than"}) {
    if (arguments.Has(option) && !graph) return Invalid("--{} needs --graph", option);
  }
  if (arguments.Has("stack") && graph && !arguments.Has("event")) {
    return Invalid("--stack applies to -e and --function; --graph shows the nesting already");
  }
  if (arguments.Has("user-stack") && !arguments.Has("event")) {
    return Invalid("--user-stack applies to the events of -e, and there are none");
  }
  if (arguments.Has("boot") && (graph || arguments.Has("function") || !arguments.command.empty())) {
    return Invalid("--boot reads what is recorded already: it takes no tracer and no COMMAND");
  }
  return OkStatus();
}

StatusOr<int> RunTrace(const Arguments& arguments) {
  ASSIGN_OR_RETURN(v1::SessionSpec spec, TraceSpec(arguments));
  return Measure(arguments, {.spec = std::move(spec), .needs_target = !arguments.Has("boot")});
}

const Registered<Verb> kTrace({
    .name = "trace",
    .summary = "stream events, probes and kernel function calls",
    .takes_command = true,
    .options = TraceOptions,
    .run = RunTrace,
});

}  // namespace

StatusOr<v1::SessionSpec> TraceSpec(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckCombination(arguments));
  const bool traces_functions = arguments.Has("function") || arguments.Has("graph");

  v1::EventsSpec events;
  RETURN_IF_ERROR(AddSelectors(arguments, events));
  events.set_boot(arguments.Has("boot"));
  const bool names_nothing = events.select().empty() && !traces_functions;
  if (!events.boot() && (arguments.Text("view") == "sched" ||
                         (names_nothing && WritesFormat(arguments, Format::kPerfetto)))) {
    AddSchedulingEvents(events);
  }
  events.set_stack(arguments.Has("stack"));
  events.set_user_stack(arguments.Has("user-stack"));
  RETURN_IF_ERROR(AddList(arguments, "option", events.mutable_options()));

  v1::SessionSpec spec;
  RETURN_IF_ERROR(ApplyMaxOverhead(arguments, spec));
  if (events.boot() || !events.select().empty()) {
    AddEventSources(std::move(events), spec);
  }
  if (traces_functions) {
    RETURN_IF_ERROR(FillFunctions(arguments, *spec.add_sources()->mutable_functions()));
  }
  if (spec.sources().empty()) {
    return Invalid(
        "nothing to trace: give -e EVENT, --function FUNC or --graph FUNC; `tracerctl list events` "
        "names the events");
  }
  return spec;
}

}  // namespace tracerd::inline commands
