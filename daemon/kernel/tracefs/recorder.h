// A tracefs instance that is set up for a session: its buffers, CPUs, tasks and clock. For scope
// `host` only, since pid lists in tracefs are no security boundary.
//
//   ASSIGN_OR_RETURN(recorder_, Recorder::Create(context, {}));
//   RETURN_IF_ERROR(recorder_->Enable(probe.tracepoint()));
//
// Then pass on the calls of Source. Declare it after its probes, so that it is destroyed first.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/kernel/tracefs/instance.h"
#include "daemon/kernel/tracefs/instance_reader.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "daemon/source/source.h"

namespace tracerd::inline tracefs {

// Where a recorder puts the trigger that starts it at a command's exec.
inline constexpr char kExecTriggerFile[] = "events/task/task_rename/trigger";

struct RecorderOptions {
  // What is recorded: events, or else the output of a function tracer.
  bool functions = false;
  bool kernel_stacks = false;
  // Whether a target of processes includes their new threads and children.
  bool follow_forks = true;
  // For a helper instance such as TaskWatch's: it has small buffers on every CPU, records from
  // before a command's exec, passes records on without delay, and is left out of the grant.
  bool bookkeeping = false;
};

class Recorder {
 public:
  // Takes its buffers from the caller's quota, and puts their sizes in the grant. Without
  // `instance` it makes a private one.
  static StatusOr<std::unique_ptr<Recorder>> Create(const SourceContext& context,
                                                    const RecorderOptions& options,
                                                    std::unique_ptr<Instance> instance = nullptr);
  ~Recorder();

  const Instance& instance() const { return *instance_; }

  // `filter` is in the kernel's syntax, and is applied by the kernel.
  Status Enable(const Tracepoint& tracepoint, std::string_view filter = "");

  // Chooses "function" or "function_graph". Set its filters first.
  Status SetTracer(std::string_view tracer);

  // If the target is `from_exec`, the first call only arms a trigger, and recording begins at the
  // exec.
  Status Start();
  Status Pause();
  // Pauses, and takes the events or the tracer out of the kernel until the next Start.
  Status Suspend(RecordSink& sink);
  void AddWakeups(std::vector<int>& fds) const { reader_->AddWakeups(fds); }
  // Passes on what is ready, and returns a watermark for BatchBuilder::Flush. Call it again within
  // kDrainPeriodNs.
  StatusOr<uint64_t> Drain(uint64_t now_ns, RecordSink& sink);
  // Stops recording, passes on the rest, and reconciles loss with the kernel's counts.
  Status Stop(RecordSink& sink);
  // After Stop, for a tracer that must be off before the summary. No other call may follow.
  Status RemoveTracer();

  static constexpr uint64_t kDrainPeriodNs = 50 * kMillisecond;

 private:
  Recorder(const SourceContext& context, const RecorderOptions& options);

  uint64_t WantedBytes(uint32_t cpu) const;
  void ShrinkDefaultBuffers();
  Status SizeBuffers(const std::vector<uint32_t>& cpus);
  Status SetUp();
  Status ScopeToTasks();
  void ReportBuffers(const std::vector<uint32_t>& cpus);
  Status AddNewCpus(const std::vector<uint32_t>& with_buffers);
  StatusOr<uint64_t> SizeNewBuffer(uint32_t cpu);
  Status ReadTheRest(RecordSink& sink);
  bool IsOn() const;
  Status DisarmExecTrigger();
  Status Resume();

  const SourceContext context_;
  const RecorderOptions options_;
  uint64_t default_total_bytes_ = 0;
  std::vector<Allowance> allowances_;
  std::unique_ptr<Instance> instance_;
  // Declared after `instance_`, since an instance cannot be removed while its files are open.
  std::unique_ptr<InstanceReader> reader_;
  // The target's CPUs that have buffers, and those that have not been online yet.
  std::vector<uint32_t> cpus_;
  std::vector<uint32_t> awaited_cpus_;
  // Set while all buffers have one size. The kernel then gives a new CPU's buffer that size too,
  // and otherwise two pages.
  std::optional<uint64_t> common_bytes_;
  bool started_ = false;
  bool suspended_ = false;
  std::vector<Tracepoint> events_;
  std::string tracer_;
  // False while that tracer is out of the kernel.
  bool has_tracer_ = false;
  std::string exec_trigger_;
};

}  // namespace tracerd::inline tracefs
