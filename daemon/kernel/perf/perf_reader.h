// Opens sampling events on any target, and hands out their records in time order. A source that is
// built on it forwards its own calls:
//
//   StatusOr<uint64_t> Drain(uint64_t now_ns) override {
//     const uint64_t next_ns = reader_->Drain(now_ns, *this);     // calls OnSample
//     builder_.Flush(reader_->watermark_ns());
//     return next_ns;
//   }
//
// Create it and call it on the session's thread.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/perf/perf_open.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/source/source.h"
#include "daemon/tasks/task_table.h"
#include "lib/base/units.h"
#include "lib/perf/perf_sample.h"

namespace tracerd::inline perf {

class SampleHook;

struct PerfEventRequest {
  // For messages.
  std::string name;
  // Give the type, the config, the period or frequency, and the sample_type bits that you need
  // beyond time, CPU and task. The reader sets the clock, `disabled`, `inherit`, `enable_on_exec`
  // and the side-band bits, and clamps a frequency. For scope `own` it takes out kernel callchains,
  // interrupt registers and physical addresses, and keeps hardware events to user mode.
  // An event with no period takes no samples: a group's leader, or a dummy with `context_switch`.
  perf_event_attr attr{};
  // Joins the group of the nearest earlier event that does not set this.
  bool joins_group = false;
  // Not inherited: only for the threads that exist now.
  bool no_inherit = false;
  // For a cgroup target: the event sees every task on the CPU, and the sink must filter them.
  bool beyond_cgroup = false;
  // Only on these CPUs, for a PMU that the others lack. Empty: all.
  std::vector<uint32_t> cpus;
  // Opening an event on a uprobe plants its breakpoints, so only OpenUprobes does. Leave its config
  // at 0.
  bool is_uprobe = false;
  // Called with each new fd, such as to set a filter.
  std::function<Status(int fd)> prepare;

  // The reader sets these: the hook, if it serves this event, and the fd of a BPF program that runs
  // before each sample.
  SampleHook* hook = nullptr;
  int program = -1;
};

class EventFilter;

struct PerfRequest {
  // With none, the reader only keeps its tasks() up to date.
  std::vector<PerfEventRequest> events;
  // Stacks need kCodeMappings; data addresses need kAllMappings.
  TaskTable::Mappings mappings = TaskTable::kNoMappings;
  // As for SourceContext::BufferBytes.
  uint64_t default_total_bytes = 32 * kMiB;
  uint64_t min_bytes = 256 * kKiB;
  uint64_t max_bytes = 16 * kMiB;
  // The longest that a record waits in a ring that is not filling.
  uint64_t drain_interval_ns = 100 * kMillisecond;
  // For scope `host` and processes with very many threads, CPU-wide events may stand in for
  // per-task ones. Other tasks' records are then left out, but count in the kernel's losses.
  bool may_widen = false;
  // On a target that switches context very often, filtered clocks on each CPU may stand in for
  // those on each task.
  bool spares_switches = false;
  // For scope `host`: use CPU-wide events however few threads there are.
  bool cpu_wide = false;
  // An EventFilter may stand in for per-task events that would take many fds. For uprobes, it needs
  // the number of their sites.
  bool may_filter = true;
  size_t uprobe_sites = 0;
  // Wake for each fork, exec and exit.
  bool wants_changes_at_once = false;
  // Check the caller's access to each task even without events, for those who ask Withholds.
  bool always_checks_tasks = false;
};

// One generation of the request's uprobe events, opened and closed together (a "planting").
struct UprobeSet {
  // Not 0.
  uint32_t number = 0;
  // Maps an event's index in the request to its tracepoint id. Events not listed are not opened.
  std::map<size_t, uint64_t> tracepoints;
  bool follows_children = true;
  // The kernel enables the events at the thread's next exec.
  bool at_exec = false;
};

// A PERF_RECORD_SWITCH, from an event with `context_switch`.
struct PerfSwitch {
  uint64_t time_ns = 0;
  uint32_t cpu = 0;
  pid_t pid = 0;
  pid_t tid = 0;
  bool out = false;
  // The thread left the CPU while it was still runnable.
  bool preempted = false;
};

// Receives a PerfReader's records. Losses and notes go to the builder, unless OnLoss and OnNote are
// overridden.
class PerfSink {
 public:
  explicit PerfSink(BatchBuilder& builder) : sink_builder_(builder) {}
  virtual ~PerfSink() = default;

  // During these calls the reader's tasks() are as they were at the record's time.
  virtual void OnSample(const PerfSample& sample) = 0;
  virtual void OnSwitch(const PerfSwitch& /*change*/) {}
  virtual void OnChange(const TaskChange& /*change*/) {}

  // Samples that the kernel could not store; no `count` if their number is unknown.
  virtual void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) {
    sink_builder_.AddLoss(kKernelStage, count, time_ns, cpu);
  }
  virtual void OnNote(std::string_view code, std::string_view text) {
    sink_builder_.AddNote(code, text);
  }

 private:
  BatchBuilder& sink_builder_;
};

class PerfReader {
 public:
  // Acquires everything or nothing, quotas included. It adds buffer_bytes, buffer_bytes.cpuN, fds
  // and attach to the grant, with a note for whatever is less than was asked for. ErrnoOf an error
  // is that of perf_event_open, so a caller can try again with other attributes.
  static StatusOr<std::unique_ptr<PerfReader>> Open(const SourceContext& context,
                                                    PerfRequest request);
  virtual ~PerfReader() = default;

  // As for a Source. A pause closes events on tracepoints, which cost time even while disabled.
  virtual Status Start() = 0;
  virtual Status Pause() = 0;
  virtual void AddWakeups(std::vector<int>& fds) const = 0;
  // Hands out no record later than `now_ns`, which may be in the past. Returns the time by which it
  // wants to be called again.
  virtual uint64_t Drain(uint64_t now_ns, PerfSink& sink) = 0;
  // Drains the rest, then reports the loss that the kernel counted and wrote no record of. The
  // totals are lost_with_room, side_band_lost, throttled and withheld, where they are not 0.
  virtual void Stop(PerfSink& sink, v1::Totals& totals) = 0;

  // Opens the set's events, disabled, on a thread and its future threads; or on every CPU if `tid`
  // is -1. The caller takes the quota for their fds.
  virtual Status OpenUprobes(const UprobeSet& set, pid_t tid) = 0;
  virtual Status EnableUprobes(uint32_t set) = 0;
  virtual void CloseUprobes(uint32_t set) = 0;
  // Null unless the events are behind a filter, whose program then records the hits of uprobes.
  virtual const EventFilter* filter() const = 0;
  // The processes of a target of processes, as of the last Drain.
  virtual std::vector<pid_t> ListProcesses() const = 0;
  // Whether the process's records are left out, since the caller may no longer trace it.
  virtual bool Withholds(pid_t pid) const = 0;

  // Every record up to this time has been handed out, except those that arrive late.
  virtual uint64_t watermark_ns() const = 0;
  // The reference lasts as long as the reader.
  virtual TaskTable& tasks() = 0;
  // Whether the records of a thread in tasks() are handed out.
  virtual bool Covers(pid_t pid, pid_t tid) const = 0;
  // What the event was really opened with.
  virtual const perf_event_attr& attr(size_t event) const = 0;
  // Null unless some event takes user stacks, and can have a BPF program.
  virtual const std::shared_ptr<SampleHook>& hook() const = 0;
};

}  // namespace tracerd::inline perf
