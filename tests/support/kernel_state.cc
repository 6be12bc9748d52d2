#include "tests/support/kernel_state.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <regex>

#include "lib/base/text.h"

namespace tracerd::rig {
namespace {

const std::map<std::string, int (*)(__u32, __u32*)> kNextBpfId = {
    {"prog_id", bpf_prog_get_next_id},
    {"map_id", bpf_map_get_next_id},
    {"link_id", bpf_link_get_next_id}};

// What each fd is, by number.
std::map<std::string, std::string> FdsOf(pid_t pid) {
  const std::string folder = fmt::format("/proc/{}/fd/", pid);
  std::map<std::string, std::string> fds;
  for (const std::string& fd : ListDirectory(folder).value_or(Args())) {
    fds[fd] = ReadLinkAt(AT_FDCWD, folder + fd).value_or("");
  }
  return fds;
}

}  // namespace

void Append(const std::string& path, std::string_view text) {
  const StatusOr<Fd> file = Open(path, O_WRONLY | O_APPEND);
  EXPECT_EQ(file.ok() ? WriteAll(file->get(), text) : file.status(), OkStatus()) << path;
}

Args TracefsObjectsOf(pid_t daemon) {
  const std::string owner = fmt::format("tracerd_{}_", daemon);
  Args objects = ListDirectory(TracefsPath("instances")).value();
  const std::string probes = Contents(TracefsPath("dynamic_events"));
  for (const std::string_view line : Lines(probes)) objects.emplace_back(line);
  std::erase_if(objects, [&](const std::string& name) { return name.find(owner) == name.npos; });
  return objects;
}

Args HeldBy(pid_t daemon) {
  Args held = TracefsObjectsOf(daemon);
  for (const pid_t helper : HelpersOf(daemon)) held.push_back(fmt::format("helper {}", helper));
  for (const auto& [fd, what] : FdsOf(daemon)) {
    for (const char* kind : {"[perf_event]", "anon_inode:bpf", "/instances/", "/per_cpu/"}) {
      if (what.find(kind) != what.npos) held.push_back(what);
    }
  }
  return held;
}

BpfObjects BpfObjectsOf(pid_t pid) {
  BpfObjects objects;
  for (const auto& [fd, what] : FdsOf(pid)) {
    if (!what.starts_with("anon_inode:bpf")) continue;
    const std::string info = ReadFile(fmt::format("/proc/{}/fdinfo/{}", pid, fd)).value_or("");
    for (const std::string_view line : Lines(info)) {
      const std::string key(line.substr(0, line.find(':')));
      if (!kNextBpfId.contains(key)) continue;
      objects.emplace(key, ParseInteger<uint32_t>(Words(line).back()).value());
    }
  }
  return objects;
}

BpfObjects AllBpfObjects() {
  BpfObjects objects;
  for (const auto& [kind, next] : kNextBpfId) {
    for (__u32 id = 0; next(id, &id) == 0;) objects.emplace(kind, id);
  }
  return objects;
}

std::map<std::string, std::string> GlobalSettings() {
  Args paths = {"/sys/kernel/debug/kprobes/list"};
  for (const char* sysctl :
       {"bpf_stats_enabled", "ftrace_enabled", "kptr_restrict", "perf_event_mlock_kb",
        "perf_event_paranoid", "stack_tracer_enabled"}) {
    paths.push_back(fmt::format("/proc/sys/kernel/{}", sysctl));
  }
  for (const char* file :
       {"buffer_percent", "buffer_size_kb", "current_tracer", "dynamic_events", "enabled_functions",
        "events/task/task_rename/trigger", "max_graph_depth", "trace_clock", "tracing_cpumask",
        "tracing_on", "tracing_thresh"}) {
    paths.push_back(TracefsPath(file));
  }
  for (const std::string& file : ListDirectory(TracefsPath()).value_or(Args())) {
    if (file.starts_with("set_")) paths.push_back(TracefsPath(file));
  }
  for (const std::string& file : ListDirectory(TracefsPath("options")).value_or(Args())) {
    paths.push_back(TracefsPath("options/" + file));
  }
  std::map<std::string, std::string> settings;
  for (const std::string& path : paths) settings[path] = ReadFile(path).value_or("unreadable");
  // The top-level buffer's usual size reads "7 (expanded: 1408)" until its first use, then "1410".
  std::string& size = settings[TracefsPath("buffer_size_kb")];
  size = std::regex_replace(size, std::regex(R"(^(\d+ \(expanded: 1408\)|1410)\n)"), "usual");
  return settings;
}

HandMadeProbe::HandMadeProbe(const TempDir& folder)
    : name_(fmt::format("by_hand_{}", getpid())),
      program_(folder.Copy(Workload("lseek_loop"), name_)) {
  // In a position-independent program, the entry's address is its offset in the file.
  Elf64_Ehdr header{};
  Contents(program_).copy(reinterpret_cast<char*>(&header), sizeof(header));
  Append(TracefsPath("uprobe_events"),
         fmt::format("p:{}/started {}:{:#x}\n", name_, program_, header.e_entry));
  EXPECT_EQ(mkdir(InInstance("").c_str(), 0700), 0);
  Append(InInstance(fmt::format("events/{}/enable", name_)), "1");
}

HandMadeProbe::~HandMadeProbe() {
  Append(InInstance(fmt::format("events/{}/enable", name_)), "0");
  EXPECT_EQ(rmdir(InInstance("").c_str()), 0);
  Append(TracefsPath("uprobe_events"), fmt::format("-:{}/started\n", name_));
}

std::string HandMadeProbe::InInstance(std::string_view file) const {
  return TracefsPath(fmt::format("instances/{}/{}", name_, file));
}

bool HandMadeProbe::StillRecords() {
  EXPECT_EQ(RunProgram({program_, "0"}).status, 0);
  const std::string trace = Contents(InInstance("trace"));
  const size_t hits = std::ranges::count_if(
      Lines(trace), [](std::string_view line) { return line.find(" started: ") != line.npos; });
  return hits == ++runs_;
}

}  // namespace tracerd::rig
