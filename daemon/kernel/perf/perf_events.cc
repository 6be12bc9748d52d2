#include "daemon/kernel/perf/perf_events.h"

#include <sys/resource.h>
#include <unistd.h>

#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/perf/attach.h"
#include "daemon/kernel/perf/perf_plan.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"
#include "daemon/tasks/target_size.h"
#include "lib/perf/perf_attr.h"
#include "lib/stream/schema.h"

namespace tracerd::inline perf {
namespace {

constexpr uint64_t kMaxRingBytes = kGiB;
constexpr uint64_t kSideBandTotalBytes = 8 * kMiB;
// Beyond this many, per-task events take long to open and much of the quota.
constexpr size_t kManyPerTaskFds = 4096;
// Fewer cost a target about 1% of a CPU.
constexpr uint64_t kManySwitchesPerSecond = 5000;
// Two rings, and the clock of a CPU-wide reader.
constexpr size_t kFixedFdsPerCpu = 3;

uint64_t BytesOf(const RingSizes& sizes) { return sizes.sample_bytes + sizes.side_band_bytes; }

Status ExplainLockedMemory(const Status& status) {
  if (ErrnoOf(status) != EPERM) return status;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return Exhausted(
      "even the smallest perf buffers are over the limit on locked memory (RLIMIT_MEMLOCK is {}); "
      "give the daemon CAP_IPC_LOCK, or raise its LimitMEMLOCK or kernel.perf_event_mlock_kb",
      FormatSize(limit.rlim_cur));
}

}  // namespace

Status PerfEvents::Open(TaskTable& tasks) {
  const Target& target = context_.target;
  if (target.kind == Target::kNone) return Invalid("sampling needs a target");
  if (!target.per_task())
    RETURN_IF_ERROR(
        RequirePermission(context_.caller, &Permissions::use_cpu_wide_events, "a CPU-wide event"));
  if (context_.Cpus().empty()) return Failed("none of the target's CPUs is online");
  ASSIGN_OR_RETURN(allowances_.emplace_back(),
                   context_.quotas.Acquire(context_.caller, Resource::kSampleRate,
                                           SampleRateOf(request_.events)));
  const Status no_filter = ChooseAttachment();
  WidenClocksIfCheaper();
  for (PerfEventRequest& event : request_.events) {
    event.attr.inherit &= per_task_ && !clock_filter_;
    event.attr.inherit_thread = event.attr.inherit && target.children == Target::kNoChildren;
    event.attr.enable_on_exec &= per_task_;
    // A uprobe traps on every CPU, so each has a ring, to show what the probes cost.
    if (HasUprobes() && !event.is_uprobe) event.cpus = target.cpus;
  }
  // Tasks change on any CPU, whichever ones are sampled. A task's event can wait on an offline
  // CPU, but cannot be added later to children that have inherited the others.
  const bool has_task_events = per_task_ || (target.kind == Target::kCgroup && HasUprobes());
  const std::vector<uint32_t> online = OnlineCpus();
  RETURN_IF_ERROR(MapRings(has_task_events ? PresentCpus() : online));
  if (per_task_) {
    for (const PerfCpu& cpu : cpus_) cpu.OpenHookOutput(hook_.get());
    const Status attached = AttachPerTask();
    if (absl::IsResourceExhausted(attached) && !no_filter.ok()) {
      return Exhausted("{}. A BPF filter would take fewer, but: {}", MessageOf(attached),
                       MessageOf(no_filter));
    }
    RETURN_IF_ERROR(attached);
  } else {
    RETURN_IF_ERROR(TakeFds(1, 1));
    for (PerfCpu& cpu : cpus_) {
      if (std::ranges::binary_search(online, cpu.number())) RETURN_IF_ERROR(OpenWide(cpu));
    }
    if (filter_) RETURN_IF_ERROR(filter_->Follow());
  }
  LoadTasks(tasks);
  Describe();
  return OkStatus();
}

bool PerfEvents::HasUprobes() const {
  return std::ranges::any_of(request_.events, &PerfEventRequest::is_uprobe);
}

Status PerfEvents::ChooseAttachment() {
  const Target& target = context_.target;
  const bool may_see_all = PermissionsOf(context_.caller).use_cpu_wide_events;
  per_task_ = target.per_task() && !(may_see_all && request_.cpu_wide);
  if (!per_task_) return OkStatus();
  const size_t threads = CountTargetThreads(target);
  const size_t sampled = target.kind == Target::kThreads ? target.ids.size() : threads;
  // A reader that may widen does so as soon without an event as with one.
  const size_t events = std::max<size_t>(request_.events.size(), request_.may_widen);
  const size_t fds = (threads + sampled * events) * PresentCpus().size();
  if (may_see_all && request_.may_widen && target.kind == Target::kProcesses) {
    per_task_ = fds <= kManyPerTaskFds;
    return OkStatus();
  }
  // Planting the breakpoints of a uprobe takes one more on each thread.
  const size_t planting =
      threads * std::ranges::count(request_.events, true, &PerfEventRequest::is_uprobe);
  const bool fits = fds + planting + kFixedFdsPerCpu * PresentCpus().size() <=
                    context_.quotas.Available(context_.caller, Resource::kFds);
  if ((fds <= kManyPerTaskFds && fits) || target.from_exec || !EventFilter::CanServe(request_)) {
    return OkStatus();
  }
  ASSIGN_OR_RETURN(filter_, EventFilter::Create(context_, request_));
  per_task_ = false;
  for (PerfEventRequest& event : request_.events) {
    if (!IsClock(event.attr)) event.attr.sample_type |= PERF_SAMPLE_RAW;
  }
  return OkStatus();
}

// A task's own clock sets the CPU's timer at each context switch, which costs about as much as a
// tick of a clock on the whole CPU.
void PerfEvents::WidenClocksIfCheaper() {
  const std::vector<PerfEventRequest>& events = request_.events;
  const bool may_widen = per_task_ && request_.spares_switches && !context_.target.from_exec &&
                         !events.empty() && EventFilter::CanServe(request_) &&
                         std::ranges::all_of(events, IsClock, &PerfEventRequest::attr);
  const uint64_t ticks = SampleRateOf(events) * OnlineCpus().size();
  if (!may_widen || MeasureSwitchRate(context_.target) < kManySwitchesPerSecond + ticks) return;
  // The tasks' own events still report their mappings, so no short-lived code loses its names.
  clock_filter_ =
      EventFilter::Create(context_, {.events = events}, /*only_samples=*/true).value_or(nullptr);
}

Status PerfEvents::OpenWideClocks(PerfCpu& cpu) {
  RETURN_IF_ERROR(cpu.OpenEvents(clock_filter_->EventsOn(cpu.number(), request_.events), {}, ids_));
  if (enabled_) RETURN_IF_ERROR(cpu.Enable());
  return cpu.Watch();
}

RingSizes PerfEvents::SizesFor(uint32_t cpu, int halvings) const {
  RingSizes sizes;
  // A reader without events names no samples, so a small ring is enough.
  const uint64_t max_side_band = request_.events.empty() ? 64 * kKiB : 512 * kKiB;
  const uint64_t side_band =
      std::bit_floor(std::clamp(kSideBandTotalBytes / first_cpu_count_, 64 * kKiB, max_side_band));
  // The ring must hold a record with a path of PATH_MAX.
  sizes.side_band_bytes = std::max<uint64_t>(side_band >> halvings, 2 * getpagesize());
  sizes.prompt_side_band = request_.wants_changes_at_once ||
                           request_.mappings != TaskTable::kNoMappings ||
                           !PermissionsOf(context_.caller).see_other_tasks;
  if (request_.events.empty() || !(HasUprobes() || context_.target.HasCpu(cpu))) return sizes;

  const uint64_t chosen = context_.BufferBytes(cpu, 0, 0, 0);
  const uint64_t wanted =
      chosen != 0 ? std::bit_ceil(std::min(chosen, kMaxRingBytes))
                  : std::bit_floor(context_.BufferBytes(cpu, request_.default_total_bytes,
                                                        request_.min_bytes, request_.max_bytes));
  sizes.sample_bytes = std::max(wanted >> halvings, LeastRingBytes(request_.events));
  return sizes;
}

Status PerfEvents::AddCpu(uint32_t number) {
  const RingSizes sizes = SizesFor(number, halvings_);
  ASSIGN_OR_RETURN(Allowance allowance,
                   context_.quotas.Acquire(context_.caller, Resource::kBuffer, BytesOf(sizes)));
  ASSIGN_OR_RETURN(PerfCpu cpu, PerfCpu::Create(number, sizes));
  allowances_.push_back(std::move(allowance));
  cpus_.push_back(std::move(cpu));
  return OkStatus();
}

Status PerfEvents::MapRings(const std::vector<uint32_t>& numbers) {
  first_cpu_count_ = numbers.size();
  const auto total_bytes = [&](int halvings) {
    uint64_t total = 0;
    for (const uint32_t number : numbers) total += BytesOf(SizesFor(number, halvings));
    return total;
  };
  // A requested size over the quota is refused, while a default size is reduced to fit.
  const v1::Buffers& asked = context_.session.buffers();
  if (asked.size_bytes() != 0 || !asked.per_cpu().empty()) {
    RETURN_IF_ERROR(
        context_.quotas.Acquire(context_.caller, Resource::kBuffer, total_bytes(0)).status());
  }

  const size_t other_allowances = allowances_.size();
  std::string_view obstacle;
  for (;; ++halvings_) {
    Status status;
    for (size_t i = 0; i < numbers.size() && status.ok(); ++i) status = AddCpu(numbers[i]);
    if (status.ok()) break;
    cpus_.clear();
    allowances_.resize(other_allowances);
    const int error = ErrnoOf(status);
    obstacle = error == EPERM    ? "the daemon's limit on locked memory"
               : error == ENOMEM ? "the free memory"
                                 : "the limit on buffer memory";
    const bool is_size =
        error == EPERM || error == ENOMEM || (error == 0 && absl::IsResourceExhausted(status));
    if (!is_size) return status;
    // EPERM is also what a container's seccomp filter answers.
    RETURN_IF_ERROR(OpenPerfEvent(MakeDummyAttr(), {.tid = 0}, "a perf buffer").status());
    if (total_bytes(halvings_ + 1) == total_bytes(halvings_)) return ExplainLockedMemory(status);
  }
  if (halvings_ > 0) {
    *context_.grant.add_notes() = MakeNote(
        "smaller_buffers",
        fmt::format("the kernel buffers are {} in all, not {}, to fit {}",
                    FormatSize(total_bytes(halvings_)), FormatSize(total_bytes(0)), obstacle));
  }
  return OkStatus();
}

Status PerfEvents::TakeFds(size_t side_band_places, size_t event_places) {
  size_t events = 0, fds = 0;
  for (const PerfEventRequest& event : request_.events) {
    events += filter_ ? 1 + IsRelayed(event.attr) : !event.is_uprobe;
    // The hook's own event, which holds its program.
    fds += event.hook != nullptr && event.attr.type == PERF_TYPE_TRACEPOINT;
  }
  for (const PerfCpu& cpu : cpus_) {
    fds += kFixedFdsPerCpu + side_band_places;
    if (cpu.samples() != nullptr) fds += event_places * events;
  }
  fd_allowance_ = {};
  ASSIGN_OR_RETURN(fd_allowance_, context_.quotas.Acquire(context_.caller, Resource::kFds, fds));
  return OkStatus();
}

Status PerfEvents::OnEachCpu(const std::function<Status(PerfCpu&)>& open) {
  for (PerfCpu& cpu : cpus_) {
    Status status = open(cpu);
    if (status.ok()) continue;
    if (ErrnoOf(status) == ESRCH || std::ranges::binary_search(OnlineCpus(), cpu.number())) {
      return status;
    }
  }
  return OkStatus();
}

AttachSteps PerfEvents::EventSteps() {
  const auto begin = [this](size_t threads) {
    for (PerfCpu& cpu : cpus_) {
      for (const uint64_t id : cpu.CloseEvents()) ids_.erase(id);
    }
    return TakeFds(followed_threads_, threads);
  };
  const auto open = [this](ThreadId thread) {
    return OnEachCpu(
        [&](PerfCpu& cpu) { return cpu.OpenEvents(request_.events, {.tid = thread.tid}, ids_); });
  };
  return {begin, open};
}

Status PerfEvents::AttachPerTask() {
  const Target& target = context_.target;
  // Even when only some threads are sampled, any thread of their process may map a file.
  perf_event_attr side_band = MakeSideBandAttr(request_.mappings);
  side_band.inherit = true;
  // An exec that no mapping follows is how a detachment is told from an exit.
  if (!PermissionsOf(context_.caller).see_other_tasks) side_band.mmap = true;
  const AttachSteps follow{
      .begin =
          [&](size_t threads) {
            for (PerfCpu& cpu : cpus_) cpu.CloseSideBand();
            return TakeFds(threads, target.kind == Target::kThreads ? target.ids.size() : threads);
          },
      .open =
          [&](ThreadId thread) {
            return OnEachCpu([&](PerfCpu& cpu) {
              return cpu.OpenSideBand({.attr = side_band}, {.tid = thread.tid});
            });
          }};
  ASSIGN_OR_RETURN(const Attached followed,
                   AttachToWholeProcesses(context_.caller, target, follow));
  followed_threads_ = followed.threads.size();
  if (std::ranges::all_of(request_.events, &PerfEventRequest::is_uprobe)) return OkStatus();
  if (clock_filter_) {
    RETURN_IF_ERROR(OnEachCpu([this](PerfCpu& cpu) { return OpenWideClocks(cpu); }));
    return clock_filter_->Follow();
  }

  ASSIGN_OR_RETURN(const Attached sampled, AttachToThreads(context_.caller, target, EventSteps()));
  if (sampled.uncertain != 0) {
    *context_.grant.add_notes() =
        MakeNote("threads_in_flux",
                 fmt::format("the target kept starting threads; up to {} that began while "
                             "its events were being opened may be missing",
                             sampled.uncertain));
  }
  return OkStatus();
}

Status PerfEvents::OpenWide(PerfCpu& cpu) {
  const PerfPlace place{.cgroup = context_.target.cgroup.get()};
  const PerfEventRequest side_band =
      filter_ ? filter_->SideBandOn(cpu.number())
              : PerfEventRequest{.attr = MakeSideBandAttr(request_.mappings)};
  RETURN_IF_ERROR(cpu.OpenSideBand(side_band, place));
  cpu.OpenHookOutput(hook_.get());
  const auto events = filter_ ? filter_->EventsOn(cpu.number(), request_.events) : request_.events;
  if (!closed_) RETURN_IF_ERROR(cpu.OpenEvents(events, place, ids_));
  if (enabled_) RETURN_IF_ERROR(cpu.Enable());
  for (const auto& [set, uprobes] : wide_uprobes_) {
    cpu.CloseEvents(set);
    RETURN_IF_ERROR(cpu.OpenEvents(uprobes, place, ids_, set));
    RETURN_IF_ERROR(cpu.Enable(set));
  }
  return cpu.Watch();
}

void PerfEvents::LoadTasks(TaskTable& tasks) {
  const Target& target = context_.target;
  if (!target.per_task()) {
    // Load processes now, since one may have exited by the time its first sample is read.
    for (const pid_t pid : tracerd::ListProcesses()) tasks.Load(pid);
    return;
  }
  for (const pid_t id : ListTargetProcesses(context_.caller, target)) {
    const auto status = ReadTaskStatus(id);
    if (!status.ok() || tasks.HasProcess(status->pid)) continue;
    // A command that waits before its exec is about to replace its mappings, so do not open its
    // files.
    tasks.Load(status->pid, !target.from_exec);
    for (const pid_t tid : ListThreads(status->pid)) {
      // A first thread that has exited stays listed for as long as its process lives.
      if (tid != status->pid || !IsExiting(tid)) processes_.Add(status->pid, tid);
    }
  }
}

void PerfEvents::Describe() const {
  Properties* properties = context_.grant.mutable_properties();
  if (request_.events.empty()) return;
  uint64_t bytes = 0;
  uint64_t side_band_bytes = 0;
  size_t fds = 0;
  for (const PerfCpu& cpu : cpus_) {
    fds += cpu.fds();
    side_band_bytes += cpu.side_band().bytes();
    if (cpu.samples() == nullptr) continue;
    bytes += cpu.samples()->bytes();
    SetProperty(properties, fmt::format("buffer_bytes.cpu{}", cpu.number()),
                cpu.samples()->bytes());
  }
  SetProperty(properties, "buffer_bytes", bytes);
  SetProperty(properties, "side_band_bytes", side_band_bytes);
  SetProperty(properties, "fds", fds);
  SetProperty(properties, "attach",
              any_filter() != nullptr                   ? "filter"
              : per_task_                               ? "task"
              : context_.target.kind == Target::kCgroup ? "cgroup"
                                                        : "cpu");
}

Status PerfEvents::Start() {
  if (std::exchange(closed_, false)) RETURN_IF_ERROR(Reopen());
  enabled_ = true;
  for (const PerfCpu& cpu : cpus_) RETURN_IF_ERROR(cpu.Enable());
  return OkStatus();
}

Status PerfEvents::Disable() {
  enabled_ = false;
  for (const PerfCpu& cpu : cpus_) RETURN_IF_ERROR(cpu.Disable());
  return OkStatus();
}

Status PerfEvents::Pause() {
  RETURN_IF_ERROR(Disable());
  closed_ = std::ranges::any_of(request_.events, [](const PerfEventRequest& event) {
    return event.attr.type == PERF_TYPE_TRACEPOINT && !event.is_uprobe;
  });
  if (!closed_) return OkStatus();
  for (PerfCpu& cpu : cpus_) Retire(cpu.CloseEvents());
  return OkStatus();
}

Status PerfEvents::Reopen() {
  for (PerfEventRequest& event : request_.events) event.attr.enable_on_exec = false;
  const Target& target = context_.target;
  if (!per_task_) {
    return OnEachCpu([&](PerfCpu& cpu) {
      if (!cpu.watched()) return OkStatus();
      return cpu.OpenEvents(request_.events, {.cgroup = target.cgroup.get()}, ids_);
    });
  }
  if (!target.follows_children() || request_.events.front().no_inherit) {
    return AttachToThreads(context_.caller, target, EventSteps()).status();
  }
  return AttachToListed(context_.caller, [this] { return ListProcesses(); }, EventSteps()).status();
}

std::vector<pid_t> PerfEvents::ListProcesses() const {
  std::vector<pid_t> processes = processes_.List();
  if (context_.target.children == Target::kAllChildren) {
    // /proc also has the children that are too new for their records to have been read.
    std::ranges::copy(ListTargetProcesses(context_.caller, context_.target),
                      std::back_inserter(processes));
  }
  std::erase_if(processes, [&](pid_t pid) {
    return absl::IsPermissionDenied(MayTrace(context_.caller, pid));
  });
  return processes;
}

Status PerfEvents::OpenUprobes(const UprobeSet& set, pid_t tid) {
  if (set.tracepoints.empty()) return OkStatus();
  std::vector<PerfEventRequest> events = request_.events;
  for (const auto& [index, tracepoint] : set.tracepoints) {
    perf_event_attr& attr = events[index].attr;
    attr.config = tracepoint;
    attr.inherit = tid != -1 && !events[index].no_inherit;
    attr.inherit_thread = attr.inherit && !set.follows_children;
    attr.enable_on_exec = set.at_exec;
  }
  if (tid == -1) wide_uprobes_[set.number] = events;
  return OnEachCpu(
      [&](PerfCpu& cpu) { return cpu.OpenEvents(events, {.tid = tid}, ids_, set.number); });
}

Status PerfEvents::EnableUprobes(uint32_t set) {
  if (filter_) filter_->EnablePlanting(set);
  for (const PerfCpu& cpu : cpus_) RETURN_IF_ERROR(cpu.Enable(set));
  return OkStatus();
}

void PerfEvents::CloseUprobes(uint32_t set) {
  wide_uprobes_.erase(set);
  for (PerfCpu& cpu : cpus_) Retire(cpu.CloseEvents(set));
}

void PerfEvents::Retire(const std::vector<uint64_t>& ids) {
  constexpr uint64_t kReadWithinNs = 10 * kSecond;
  const uint64_t now_ns = NowNs();
  for (const uint64_t id : ids) closed_ids_.emplace_back(now_ns, id);
  while (!closed_ids_.empty() && closed_ids_.front().first + kReadWithinNs < now_ns) {
    ids_.erase(closed_ids_.front().second);
    closed_ids_.pop_front();
  }
}

Status PerfEvents::ResumeOn(uint32_t number) {
  auto cpu = std::find_if(cpus_.begin(), cpus_.end(),
                          [&](const PerfCpu& other) { return other.number() == number; });
  if (cpu == cpus_.end()) {
    if (per_task_) return Failed("it was plugged in after the session began");
    RETURN_IF_ERROR(AddCpu(number));
    RETURN_IF_ERROR(TakeFds(1, 1));
    cpu = std::prev(cpus_.end());
  }
  if (clock_filter_) cpu->OpenHookOutput(hook_.get());
  Status status = clock_filter_ ? OpenWideClocks(*cpu) : OpenWide(*cpu);
  if (!status.ok()) CloseWide(*cpu);
  return status;
}

void PerfEvents::CloseWide(PerfCpu& cpu) const {
  cpu.CloseEvents();
  if (!per_task_) cpu.CloseSideBand();
}

void PerfEvents::FollowCpus(PerfSink& sink) {
  const auto is_sampled = [&](uint32_t number) {
    return !request_.events.empty() && context_.target.HasCpu(number);
  };
  std::vector<uint32_t> uncovered = OnlineCpus();
  for (PerfCpu& cpu : cpus_) {
    if (cpu.watched() && cpu.Ended()) {
      CloseWide(cpu);
      if (is_sampled(cpu.number())) {
        sink.OnNote("cpu_offline", fmt::format("CPU {} went offline", cpu.number()));
      }
    }
    if ((per_task_ && !clock_filter_) || cpu.watched()) std::erase(uncovered, cpu.number());
  }

  for (const uint32_t number : uncovered) {
    const Status status = ResumeOn(number);
    const bool was_reported = std::erase(missed_cpus_, number) != 0;
    if (!status.ok()) missed_cpus_.push_back(number);
    if (!is_sampled(number) || (was_reported && !status.ok())) continue;
    sink.OnLoss(std::nullopt, NowNs(), number);
    sink.OnNote("cpu_online",
                status.ok() ? fmt::format("CPU {} came online, and is recorded from here on; there "
                                          "is a gap before that",
                                          number)
                            : fmt::format("CPU {} came online, and is not recorded: {}", number,
                                          MessageOf(status)));
  }
}

}  // namespace tracerd::inline perf
