#include "client/commands/session_options.h"

#include <algorithm>

#include "client/cli/terminal.h"
#include "client/commands/process_names.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/toml.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline commands {
namespace {

// Enough to recognise the command, and well within what a request may hold.
constexpr size_t kMaxCommandBytes = 4096;

// Anything without a letter is a mistyped id.
bool IsProcessName(std::string_view text) {
  return text.find_first_not_of("0123456789+-. \t\r\n") != std::string_view::npos;
}

Status AddProcessesNamed(const Arguments& arguments, const std::string& name,
                         google::protobuf::RepeatedField<uint32_t>* ids) {
  if (arguments.Has("host")) {
    return Invalid("-p {} finds processes on this host only; with --host give a pid or --name",
                   Printable(name));
  }
  ASSIGN_OR_RETURN(const std::vector<uint32_t> pids, ProcessesNamed(name));
  PrintNote(fmt::format("-p {} is {}", Printable(name), fmt::join(pids, ",")));
  ids->Add(pids.begin(), pids.end());
  return OkStatus();
}

Status ParseIds(const Arguments& arguments, std::string_view option,
                google::protobuf::RepeatedField<uint32_t>* ids) {
  for (const std::string& item : arguments.List(option)) {
    if (option == "pid" && IsProcessName(item)) {
      RETURN_IF_ERROR(AddProcessesNamed(arguments, item, ids));
      continue;
    }
    // `-p "$(pidof x)"` gives them with spaces between.
    for (const std::string_view word : Words(item)) {
      const auto id = ParseInteger<pid_t>(word);
      if (!id || *id <= 0) return Invalid("--{}: '{}' is not an id", option, word);
      ids->Add(*id);
    }
  }
  return OkStatus();
}

Status ApplyTarget(const Arguments& arguments, v1::SessionSpec& spec) {
  // An empty variable in a script must not widen the target, or pass for none.
  for (const char* option :
       {"pid", "tid", "cgroup", "unit", "container", "pod", "name", "cpu", "detach"}) {
    if (arguments.Has(option) && arguments.List(option).empty())
      return Invalid("--{} needs a value", option);
  }
  v1::Target target;
  RETURN_IF_ERROR(ParseIds(arguments, "pid", target.mutable_pids()));
  RETURN_IF_ERROR(ParseIds(arguments, "tid", target.mutable_tids()));
  target.set_cgroup(arguments.Text("cgroup"));
  target.set_unit(fmt::format("{}", fmt::join(arguments.List("unit"), ",")));
  target.set_container(arguments.Text("container"));
  target.set_pod(arguments.Text("pod"));
  target.set_name(arguments.Text("name"));
  target.set_all(arguments.Has("all-cpus"));
  // As in perf, a command beside another target only says how long to measure.
  target.set_from_exec(!arguments.command.empty() && target.ByteSizeLong() == 0);
  for (size_t bytes = 0; const std::string& word : arguments.command) {
    if (target.from_exec() && (bytes += word.size() + 1) <= kMaxCommandBytes)
      target.add_command(word);
  }
  if (target.ByteSizeLong() != 0) *spec.mutable_target() = target;
  if (arguments.Has("no-children")) {
    if (spec.target().pids().empty() && !spec.target().from_exec())
      return Invalid("--no-children goes with -p, or with a command that is itself measured");
    spec.mutable_target()->set_children("none");
  } else if (arguments.Has("pid")) {
    spec.mutable_target()->set_children("all");
  }
  if (!arguments.Has("cpu")) return OkStatus();
  const auto cpus = ParseCpuList(fmt::format("{}", fmt::join(arguments.List("cpu"), ",")));
  if (!cpus.ok()) return WithContext(cpus.status(), "--cpu");
  spec.mutable_target()->mutable_cpus()->Assign(cpus->begin(), cpus->end());
  return OkStatus();
}

Status ApplyBufferSize(std::string_view item, v1::Buffers& buffers) {
  const size_t equals = item.find('=');
  ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(item.substr(equals + 1)));
  if (bytes == 0) return Invalid("a buffer cannot be empty");
  if (equals == std::string_view::npos) {
    buffers.set_size_bytes(bytes);
    return OkStatus();
  }
  const auto cpu =
      item.starts_with("cpu") ? ParseInteger<uint32_t>(item.substr(3, equals - 3)) : std::nullopt;
  if (!cpu) return Invalid("'{}' is not SIZE or cpuN=SIZE", item);
  auto& per_cpu = *buffers.mutable_per_cpu();
  const auto known = std::find_if(per_cpu.begin(), per_cpu.end(),
                                  [&](const auto& one) { return one.cpu() == *cpu; });
  v1::CpuBuffer& buffer = known == per_cpu.end() ? *per_cpu.Add() : *known;
  buffer.set_cpu(*cpu);
  buffer.set_size_bytes(bytes);
  return OkStatus();
}

Status ApplyKeep(std::string_view item, v1::SessionSpec& spec) {
  ASSIGN_OR_RETURN(const uint64_t amount,
                   LooksLikeSize(item) ? ParseSize(item) : ParseDurationNs(item));
  LooksLikeSize(item) ? spec.set_keep_bytes(amount) : spec.set_keep_ns(amount);
  return OkStatus();
}

}  // namespace

std::vector<Option> SessionOptions() {
  return {{"pid", 'p', "PID,...",
           "measure these processes, by pid or name, with their threads and descendants"},
          {"no-children", 0, "", "with -p or a command: leave out descendants, present and future"},
          {"tid", 't', "TID,...", "measure these threads"},
          {"cgroup", 'G', "CGROUP", "measure a cgroup v2 and those below it"},
          {"name", 0, "GLOB", "measure the processes of this name, running or started later"},
          {"unit", 0, "NAME,...", "measure systemd units; waits for them, and follows restarts"},
          {"container", 0, "NAME|ID", "measure a container; by its name, also after restarts"},
          {"pod", 0, "[NAMESPACE/]NAME", "measure Kubernetes pods; the name may be a glob"},
          {"all-cpus", 'a', "", "measure the whole host"},
          {"cpu", 'C', "CPUS", "only on these CPUs, such as 0,2-5; alone it means -a"},
          {"duration", 0, "TIME", "stop after this long, such as 500ms, 10s or 2m"},
          {"buffer-size", 0, "SIZE", "kernel buffer for each CPU, such as 16M; cpu0=8M sets one"},
          {"detach", 0, "NAME", "leave the session running in the daemon"},
          {"keep", 0, "TIME|SIZE", "how much history a detached session keeps, such as 30s or 64M"},
          {"ttl", 0, "TIME", "remove a detached session after this long (default 24h)"},
          {"paused", 0, "", "start paused, until `tracerctl session resume`"},
          {"print-spec", 0, "",
           "print the session as TOML, for `tracerctl run` or the config, and exit"}};
}

Status ApplySessionOptions(const Arguments& arguments, v1::SessionSpec& spec) {
  RETURN_IF_ERROR(ApplyTarget(arguments, spec));
  ASSIGN_OR_RETURN(const uint64_t duration_ns,
                   arguments.DurationNs("duration", spec.duration_ns()));
  if (arguments.Has("duration") && duration_ns == 0)
    return Invalid("--duration must be more than 0");
  spec.set_duration_ns(duration_ns);
  ASSIGN_OR_RETURN(const uint64_t time_to_live_ns,
                   arguments.DurationNs("ttl", spec.time_to_live_ns()));
  spec.set_time_to_live_ns(time_to_live_ns);
  for (const std::string& item : arguments.List("buffer-size")) {
    RETURN_IF_ERROR(WithContext(ApplyBufferSize(item, *spec.mutable_buffers()), "--buffer-size"));
  }
  for (const std::string& item : arguments.List("keep"))
    RETURN_IF_ERROR(WithContext(ApplyKeep(item, spec), "--keep"));
  const TaskGrouper grouper(arguments.List("by"));
  for (const std::string& key : grouper.keys()) {
    // No source adds up by thread.
    if (key != "thread" && std::ranges::count(spec.by(), key) == 0) spec.add_by(key);
  }
  spec.set_name(arguments.Text("detach", spec.name()));
  if (arguments.Has("paused")) spec.set_paused(true);
  return OkStatus();
}

}  // namespace tracerd::inline commands
