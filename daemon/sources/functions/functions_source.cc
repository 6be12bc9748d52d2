// The function and function_graph tracers.
#include <cerrno>

#include "daemon/host/identity.h"
#include "daemon/kernel/events/instance_source.h"
#include "daemon/kernel/tracefs/function_filters.h"
#include "daemon/kernel/tracefs/recorded_thread_changes.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/policy/permissions.h"

namespace tracerd::sources::functions {
namespace {

struct FunctionsRequest {
  std::vector<FunctionName> functions;
  std::vector<FunctionName> notrace;
  TraceOptions options;
};

StatusOr<std::vector<FunctionName>> ParseNames(
    const google::protobuf::RepeatedPtrField<std::string>& texts) {
  std::vector<FunctionName> names;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(names.emplace_back(), ParseFunctionName(text));
    if (names.back().is_user()) {
      return Invalid(
          "'{}' is not a kernel function, and ftrace's commands are not accepted; for a "
          "program's function use -e uprobe:PATH:FUNC",
          Printable(text));
    }
  }
  return names;
}

StatusOr<FunctionsRequest> ParseRequest(const v1::FunctionsSpec& spec) {
  FunctionsRequest request;
  ASSIGN_OR_RETURN(request.functions, ParseNames(spec.functions()));
  ASSIGN_OR_RETURN(request.notrace, ParseNames(spec.notrace()));
  ASSIGN_OR_RETURN(request.options, ParseTraceOptions(spec.options()));
  request.options.stacktrace |= spec.stack();
  if (request.functions.empty()) return Invalid("no functions are named: give '*' for all of them");
  if (request.options.userstacktrace || (spec.graph() && request.options.stacktrace)) {
    return Invalid("this tracer records no such stacks: use -e kprobe:FUNC for them");
  }
  // Before that, only the top-level tracer has them.
  if (request.options.stacktrace && KernelIsBefore("5.13")) {
    return Unsupported("the function tracer's stacks need Linux 5.13: use -e kprobe:FUNC for them");
  }
  if (!spec.graph() && (spec.depth() != 0 || spec.slower_than_ns() != 0)) {
    return Invalid("a depth and a least duration apply only to a function graph");
  }
  // The kernel's documentation warns that a stack for every function can make a machine too slow to
  // stop the trace.
  if (request.options.stacktrace &&
      std::ranges::any_of(request.functions, [](const FunctionName& name) {
        return name.module.empty() && name.function.find_first_not_of('*') == std::string::npos;
      })) {
    return Invalid("a stack for every function would bring the host to a halt: name fewer");
  }
  return request;
}

Status AddAll(int directory, const std::string& file, const std::vector<FunctionName>& names) {
  for (const FunctionName& name : names) RETURN_IF_ERROR(AddToFunctionList(directory, file, name));
  return OkStatus();
}

Status SetUpFunctions(const FunctionsRequest& request, const Instance& instance) {
  RETURN_IF_ERROR(AddAll(instance.directory(), "set_ftrace_filter", request.functions));
  RETURN_IF_ERROR(AddAll(instance.directory(), "set_ftrace_notrace", request.notrace));
  RETURN_IF_ERROR(instance.SetOption("func-no-repeats", false));
  return instance.SetOption("func_stack_trace", request.options.stacktrace);
}

Status SetUpGraph(const v1::FunctionsSpec& spec, const FunctionsRequest& request,
                  const Instance& instance) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  // An empty list means the same as '*', which would take a hash entry for each function.
  if (request.functions.size() > 1 || request.functions.front().ToString() != "*") {
    RETURN_IF_ERROR(AddAll(root, "set_graph_function", request.functions));
  }
  // With no nested calls to show, the rest of the kernel need not be hooked at all.
  if (spec.depth() == 1) {
    RETURN_IF_ERROR(AddAll(instance.directory(), "set_ftrace_filter", request.functions));
  }
  RETURN_IF_ERROR(AddAll(root, "set_graph_notrace", request.notrace));
  RETURN_IF_ERROR(WriteControl(root, "max_graph_depth", std::to_string(spec.depth())));
  const uint64_t min_us =
      spec.slower_than_ns() / kMicrosecond + (spec.slower_than_ns() % kMicrosecond != 0);
  RETURN_IF_ERROR(WriteControl(root, "tracing_thresh", std::to_string(min_us)));
  // These are global or the instance's own, depending on the kernel.
  for (const auto& [name, on] :
       {std::pair("options/sleep-time", request.options.sleep_time),
        std::pair("options/funcgraph-irqs", request.options.funcgraph_irqs)}) {
    RETURN_IF_ERROR(
        WriteControl(instance.Has(name) ? instance.directory() : root, name, on ? "1" : "0"));
  }
  return OkStatus();
}

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  const v1::FunctionsSpec& spec = context.spec.functions();
  const std::string_view tracer = spec.graph() ? "function_graph" : "function";
  RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::use_tracefs,
                                    fmt::format("the {} tracer", tracer)));
  ASSIGN_OR_RETURN(const FunctionsRequest request, ParseRequest(spec));
  RETURN_IF_ERROR(CheckTracer(tracer));

  InstanceParts parts{.stacks = request.options.stacktrace};
  for (const char* event :
       spec.graph() ? std::vector{"funcgraph_entry", "funcgraph_exit"} : std::vector{"function"}) {
    const Tracepoint tracepoint{"ftrace", event};
    ASSIGN_OR_RETURN(EventFormat format, LoadEventFormat(tracepoint));
    parts.selection.events.push_back({tracepoint.name(), tracepoint, std::move(format)});
  }
  const bool follow_forks = request.options.function_fork && request.options.event_fork;
  // Not by BPF, since an instance also tells which tracers the kernel allows in one.
  ASSIGN_OR_RETURN(auto changes, RecordedThreadChanges::Create(context, follow_forks));
  const Instance& bookkeeping = changes->instance();
  parts.watch = std::make_unique<TaskWatch>(context, std::move(changes));
  std::unique_ptr<Instance> top_level;
  if (spec.graph()) {
    const bool in_instances = ListsTracer(bookkeeping.Read("available_tracers"), tracer);
    ASSIGN_OR_RETURN(parts.lease, GraphLease::Acquire(context.caller, !in_instances));
    if (!in_instances) {
      ASSIGN_OR_RETURN(top_level, Instance::TopLevel());
    }
    SetProperty(context.grant.mutable_properties(), "buffer",
                in_instances ? "instance" : "top level");
  }
  ASSIGN_OR_RETURN(
      parts.recorder,
      Recorder::Create(
          context, {.functions = true, .kernel_stacks = parts.stacks, .follow_forks = follow_forks},
          std::move(top_level)));
  const Instance& instance = parts.recorder->instance();
  RETURN_IF_ERROR(spec.graph() ? SetUpGraph(spec, request, instance)
                               : SetUpFunctions(request, instance));
  RETURN_IF_ERROR(parts.recorder->SetTracer(tracer));

  if (context.target.kind == Target::kCgroup) {
    *context.grant.add_notes() =
        MakeNote("cgroup_as_tasks",
                 "function tracers know nothing of cgroups: this follows the threads that "
                 "are in it now and their descendants, but not a task that joins later");
  }
  SetProperty(context.grant.mutable_properties(), "method", tracer);
  return MakeInstanceSource(context, std::move(parts));
}

const Registered<SourceKind> kFunctions({.kind = v1::SourceSpec::kFunctions, .create = Create});

}  // namespace
}  // namespace tracerd::sources::functions
