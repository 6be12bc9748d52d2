#include "daemon/kernel/tracefs/saved_settings.h"

#include <algorithm>
#include <cerrno>

#include "daemon/host/cpus.h"
#include "daemon/kernel/tracefs/recorder.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

bool IsList(std::string_view file) { return file.starts_with("set_"); }

// In the order in which they are restored.
std::vector<std::string> CoveredFiles(bool top_level) {
  std::vector<std::string> files = {"set_graph_function", "set_graph_notrace",
                                    "max_graph_depth",    "tracing_thresh",
                                    "options/sleep-time", "options/funcgraph-irqs"};
  if (!top_level) return files;
  files.insert(files.begin(), {"current_tracer", kExecTriggerFile});
  files.insert(files.end(),
               {"set_ftrace_filter", "set_ftrace_notrace", "set_ftrace_pid",
                "set_ftrace_notrace_pid", "trace_clock", "buffer_percent", "tracing_cpumask"});
  for (const char* option : {"overwrite", "markers", "record-tgid", "userstacktrace", "stacktrace",
                             "event-fork", "function-fork", "function-trace"}) {
    files.push_back(fmt::format("options/{}", option));
  }
  for (const uint32_t cpu : OnlineCpus()) {
    files.push_back(fmt::format("per_cpu/cpu{}/buffer_size_kb", cpu));
  }
  files.emplace_back("tracing_on");
  return files;
}

StatusOr<std::string> ReadSetting(int root, const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadFileAt(root, file));
  return NormalizeSetting(file, text);
}

Status Restore(int root, const std::string& file, std::string_view value) {
  ASSIGN_OR_RETURN(const std::string current, ReadSetting(root, file));
  if (current == value) return OkStatus();
  if (file == kExecTriggerFile) {
    // The lease is refused if any trigger exists, so a trigger here must be the recorder's.
    return WriteControl(root, file, "!traceon:1\n");
  }
  if (!IsList(file)) return WriteControl(root, file, value);
  RETURN_IF_ERROR(ClearControl(root, file));
  return value.empty() ? OkStatus() : WriteControl(root, file, fmt::format("{}\n", value));
}

std::pair<std::string, std::string_view> SplitLine(std::string_view line) {
  const size_t space = std::min(line.find(' '), line.size());
  return {std::string(line.substr(0, space)), Trim(line.substr(space))};
}

}  // namespace

std::string NormalizeSetting(std::string_view file, std::string_view text) {
  if (IsList(file) || file == kExecTriggerFile) {
    std::vector<std::string_view> entries;
    for (const std::string_view line : Lines(text)) {
      // A function may be followed by its module.
      const std::string_view entry = line.substr(0, line.find(' '));
      if (!entry.empty() && !entry.starts_with('#') && line != "no pid") entries.push_back(entry);
    }
    return fmt::format("{}", fmt::join(entries, " "));
  }
  // The current clock is in brackets.
  if (const size_t open = text.find('['); open != std::string_view::npos) {
    text = text.substr(open + 1, text.find(']') - open - 1);
  }
  return std::string(Trim(text));
}

StatusOr<std::string> SaveSettings(bool top_level) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  std::string saved;
  for (const std::string& file : CoveredFiles(top_level)) {
    const StatusOr<std::string> value = ReadSetting(root, file);
    if (ErrnoOf(value.status()) == ENOENT) continue;
    RETURN_IF_ERROR(value.status());
    // A command such as schedule:traceoff means that someone else is using the tracer.
    if ((IsList(file) || file == kExecTriggerFile) && value->find(':') != std::string::npos) {
      return Failed(
          "somebody has a command or a trigger in tracefs's {}, which function_graph "
          "needs to itself on this kernel",
          file);
    }
    saved += fmt::format("{} {}\n", file, *value);
  }
  return saved;
}

Status ClearSavedLists(std::string_view saved) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  for (const std::string_view line : Lines(saved)) {
    const auto [file, value] = SplitLine(line);
    if (IsList(file) && !value.empty()) RETURN_IF_ERROR(ClearControl(root, file));
  }
  return OkStatus();
}

Status RestoreSettings(std::string_view saved) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  const std::vector<std::string> covered = CoveredFiles(true);
  Status status;
  for (const std::string_view line : Lines(saved)) {
    const auto [file, value] = SplitLine(line);
    if (std::ranges::count(covered, file) != 0) status.Update(Restore(root, file, value));
  }
  return status;
}

}  // namespace tracerd::inline tracefs
