#include "daemon/kernel/tracefs/recorder.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>

#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/target_threads.h"
#include "daemon/policy/permissions.h"
#include "lib/base/units.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::inline tracefs {
namespace {

constexpr uint64_t kDefaultTotalBytes = 32 * kMiB;
// The kernel allocates buffers under a lock that all tracing shares, at about a millisecond for a
// MiB. So a recorder that has to queue behind many others asks for less.
constexpr int kLongestQueue = 8;
constexpr uint64_t kQueuedTotalBytes = 4 * kMiB;
constexpr uint64_t kMinDefaultBytes = 256 * kKiB;
constexpr uint64_t kMaxDefaultBytes = 16 * kMiB;
constexpr uint64_t kBookkeepingBytes = 256 * kKiB;
// The kernel gives every online CPU a buffer, traced or not.
constexpr uint64_t kUnusedBytes = 4 * kKiB;
// How long a CPU may take from stamping a record to committing it, before the record is late.
constexpr uint64_t kOrderSlackNs = 20 * kMillisecond;

// Hexadecimal, in groups of 32 CPUs.
std::string CpuMask(const std::vector<uint32_t>& cpus) {
  std::vector<uint32_t> words(std::ranges::max(cpus) / 32 + 1);
  for (const uint32_t cpu : cpus) words[words.size() - 1 - cpu / 32] |= 1U << cpu % 32;
  return fmt::format("{:x}", fmt::join(words, ","));
}

std::string SizeFile(uint32_t cpu) { return fmt::format("per_cpu/cpu{}/buffer_size_kb", cpu); }

Status Resize(const Instance& instance, const std::string& file, uint64_t bytes) {
  const Status status = instance.Write(file, std::to_string((bytes + kKiB - 1) / kKiB));
  if (ErrnoOf(status) != ENOMEM) return status;
  return Exhausted("the kernel has no memory for a buffer of {}: ask for less with --buffer-size",
                   FormatSize(bytes));
}

// After a refusal, the file holds the expression, a line with a caret, and "parse_error: WHY".
Status ExplainFilter(const Status& refusal, std::string_view filter, std::string_view file) {
  constexpr std::string_view kMark = "parse_error: ";
  const std::vector<std::string_view> lines = Lines(file);
  if (lines.size() < 3 || !lines[2].starts_with(kMark)) return refusal;
  return Invalid("{}", PointAt(filter, std::min(lines[1].find('^'), filter.size()),
                               "the kernel says: " + Printable(lines[2].substr(kMark.size()))));
}

}  // namespace

Recorder::Recorder(const SourceContext& context, const RecorderOptions& options)
    : context_(context),
      options_(options),
      default_total_bytes_(std::min(
          kDefaultTotalBytes, context.quotas.Available(context.caller, Resource::kBuffer) / 2)) {}

// The instance may wait for its removal. Probes and tracers cost the host even while it is off.
Recorder::~Recorder() {
  if (std::ranges::any_of(events_, IsOwnedName, &Tracepoint::system)) {
    instance_->Write("events/enable", "0").IgnoreError();
  }
  if (has_tracer_) RemoveTracer().IgnoreError();
}

StatusOr<std::unique_ptr<Recorder>> Recorder::Create(const SourceContext& context,
                                                     const RecorderOptions& options,
                                                     std::unique_ptr<Instance> instance) {
  RETURN_IF_ERROR(
      RequirePermission(context.caller, &Permissions::use_tracefs, "tracing through tracefs"));
  if (!InFirstPidNamespace()) {
    return Unsupported(
        "tracefs knows tasks only by the host's ids, and tracerd is in a pid "
        "namespace: run it in the host's");
  }
  std::unique_ptr<Recorder> recorder(new Recorder(context, options));
  static std::atomic<int> starting = 0;
  const absl::Cleanup leave_queue = [] { --starting; };
  if (++starting > kLongestQueue) recorder->ShrinkDefaultBuffers();
  const std::vector<uint32_t> online = OnlineCpus();
  uint64_t total_bytes = 0;
  for (const uint32_t cpu : PossibleCpus()) {
    if (!options.bookkeeping && !context.target.HasCpu(cpu)) continue;
    const bool is_online = std::ranges::find(online, cpu) != online.end();
    (is_online ? recorder->cpus_ : recorder->awaited_cpus_).push_back(cpu);
    // Capped, so that absurd sizes are refused and cannot wrap around.
    if (is_online) total_bytes += std::min(recorder->WantedBytes(cpu), uint64_t{1} << 48);
  }
  if (recorder->cpus_.empty()) return Failed("none of the target's CPUs is online");
  ASSIGN_OR_RETURN(recorder->allowances_.emplace_back(),
                   context.quotas.Acquire(context.caller, Resource::kBuffer, total_bytes));
  ASSIGN_OR_RETURN(
      recorder->allowances_.emplace_back(),
      context.quotas.Acquire(context.caller, Resource::kFds, recorder->cpus_.size() + 2));
  {
    // Each of these steps takes the same lock in the kernel. Many sessions start sooner if each
    // does them all in one turn. Users queue apart, so that one's many do not hold up another's.
    static std::array<std::mutex, 61> queues;
    const std::lock_guard turn(queues[context.caller.uid % queues.size()]);
    if (instance == nullptr) {
      ASSIGN_OR_RETURN(instance, Instance::Create());
    }
    recorder->instance_ = std::move(instance);
    RETURN_IF_ERROR(recorder->SetUp());
    RETURN_IF_ERROR(recorder->SizeBuffers(online));
    // Only now, since the kernel waits for a grace period to resize a buffer that is off.
    RETURN_IF_ERROR(recorder->instance_->Write("tracing_on", "0"));
  }
  // Outside the turn, since a target can hold up a read of its files in /proc.
  RETURN_IF_ERROR(recorder->ScopeToTasks());
  if (!options.bookkeeping) recorder->ReportBuffers(recorder->cpus_);
  ASSIGN_OR_RETURN(recorder->reader_,
                   InstanceReader::Create(*recorder->instance_, options.kernel_stacks));
  return recorder;
}

// A new instance copies the options of the top level, so each that matters is set here.
Status Recorder::SetUp() {
  const bool follow = options_.follow_forks && context_.target.kind != Target::kThreads;
  const std::pair<std::string_view, bool> settings[] = {
      // Only an overwriting buffer marks the place of a loss.
      {"overwrite", true},
      {"markers", false},
      {"record-tgid", false},
      {"userstacktrace", false},
      {"stacktrace", options_.kernel_stacks && !options_.functions},
      {"event-fork", follow && !options_.functions},
      {"function-fork", follow && options_.functions}};
  for (const auto& [name, on] : settings) RETURN_IF_ERROR(instance_->SetOption(name, on));
  RETURN_IF_ERROR(instance_->Write("trace_clock", "mono"));
  RETURN_IF_ERROR(instance_->Write("buffer_percent", "25"));
  if (!options_.bookkeeping && !context_.target.cpus.empty()) {
    std::vector<uint32_t> cpus = cpus_;
    cpus.insert(cpus.end(), awaited_cpus_.begin(), awaited_cpus_.end());
    RETURN_IF_ERROR(instance_->Write("tracing_cpumask", CpuMask(cpus)));
  }
  return OkStatus();
}

uint64_t Recorder::WantedBytes(uint32_t cpu) const {
  if (options_.bookkeeping) return kBookkeepingBytes;
  if (!context_.target.HasCpu(cpu)) return kUnusedBytes;
  return context_.BufferBytes(cpu, default_total_bytes_, kMinDefaultBytes, kMaxDefaultBytes);
}

void Recorder::ShrinkDefaultBuffers() {
  const auto total_bytes = [this] {
    uint64_t bytes = 0;
    for (const uint32_t cpu : context_.Cpus()) bytes += WantedBytes(cpu);
    return bytes;
  };
  const uint64_t usual_bytes = total_bytes();
  default_total_bytes_ = std::min(default_total_bytes_, kQueuedTotalBytes);
  if (total_bytes() == usual_bytes) return;
  *context_.grant.add_notes() = MakeNote(
      "smaller_buffers",
      fmt::format(
          "the kernel buffers are {} in all, not {}, since many traces are starting at once",
          FormatSize(total_bytes()), FormatSize(usual_bytes)));
}

Status Recorder::SizeBuffers(const std::vector<uint32_t>& cpus) {
  // Each resize holds a global lock, so the smallest size is set for all CPUs at once.
  std::map<uint64_t, std::vector<uint32_t>> by_size;
  for (const uint32_t cpu : cpus) by_size[WantedBytes(cpu)].push_back(cpu);
  RETURN_IF_ERROR(Resize(*instance_, "buffer_size_kb", by_size.begin()->first));
  if (by_size.size() == 1 && context_.session.buffers().per_cpu().empty()) {
    common_bytes_ = by_size.begin()->first;
  }
  by_size.erase(by_size.begin());
  for (const auto& [bytes, sized] : by_size) {
    for (const uint32_t cpu : sized) RETURN_IF_ERROR(Resize(*instance_, SizeFile(cpu), bytes));
  }
  return OkStatus();
}

void Recorder::ReportBuffers(const std::vector<uint32_t>& cpus) {
  uint64_t total_bytes = 0;
  for (const uint32_t cpu : cpus) {
    const std::string text = instance_->Read(SizeFile(cpu)).value_or("");
    const uint64_t bytes = ParseInteger<uint64_t>(Trim(text)).value_or(0) * kKiB;
    SetProperty(context_.grant.mutable_properties(), fmt::format("buffer_bytes.cpu{}", cpu), bytes);
    total_bytes += bytes;
  }
  SetProperty(context_.grant.mutable_properties(), "buffer_bytes", total_bytes);
}

Status Recorder::ScopeToTasks() {
  if (context_.target.kind == Target::kHost) return OkStatus();
  return ListThreadsIn(*instance_, options_.functions ? "set_ftrace_pid" : "set_event_pid",
                       context_);
}

Status Recorder::Enable(const Tracepoint& tracepoint, std::string_view filter) {
  if (!Trim(filter).empty()) {
    RETURN_IF_ERROR(CheckFilterText(filter));
    const std::string file = tracepoint.path("filter");
    if (const Status status = instance_->Write(file, filter); !status.ok()) {
      return ExplainFilter(status, filter, instance_->Read(file).value_or(""));
    }
  }
  RETURN_IF_ERROR(instance_->Write(tracepoint.path("enable"), "1"));
  events_.push_back(tracepoint);
  return OkStatus();
}

Status Recorder::SetTracer(std::string_view tracer) {
  RETURN_IF_ERROR(instance_->Write("current_tracer", tracer));
  tracer_ = tracer;
  has_tracer_ = true;
  // In some kernels, function_graph heeds a list of tasks only if it is written afterwards.
  return tracer == "function_graph" ? ScopeToTasks() : OkStatus();
}

Status Recorder::Resume() {
  for (const Tracepoint& event : events_) {
    RETURN_IF_ERROR(instance_->Write(event.path("enable"), "1"));
  }
  return tracer_.empty() ? OkStatus() : SetTracer(std::string(tracer_));
}

Status Recorder::Suspend(RecordSink& sink) {
  RETURN_IF_ERROR(Pause());
  suspended_ = true;
  if (tracer_.empty()) return instance_->Write("events/enable", "0");
  // Setting a tracer empties the buffers and their counts, so reading starts afresh too.
  RETURN_IF_ERROR(ReadTheRest(sink));
  const Status removed = RemoveTracer();
  started_ = false;
  ASSIGN_OR_RETURN(reader_, InstanceReader::Create(*instance_, options_.kernel_stacks));
  return removed;
}

Status Recorder::Start() {
  const bool resumes = std::exchange(suspended_, false);
  if (resumes) RETURN_IF_ERROR(Resume());
  if (!std::exchange(started_, true)) {
    for (const uint32_t cpu : cpus_) RETURN_IF_ERROR(reader_->AddCpu(cpu));
    if (context_.target.from_exec && !options_.bookkeeping && !resumes) {
      // An exec renames its task just after the point at which perf's enable_on_exec acts.
      exec_trigger_ = fmt::format("traceon:1 if common_pid == {}\n", context_.target.ids.front());
      return instance_->Write(kExecTriggerFile, exec_trigger_);
    }
  }
  return instance_->Write("tracing_on", "1");
}

Status Recorder::DisarmExecTrigger() {
  if (exec_trigger_.empty()) return OkStatus();
  return instance_->Write(kExecTriggerFile, "!" + std::exchange(exec_trigger_, ""));
}

bool Recorder::IsOn() const { return instance_->Read("tracing_on").value_or("").starts_with('1'); }

Status Recorder::Pause() {
  // Removing a trigger waits for a grace period, and one that has fired does no more.
  if (IsOn()) exec_trigger_.clear();
  RETURN_IF_ERROR(DisarmExecTrigger());
  return instance_->Write("tracing_on", "0");
}

// The kernel makes a CPU's buffer when it first comes online, and keeps it when it goes offline.
Status Recorder::AddNewCpus(const std::vector<uint32_t>& with_buffers) {
  if (!started_) return OkStatus();
  for (const uint32_t cpu : with_buffers) {
    if (std::ranges::count(awaited_cpus_, cpu) == 0) continue;
    const Status added = reader_->AddCpu(cpu);
    if (IsPassingBufferError(ErrnoOf(added))) continue;
    RETURN_IF_ERROR(added);
    std::erase(awaited_cpus_, cpu);
    cpus_.push_back(cpu);
    const StatusOr<uint64_t> bytes = SizeNewBuffer(cpu);
    if (options_.bookkeeping) continue;
    context_.builder.AddNote(
        "cpu_online", fmt::format("CPU {} came online, and is traced with a buffer of {}", cpu,
                                  bytes.ok() ? FormatSize(*bytes) : "the kernel's choosing"));
  }
  return OkStatus();
}

// A resize stops recording on every CPU, and the kernel does not count the events that this drops.
// So the buffer is left as the kernel made it whenever that will do.
StatusOr<uint64_t> Recorder::SizeNewBuffer(uint32_t cpu) {
  uint64_t bytes = common_bytes_.value_or(WantedBytes(cpu));
  StatusOr<Allowance> allowance =
      context_.quotas.Acquire(context_.caller, Resource::kBuffer, bytes);
  if (allowance.ok()) {
    allowances_.push_back(*std::move(allowance));
  } else if (!options_.bookkeeping) {
    bytes = kUnusedBytes;
  }
  if (bytes == common_bytes_ || options_.bookkeeping) return bytes;
  common_bytes_.reset();
  const Status resized = Resize(*instance_, SizeFile(cpu), bytes);
  if (IsOn()) context_.builder.AddLoss(kKernelStage, std::nullopt, NowNs());
  RETURN_IF_ERROR(resized);
  return bytes;
}

StatusOr<uint64_t> Recorder::Drain(uint64_t now_ns, RecordSink& sink) {
  if (!awaited_cpus_.empty()) RETURN_IF_ERROR(AddNewCpus(OnlineCpus()));
  RETURN_IF_ERROR(reader_->Drain(now_ns, options_.bookkeeping ? 0 : kOrderSlackNs, sink));
  return reader_->watermark_ns();
}

Status Recorder::Stop(RecordSink& sink) {
  RETURN_IF_ERROR(Pause());
  return ReadTheRest(sink);
}

Status Recorder::ReadTheRest(RecordSink& sink) {
  if (!awaited_cpus_.empty()) {
    // A CPU may have come and gone between two drains.
    std::vector<uint32_t> unread = PresentCpus();
    std::erase_if(unread, [this](uint32_t cpu) {
      return std::ranges::count(awaited_cpus_, cpu) == 0 || !reader_->HasEntries(cpu);
    });
    RETURN_IF_ERROR(AddNewCpus(unread));
  }
  return reader_->Finish(sink);
}

Status Recorder::RemoveTracer() {
  // The tracer cannot change while a pipe is open.
  reader_.reset();
  has_tracer_ = false;
  return instance_->Write("current_tracer", "nop");
}

}  // namespace tracerd::inline tracefs
