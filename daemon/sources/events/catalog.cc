// What tracing adds to `list` and `describe`.
#include "daemon/source/catalog.h"

#include "daemon/kernel/events/event_decoder.h"
#include "daemon/kernel/probes/kprobe_plan.h"
#include "daemon/kernel/tracefs/function_filters.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/policy/permissions.h"
#include "daemon/sources/events/user_events.h"
#include "lib/spec/trace_options.h"

namespace tracerd::sources::events {
namespace {

using Items = std::vector<v1::ListItem>;

// Well under gRPC's limit on a message.
constexpr size_t kMaxDescriptionBytes = 3 << 20;
// Each must be defined to be described, which is slow and is under no quota.
constexpr size_t kMaxDescribedSites = 16;

StatusOr<Items> ListEvents(const Caller& caller, const std::string& /*pattern*/) {
  ASSIGN_OR_RETURN(const std::vector<Tracepoint> all, AllTracepoints());
  Items items;
  for (const Tracepoint& tracepoint : all) {
    if (PermissionsOf(caller).trace_kernel || tracepoint.is_syscall()) {
      items.push_back(MakeListItem(tracepoint.name(), "tracepoint"));
    }
  }
  return items;
}

StatusOr<Items> ListOptions(const Caller& /*caller*/, const std::string& /*pattern*/) {
  Items items;
  for (const TraceOption& option : AllTraceOptions()) {
    items.push_back(MakeListItem(option.name, TraceOptions().*option.member ? "on" : "off",
                                 option.description));
  }
  return items;
}

// Each function as PATH:FUNC, and with `as_probes` as a uprobe, followed by the USDT probes.
StatusOr<Items> ListUserCode(const Caller& caller, const std::string& path, bool as_probes) {
  Symbolizer symbolizer(caller);
  ASSIGN_OR_RETURN(const UserBinary binary, UserBinary::Open(symbolizer, caller, caller.pid, path));
  ASSIGN_OR_RETURN(const FunctionMatches matches, binary.FindFunctions("*"));
  Items items;
  for (const FunctionInfo& function : matches.functions) {
    items.push_back(
        MakeListItem(fmt::format("{}{}:{}", as_probes ? "uprobe:" : "", path, function.name),
                     as_probes ? "uprobe" : "user"));
  }
  if (!as_probes) return items;
  ASSIGN_OR_RETURN(const std::vector<UsdtProbe> notes, binary.UsdtProbes());
  absl::flat_hash_set<std::string> seen;
  for (const UsdtProbe& note : notes) {
    const std::string name = fmt::format("usdt:{}:{}:{}", path, note.provider, note.name);
    if (seen.insert(name).second) items.push_back(MakeListItem(name, "usdt", note.arguments));
  }
  return items;
}

// The PATH of a pattern "PATH:..." or "some/PATH"; empty if it is about the kernel.
std::string PathIn(std::string_view pattern) {
  if (pattern.find_first_of(":/") == std::string_view::npos) return "";
  return std::string(pattern.substr(0, pattern.find(':')));
}

StatusOr<Items> ListKernelFunctions(const Caller& caller, std::string_view prefix,
                                    std::string_view kind) {
  RETURN_IF_ERROR(RequirePermission(caller, &Permissions::trace_kernel,
                                    "a list of kernel functions (for a program's, give its path)"));
  StatusOr<std::vector<FunctionName>> functions = TraceableFunctions();
  if (!functions.ok()) {
    return Unsupported(
        "this kernel does not list its traceable functions ({}); for a program's, "
        "give its path",
        MessageOf(functions.status()));
  }
  Items items;
  for (const FunctionName& name : *functions) {
    items.push_back(MakeListItem(std::string(prefix) + name.ToString(), kind));
  }
  return items;
}

StatusOr<Items> ListFunctions(const Caller& caller, const std::string& pattern) {
  const std::string path = PathIn(pattern);
  return path.empty() ? ListKernelFunctions(caller, "", "kernel")
                      : ListUserCode(caller, path, false);
}

StatusOr<Items> ListProbes(const Caller& caller, const std::string& pattern) {
  const bool has_kind = IsProbeName(pattern);
  const std::string_view kind =
      std::string_view(pattern).substr(0, has_kind ? pattern.find(':') : 0);
  const std::string rest = pattern.substr(has_kind ? kind.size() + 1 : 0);
  const std::string path = kind.starts_with('u') ? rest.substr(0, rest.find(':')) : PathIn(rest);
  if (!path.empty()) return ListUserCode(caller, path, true);
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  if (kind.starts_with('u') || !ControlExists(root, "kprobe_events")) {
    return Unsupported(
        "{}give a program's path, as in `tracerctl list probes usdt:/usr/bin/python3`",
        kind.starts_with('u') ? "" : "this kernel has no kprobes; for uprobes, ");
  }
  return kind == "kretprobe" ? ListKernelFunctions(caller, "kretprobe:", "kretprobe")
                             : ListKernelFunctions(caller, "kprobe:", "kprobe");
}

void AddDescription(std::string_view name, const EventFormat& format,
                    v1::DescribeResponse& response) {
  v1::EventDescription& event = *response.add_events();
  event.set_name(Printable(name));
  event.set_id(format.id);
  event.set_print_format(format.print_format);
  const auto add = [&](const EventField& field, const FieldUsage& usage, bool common) {
    v1::FieldLayout& layout = *event.add_fields();
    *layout.mutable_field() = DescribeField(field, usage);
    layout.mutable_field()->set_context(common);
    layout.set_offset(field.offset);
    layout.set_size(field.size);
  };
  for (const EventField& field : format.common_fields) add(field, {}, true);
  const PrintUsage usage = FindPrintUsage(format);
  for (size_t i = 0; i < format.fields.size(); ++i) add(format.fields[i], usage.fields[i], false);
}

Status CheckDescribedCount(size_t count) {
  if (count <= kMaxDescribedSites) return OkStatus();
  return Exhausted("it matches {} probes, and at most {} can be described at once", count,
                   kMaxDescribedSites);
}

Status DescribeKprobes(const Caller& caller, const ProbeName& probe,
                       v1::DescribeResponse& response) {
  ASSIGN_OR_RETURN(const std::vector<PlannedKprobe> plans, KprobePlanner(caller).Plan(probe));
  RETURN_IF_ERROR(CheckDescribedCount(plans.size()));
  const auto when = probe.is_return() ? ProbeDefinition::kOnReturn : ProbeDefinition::kOnHit;
  for (const PlannedKprobe& plan : plans) {
    ASSIGN_OR_RETURN(const ProbeDefinition defined, ProbeDefinition::Define({plan.site}, when));
    AddDescription(plan.name, defined.format(), response);
  }
  return OkStatus();
}

// As a session would select them for a command that the caller launches. Nothing is planted.
Status DescribeUserProbes(const Caller& caller, const ProbeName& probe,
                          v1::DescribeResponse& response) {
  const Target target{.kind = Target::kProcesses, .ids = {caller.pid}, .from_exec = true};
  const v1::SessionSpec session;
  const v1::SourceSpec spec;
  Quotas quotas;
  BatchBuilder builder(0, [](const v1::Batch& /*batch*/, uint64_t /*rows*/) {});
  v1::Grant grant;
  const SourceContext context{caller, session, spec, target, quotas, builder, grant};
  ASSIGN_OR_RETURN(const std::vector<SelectedEvent> events, UserEvents(context).Select(probe));
  RETURN_IF_ERROR(CheckDescribedCount(events.size()));
  for (const SelectedEvent& event : events) AddDescription(event.name, event.format, response);
  return OkStatus();
}

StatusOr<v1::DescribeResponse> DescribeProbe(const Caller& caller, const std::string& text) {
  ASSIGN_OR_RETURN(const ProbeName probe, ParseProbeName(text));
  v1::DescribeResponse response;
  RETURN_IF_ERROR(probe.is_kernel() ? DescribeKprobes(caller, probe, response)
                                    : DescribeUserProbes(caller, probe, response));
  return response;
}

StatusOr<v1::DescribeResponse> Describe(const Caller& caller, const std::string& pattern) {
  if (IsProbeName(pattern)) return DescribeProbe(caller, pattern);
  ASSIGN_OR_RETURN(const std::vector<Tracepoint> matches, MatchTracepoints(pattern));
  v1::DescribeResponse response;
  for (const Tracepoint& tracepoint : matches) {
    ASSIGN_OR_RETURN(const EventFormat format, LoadEventFormat(tracepoint));
    AddDescription(tracepoint.name(), format, response);
  }
  if (response.ByteSizeLong() > kMaxDescriptionBytes) {
    return Exhausted(
        "'{}' matches {} events, too many for one reply: describe a subsystem at a time",
        Printable(pattern), matches.size());
  }
  return response;
}

const Registered<Lister> kEventLister({.category = "events", .list = ListEvents});
const Registered<Lister> kFunctionLister({.category = "functions", .list = ListFunctions});
const Registered<Lister> kProbeLister({.category = "probes", .list = ListProbes});
const Registered<Lister> kOptionLister({.category = "options", .list = ListOptions});
const Registered<Describer> kEventDescriber({.describe = Describe});

}  // namespace
}  // namespace tracerd::sources::events
