// The usage source: the scheduler's own accounts, read at each interval. See
// lib/stream/usage_rows.h.
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "daemon/host/cgroups.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/labels/placement.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/row_metric.h"
#include "daemon/source/source.h"
#include "daemon/source/wording.h"
#include "daemon/sources/usage/process_accounts.h"
#include "daemon/sources/usage/small_file.h"
#include "daemon/tasks/target_processes.h"
#include "lib/stream/schema.h"
#include "lib/stream/usage_rows.h"

namespace tracerd::sources::usage {
namespace {

constexpr uint64_t kDefaultIntervalNs = 2 * kSecond;
// So that a screen has something to show soon.
constexpr uint64_t kFirstIntervalNs = 300 * kMillisecond;
// Readers that merge hold other sources' rows back until this source's watermark passes them.
constexpr uint64_t kWatermarkIntervalNs = 100 * kMillisecond;
// Nobody waits for a session that is kept on disk, and it must be cheap.
constexpr uint64_t kKeptWatermarkIntervalNs = 5 * kSecond;
// However short the interval, reading takes at most a tenth of the time.
constexpr uint64_t kRestPerReading = 9;

// CPU time, throttled time, and stalls on CPU, memory and I/O.
using CgroupTimes = std::array<uint64_t, 5>;

class UsageSource final : public Source {
 public:
  explicit UsageSource(const SourceContext& context)
      : context_(context),
        interval_ns_(context.spec.usage().interval_ns() != 0 ? context.spec.usage().interval_ns()
                                                             : kDefaultIntervalNs),
        mount_(CgroupMount().value_or("")),
        is_kept_(context.session.history().enabled()),
        accounts_(context.caller, /*counts_disk=*/is_kept_) {
    BatchBuilder& builder = context.builder;
    v1::Schema processes = MakeTaskSchema(
        kProcessUsageType, "process",
        {{"elapsed_ns"}, {"cpu_ns"}, {"runqueue_ns"}, {"threads"}, {"resident_bytes"}});
    if (is_kept_) {
      AddField(processes, {"read_bytes"});
      AddField(processes, {"written_bytes"});
    }
    processes_table_ = builder.AddTable(std::move(processes));
    threads_table_ = builder.AddTable(
        MakeTaskSchema(kThreadUsageType, "thread", {{"elapsed_ns"}, {"cpu_ns"}, {"runqueue_ns"}}));
    v1::Schema cgroups = MakeTaskSchema(kCgroupUsageType, "cgroup",
                                        {{"elapsed_ns"},
                                         {"cpu_ns"},
                                         {"throttled_ns"},
                                         {"cpu_stall_ns"},
                                         {"memory_stall_ns"},
                                         {"io_stall_ns"}});
    if (is_kept_) AddField(cgroups, {"memory_bytes"});
    if (!SmallFile(AT_FDCWD, mount_ + "/cpu.pressure").text().empty())
      SetProperty(cgroups.mutable_properties(), "pressure", "1");
    cgroups_table_ = builder.AddTable(std::move(cgroups));
  }

  Status Start() override {
    if (next_ns_ != kNever) return OkStatus();
    Read(/*sends=*/false);
    next_ns_ = NowNs() + std::min(interval_ns_, kFirstIntervalNs);
    return OkStatus();
  }
  Status Pause() override {
    SendGathered();
    next_ns_ = kNever;
    return OkStatus();
  }
  void Clear() override { Read(/*sends=*/false); }
  void SendGathered() override {
    if (next_ns_ != kNever) Read(/*sends=*/true);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    if (now_ns >= next_ns_) {
      const uint64_t cpu_before_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID);
      Read(/*sends=*/true);
      const uint64_t rest_ns = kRestPerReading * (ClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns);
      next_ns_ = now_ns + std::min(std::max(interval_ns_, rest_ns), kNever - 1 - now_ns);
    }
    if (context_.session.sources_size() == 1) return next_ns_;
    context_.builder.Flush(NowNs());
    return std::min(next_ns_,
                    now_ns + (is_kept_ ? kKeptWatermarkIntervalNs : kWatermarkIntervalNs));
  }

  void Stop(v1::Totals& /*totals*/) override { SendGathered(); }

 private:
  // Whether all that the cgroup's accounts cover is in the target, and the caller's to see.
  bool CoversAllOf(const std::string& cgroup) const {
    const Target& target = context_.target;
    if (target.per_task() || !context_.session.target().name().empty()) return false;
    if (target.kind == Target::kCgroup && target.cgroup_path != "/")
      return (cgroup + "/").starts_with(target.cgroup_path + "/");
    return PermissionsOf(context_.caller).see_other_tasks ||
           PlacementOf(cgroup).owner == context_.caller.uid;
  }

  // Nothing if they cannot be read, as from another cgroup namespace.
  std::optional<CgroupTimes> ReadCgroupTimes(const std::string& cgroup,
                                             const CgroupTimes* before) const {
    const std::string folder = mount_ + cgroup;
    const SmallFile stat(AT_FDCWD, folder + "/cpu.stat");
    if (stat.text().empty()) return std::nullopt;
    const uint64_t cpu_ns = stat.NumberAfter("usage_usec ") * kMicrosecond;
    // A stall ends with its task running, and is counted then at the latest.
    if (before != nullptr && (*before)[0] == cpu_ns) return *before;
    const auto stall_ns = [&](const char* file) {
      return SmallFile(AT_FDCWD, folder + file).NumberAfter("total=") * kMicrosecond;
    };
    return CgroupTimes{cpu_ns, stat.NumberAfter("throttled_usec ") * kMicrosecond,
                       stall_ns("/cpu.pressure"), stall_ns("/memory.pressure"),
                       stall_ns("/io.pressure")};
  }

  // Each new cgroup gets a higher one.
  uint64_t IdOf(const std::string& cgroup) const {
    struct stat folder{};
    return stat((mount_ + cgroup).c_str(), &folder) == 0 ? folder.st_ino : 0;
  }

  uint64_t* AddRow(BatchBuilder::TableId table, pid_t pid, pid_t tid, std::string_view comm,
                   uint64_t elapsed_ns) {
    const uint64_t cells[] = {read_ns_,
                              0,
                              static_cast<uint64_t>(pid),
                              static_cast<uint64_t>(tid),
                              context_.builder.String(comm),
                              elapsed_ns};
    return std::ranges::copy(cells, context_.builder.AddRow(table)).out;
  }

  void AddProcess(pid_t pid, const ProcessAccount& process, uint64_t elapsed_ns) {
    const uint64_t cells[] = {process.recent.cpu_ns, process.recent.runqueue_ns,
                              process.threads.size(), process.resident_bytes};
    uint64_t* const rest =
        std::ranges::copy(cells, AddRow(processes_table_, pid, pid, process.comm, elapsed_ns)).out;
    if (is_kept_) {
      rest[0] = process.recent_disk.read;
      rest[1] = process.recent_disk.written;
    }
    if (context_.spec.usage().no_threads()) return;
    for (const auto& [tid, thread] : process.threads) {
      if (process.recent.cpu_ns == 0) break;
      if (thread.recent.cpu_ns == 0) continue;
      uint64_t* cell = AddRow(threads_table_, pid, tid, thread.comm, elapsed_ns);
      cell[0] = thread.recent.cpu_ns;
      cell[1] = thread.recent.runqueue_ns;
    }
  }

  struct CgroupChange {
    // One of its processes.
    pid_t pid = 0;
    std::string_view comm;
    CgroupTimes times{};
    uint64_t memory_bytes = 0;
  };

  void AddCgroups(const std::map<std::string, CgroupChange>& changes, uint64_t elapsed_ns) {
    for (const auto& [cgroup, change] : changes) {
      uint64_t* cell = AddRow(cgroups_table_, change.pid, change.pid, change.comm, elapsed_ns);
      std::ranges::copy(change.times, cell);
      uint64_t memory_bytes = change.memory_bytes;
      // The kernel's CPU time for a unit includes the containers in it, which have their own rows.
      const std::string below = cgroup + "/";
      for (auto inner = changes.lower_bound(below);
           inner != changes.end() && inner->first.starts_with(below); ++inner) {
        cell[0] -= std::min(cell[0], inner->second.times[0]);
        memory_bytes -= std::min(memory_bytes, inner->second.memory_bytes);
      }
      if (is_kept_) cell[change.times.size()] = memory_bytes;
      context_.builder.FlushIfFull();
    }
  }

  void Read(bool sends) {
    const uint64_t now_ns = NowNs();
    const uint64_t elapsed_ns = now_ns - std::exchange(read_ns_, now_ns);
    accounts_.Read(ListTargetMembers(context_.caller, context_.target));
    std::map<std::string, CgroupTimes> cgroups;
    std::map<std::string, CgroupChange> changes;
    uint64_t newest_id = newest_cgroup_id_;
    for (const auto& [pid, process] : accounts_.all()) {
      if (!process.is_visible) continue;
      context_.builder.FlushIfFull();
      if (sends) AddProcess(pid, process, elapsed_ns);
      const std::string& cgroup = process.workload_cgroup;
      if (cgroup.empty() || cgroups.contains(cgroup) || !CoversAllOf(cgroup)) continue;
      const auto before = cgroups_.find(cgroup);
      const bool is_known = before != cgroups_.end();
      const auto now = ReadCgroupTimes(cgroup, is_known ? &before->second : nullptr);
      if (!now) continue;
      cgroups[cgroup] = *now;
      // A unit that has restarted has a new cgroup of the same name.
      const bool goes_on = is_known && (*now)[0] >= before->second[0];
      const uint64_t id = goes_on ? 0 : IdOf(cgroup);
      newest_id = std::max(newest_id, id);
      const bool is_new = id > newest_cgroup_id_ && (*now)[0] <= elapsed_ns * cpus_;
      if (!sends || (!goes_on && !is_new)) continue;
      CgroupChange& change = changes[cgroup] = {pid, process.comm, *now};
      for (size_t i = 0; goes_on && i < now->size(); ++i)
        change.times[i] -= std::min(change.times[i], before->second[i]);
      if (is_kept_) {
        change.memory_bytes = SmallFile(AT_FDCWD, mount_ + cgroup + "/memory.current").NumberAt(0);
      }
    }
    AddCgroups(changes, elapsed_ns);
    cgroups_ = std::move(cgroups);
    newest_cgroup_id_ = newest_id;
    if (sends) context_.builder.Flush(now_ns + 1);
  }

  const SourceContext context_;
  const uint64_t interval_ns_;
  const std::string mount_;
  const bool is_kept_;
  BatchBuilder::TableId processes_table_ = 0;
  BatchBuilder::TableId threads_table_ = 0;
  BatchBuilder::TableId cgroups_table_ = 0;
  ProcessAccounts accounts_;
  std::map<std::string, CgroupTimes> cgroups_;
  // All the time of a cgroup that is newer than this was used since the last reading.
  uint64_t newest_cgroup_id_ = 0;
  const uint64_t cpus_ = PresentCpus().size();
  uint64_t read_ns_ = 0;
  // kNever while it is paused.
  uint64_t next_ns_ = kNever;
};

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  RETURN_IF_ERROR(CheckInterval(context.spec.usage().interval_ns()));
  if (context.target.kind == Target::kThreads || !context.target.cpus.empty()) {
    return Invalid("usage is accounted for whole processes, on all CPUs");
  }
  return std::make_unique<UsageSource>(context);
}

const Registered<SourceKind> kUsage({.kind = v1::SourceSpec::kUsage,
                                     .create = Create,
                                     .needs_target = [](const v1::SourceSpec&) { return false; }});

RowMetric SecondsOf(std::string_view row_type, std::string_view field, std::string_view name,
                    std::string_view help) {
  return {name, help, row_type, "account", "", field, 1e-9};
}

const Registered<RowMetric> kCpu(SecondsOf(kCgroupUsageType, "cpu_ns", "tracerd_cpu_seconds_total",
                                           "CPU time of units and containers."));
const Registered<RowMetric> kRunqueue(SecondsOf(kProcessUsageType, "runqueue_ns",
                                                "tracerd_runqueue_seconds_total",
                                                "Time that threads waited for a CPU."));
const Registered<RowMetric> kThrottled(SecondsOf(kCgroupUsageType, "throttled_ns",
                                                 "tracerd_throttled_seconds_total",
                                                 "Time held back by a limit on CPU time."));
const Registered<RowMetric> kMemory(SecondsOf(kCgroupUsageType, "memory_stall_ns",
                                              "tracerd_memory_stall_seconds_total",
                                              "Time for which some task waited for memory."));
const Registered<RowMetric> kIo(SecondsOf(kCgroupUsageType, "io_stall_ns",
                                          "tracerd_io_stall_seconds_total",
                                          "Time for which some task waited for I/O."));

}  // namespace
}  // namespace tracerd::sources::usage
