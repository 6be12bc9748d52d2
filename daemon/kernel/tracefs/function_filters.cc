#include "daemon/kernel/tracefs/function_filters.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

Status NoMatch(const FunctionName& name, const std::vector<FunctionName>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const FunctionName& function : all) {
    // Prefer to suggest the same function in another module, or a clone of it.
    if (function.function == name.function || function.function.starts_with(name.function + ".")) {
      return NotFound("ftrace cannot trace '{}'; did you mean {}?", name.ToString(),
                      function.ToString());
    }
    names.push_back(function.function);
  }
  return NotFound(
      "ftrace knows no function '{}': it may be inlined, or in a module that is not "
      "loaded{}",
      name.ToString(), DidYouMean(name.function, names));
}

}  // namespace

bool ListsTracer(const StatusOr<std::string>& available, std::string_view tracer) {
  return available.ok() && std::ranges::count(Words(*available), tracer) != 0;
}

Status CheckTracer(std::string_view tracer) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  if (!ListsTracer(ReadTracefs("available_tracers"), tracer)) {
    return Unsupported(
        "this kernel has no {} tracer: it needs {}", tracer,
        tracer == "function" ? "CONFIG_FUNCTION_TRACER" : "CONFIG_FUNCTION_GRAPH_TRACER");
  }
  const Status status = OpenAt(root, "available_filter_functions", O_RDONLY).status();
  if (status.ok()) return OkStatus();
  return Unsupported(
      "this kernel refuses function tracing ({}): use tracepoints, or another kernel",
      std::strerror(ErrnoOf(status)));
}

StatusOr<std::vector<FunctionName>> TraceableFunctions() {
  ASSIGN_OR_RETURN(const std::string text, ReadTracefs("available_filter_functions"));
  std::vector<std::string_view> lines = Lines(text);
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  std::vector<FunctionName> functions;
  for (const std::string_view line : lines) {
    if (line.starts_with("__ftrace_invalid_address")) continue;
    const size_t bracket = line.find(" [");
    FunctionName& name =
        functions.emplace_back(FunctionName{.function = std::string(line.substr(0, bracket))});
    if (bracket != std::string_view::npos)
      name.module = line.substr(bracket + 2, line.size() - bracket - 3);
  }
  return functions;
}

Status AddToFunctionList(int directory, const std::string& file, const FunctionName& name) {
  if (name.module.empty()) {
    Status status = WriteControl(directory, file, name.function + "\n");
    if (ErrnoOf(status) != EINVAL) return status;
    ASSIGN_OR_RETURN(const std::vector<FunctionName> all, TraceableFunctions());
    return NoMatch(name, all);
  }
  // The kernel would keep the name of a module that is not loaded for later, and not complain.
  ASSIGN_OR_RETURN(const std::vector<FunctionName> all, TraceableFunctions());
  std::string matches;
  for (const FunctionName& function : all) {
    if (GlobMatches(name.module, function.module.empty() ? "vmlinux" : function.module) &&
        GlobMatches(name.function, function.function)) {
      matches += function.function + "\n";
    }
  }
  if (matches.empty()) return NoMatch(name, all);
  // The graph's lists take no module.
  if (file.starts_with("set_graph") || name.module == "vmlinux")
    return WriteControl(directory, file, matches);
  return WriteControl(directory, file, fmt::format("{}:mod:{}\n", name.function, name.module));
}

}  // namespace tracerd::inline tracefs
