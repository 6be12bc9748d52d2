#include "client/top/sheets.h"

#include <algorithm>
#include <map>

#include "lib/analysis/profile_views.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline top {
namespace {

// The share of the time from which waiting is shown as a problem.
constexpr double kAlarmingPercent = 10;

SheetCell Text(std::string_view text) { return {text.empty() ? "-" : Printable(text)}; }
SheetCell Number(uint64_t number) { return {std::to_string(number), static_cast<double>(number)}; }
SheetCell Unknown() { return {"-", -1}; }

SheetCell Percent(double percent) {
  return {percent < 999.95 ? fmt::format("{:.1f}", percent) : fmt::format("{:.0f}", percent),
          percent};
}

SheetCell TimeShare(uint64_t ns, const UsageFold& usage) {
  return Percent(100 * static_cast<double>(ns) / std::max<double>(usage.elapsed_ns, 1));
}

SheetCell WaitShare(uint64_t ns, const UsageFold& usage) {
  SheetCell cell = TimeShare(ns, usage);
  cell.is_alarming = cell.value >= kAlarmingPercent;
  return cell;
}

SheetCell Size(uint64_t bytes) {
  double amount = static_cast<double>(bytes) / kKiB;
  const char* unit = "KMGT";
  for (; amount >= 999.5 && unit[1] != '\0'; ++unit) amount /= kKiB;
  return {bytes == 0 ? "0" : fmt::format("{:.{}f}{}", amount, amount < 9.95 ? 1 : 0, *unit),
          static_cast<double>(bytes)};
}

// A user's unit is told by its own name first, since a narrow column shows only the start.
SheetCell WorkloadText(const std::string& name) {
  constexpr std::string_view kStart = "user@", kEnd = ".service/";
  const size_t end = name.find(kEnd);
  if (!name.starts_with(kStart) || end == name.npos) return Text(name);
  return Text(fmt::format("{} (user {})", name.substr(end + kEnd.size()),
                          name.substr(kStart.size(), end - kStart.size())));
}

// What some processes add up to.
struct Sum {
  void Add(const ProcessUsage& process) {
    cpu_ns += process.cpu_ns;
    runqueue_ns += process.runqueue_ns;
    resident_bytes += process.resident_bytes;
    threads += process.thread_count;
    ++processes;
  }
  std::string Describe(const UsageFold& usage) const {
    return fmt::format("{} process{}, {} thread{}: {}% CPU, {}% waiting for one",
                       FormatCount(processes), processes == 1 ? "" : "es", FormatCount(threads),
                       threads == 1 ? "" : "s", TimeShare(cpu_ns, usage).text,
                       TimeShare(runqueue_ns, usage).text);
  }

  uint64_t cpu_ns = 0, runqueue_ns = 0, resident_bytes = 0, threads = 0, processes = 0;
};

// Throttling, and the pressure on CPU, memory and I/O.
void AddCgroupCells(const UsageFold& usage, const std::string& workload, SheetRow& row) {
  const auto found = usage.workloads.find(workload);
  const bool is_known = found != usage.workloads.end();
  const WorkloadUsage cgroup = is_known ? found->second : WorkloadUsage();
  row.cells.push_back(is_known ? WaitShare(cgroup.throttled_ns, usage) : Unknown());
  for (const uint64_t ns : {cgroup.cpu_stall_ns, cgroup.memory_stall_ns, cgroup.io_stall_ns}) {
    row.cells.push_back(cgroup.has_pressure ? WaitShare(ns, usage) : Unknown());
  }
}

std::string DescribeSamples(const Profile& profile) {
  return Printable(profile.Describe()) +
         (profile.lost != 0 ? fmt::format("; {} lost", FormatCount(profile.lost)) : "");
}

SheetRow FunctionRow(const Profile& profile, FunctionId id, std::vector<SheetCell> cells) {
  cells.push_back(Text(profile.table->function(id).name));
  cells.push_back(Text(ModuleName(profile.table->module_of(id))));
  return {std::to_string(id), id, std::move(cells)};
}

}  // namespace

Sheet WorkloadsSheet(const UsageFold& usage) {
  Sheet sheet{.columns = {{"CPU%", 6},
                          {"WAIT%", 6},
                          {"THROT%", 7},
                          {"P.CPU", 6, false, 3},
                          {"P.MEM", 6, false, 1},
                          {"P.IO", 5, false, 1},
                          {"MEM", 5, false, 2},
                          {"PROCS", 6, false, 4},
                          {"UNIT OR CONTAINER", 24, true}},
              .if_empty = "No processes."};
  std::map<std::string, Sum> sums;
  Sum all;
  for (const auto& [pid, process] : usage.processes) {
    sums[WorkloadName(process.labels)].Add(process);
    all.Add(process);
  }
  for (const auto& [name, sum] : sums) {
    // A cgroup's account also has the processes that came and went between two readings.
    const auto cgroup = usage.workloads.find(name);
    const uint64_t cpu_ns = cgroup != usage.workloads.end() ? cgroup->second.cpu_ns : sum.cpu_ns;
    all.cpu_ns += cpu_ns - sum.cpu_ns;
    SheetRow& row = sheet.rows.emplace_back(
        SheetRow{name, 0, {TimeShare(cpu_ns, usage), WaitShare(sum.runqueue_ns, usage)}});
    AddCgroupCells(usage, name, row);
    row.cells.insert(row.cells.end(), {Size(sum.resident_bytes), Number(sum.processes),
                                       name.empty() ? Text("(in no unit)") : WorkloadText(name)});
  }
  sheet.summary = all.Describe(usage);
  return sheet;
}

Sheet ProcessesSheet(const UsageFold& usage, const std::optional<std::string>& workload) {
  Sheet sheet{.columns = {{"CPU%", 6},
                          {"WAIT%", 6},
                          {"THROT%", 7, false, 3},
                          {"P.CPU", 6, false, 6},
                          {"P.MEM", 6, false, 6},
                          {"P.IO", 5, false, 6},
                          {"MEM", 5, false, 2},
                          {"THR", 4, false, 5},
                          {"PID", 7},
                          {"USER", 8, true, 4},
                          {"COMMAND", 15, true},
                          {"UNIT/CONTAINER", 15, true, 1}},
              .if_empty = "No processes."};
  Sum sum;
  for (const auto& [pid, process] : usage.processes) {
    const std::string name = WorkloadName(process.labels);
    if (workload && name != *workload) continue;
    sum.Add(process);
    SheetRow& row = sheet.rows.emplace_back(
        SheetRow{std::to_string(pid),
                 pid,
                 {TimeShare(process.cpu_ns, usage), WaitShare(process.runqueue_ns, usage)}});
    AddCgroupCells(usage, name, row);
    row.cells.insert(row.cells.end(),
                     {Size(process.resident_bytes), Number(process.thread_count), Number(pid),
                      Text(process.labels.user()), Text(process.comm), WorkloadText(name)});
  }
  sheet.summary = sum.Describe(usage);
  return sheet;
}

Sheet ThreadsSheet(const UsageFold& usage, uint32_t pid) {
  Sheet sheet{.columns = {{"CPU%", 6}, {"WAIT%", 6}, {"TID", 7}, {"THREAD", 15, true}},
              .if_empty = "The process has exited."};
  const auto found = usage.processes.find(pid);
  if (found == usage.processes.end()) return sheet;
  const ProcessUsage& process = found->second;
  const auto add = [&](uint32_t tid, const ThreadUsage& thread, std::string_view name) {
    sheet.rows.push_back({std::to_string(tid),
                          tid,
                          {TimeShare(thread.cpu_ns, usage), WaitShare(thread.runqueue_ns, usage),
                           tid != 0 ? Number(tid) : Unknown(), Text(name)}});
  };
  add(0, process, "(all threads)");
  // The two are read a moment apart, and it must still sort first.
  sheet.rows.front().cells.front().value = 1e9;
  for (const auto& [tid, thread] : process.threads) add(tid, thread, thread.comm);
  sheet.summary = fmt::format("{} of {} threads ran; user {}", FormatCount(process.threads.size()),
                              FormatCount(process.thread_count), Printable(process.labels.user()));
  if (!process.labels.image().empty())
    sheet.summary += ", image " + Printable(process.labels.image());
  return sheet;
}

Sheet FunctionsSheet(const Profile& profile) {
  Sheet sheet{
      .columns = {{"SELF%", 6}, {"TOTAL%", 7}, {"FUNCTION", 40, true}, {"IMAGE", 12, true, 1}},
      .summary = DescribeSamples(profile),
      .if_empty = "No samples yet. `tracerctl why` shows what it waits for."};
  for (const FunctionCost& cost : FunctionCosts(profile, Inlining::kMerge)) {
    sheet.rows.push_back(FunctionRow(
        profile, cost.function,
        {Percent(100 * profile.Share(cost.self)), Percent(100 * profile.Share(cost.total))}));
  }
  return sheet;
}

Sheet CallersSheet(const Profile& profile, std::span<const FunctionId> chain) {
  Sheet sheet{
      .columns = {{"SHARE%", 7}, {"TOTAL%", 7}, {"CALLER", 40, true}, {"IMAGE", 12, true, 1}},
      .if_empty = "Nothing called it: the stacks end here."};
  std::map<FunctionId, Cost> callers;
  Cost all;
  std::vector<FunctionId> path;
  for (const Profile::Entry& entry : profile.entries) {
    profile.table->FunctionsOf(entry.stack, Inlining::kMerge, path);
    // With recursion, the innermost use of the chain counts.
    const auto found = std::ranges::search(path, chain);
    if (found.empty()) continue;
    all += entry.cost;
    if (found.end() != path.end()) callers[*found.end()] += entry.cost;
  }
  for (const auto& [caller, cost] : callers) {
    const double share = static_cast<double>(cost.weight) / std::max<double>(all.weight, 1);
    sheet.rows.push_back(
        FunctionRow(profile, caller, {Percent(100 * share), Percent(100 * profile.Share(cost))}));
  }
  sheet.summary = fmt::format("{:.1f}% of {}", 100 * profile.Share(all), DescribeSamples(profile));
  return sheet;
}

}  // namespace tracerd::inline top
