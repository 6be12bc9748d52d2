#include "daemon/kernel/probes/planting.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/perf/event_filter.h"
#include "daemon/kernel/probes/hit_plan.h"
#include "daemon/policy/access.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline probes {
namespace {

// The first line of /proc/stat has the ticks in user mode, niced, and in the kernel.
uint64_t HostCpuNs() {
  const std::string text = ReadFile("/proc/stat").value_or("");
  const std::vector<std::string_view> words =
      Words(std::string_view(text).substr(0, text.find('\n')));
  uint64_t ticks = 0;
  for (size_t i = 1; i < std::min<size_t>(words.size(), 4); ++i) {
    ticks += ParseInteger<uint64_t>(words[i]).value_or(0);
  }
  return ticks * (kSecond / sysconf(_SC_CLK_TCK));
}

perf_event_attr DisabledAttr() {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, 0);
  attr.disabled = true;
  return attr;
}

}  // namespace

Planting::Planting(const SourceContext& context, PerfReader& reader, const UprobeLayout& layout,
                   uint32_t number, bool follows_children)
    : context_(context),
      reader_(reader),
      layout_(layout),
      number_(number),
      follows_children_(follows_children),
      processes_(follows_children) {}

Planting::~Planting() {
  reader_.CloseUprobes(number_);
  for (const uint64_t origin : planned_origins_) reader_.filter()->RemoveHitPlan(origin);
}

StatusOr<std::unique_ptr<Planting>> Planting::Define(const SourceContext& context,
                                                     PerfReader& reader, const UprobeLayout& layout,
                                                     const std::vector<bool>& wanted,
                                                     uint32_t number, bool follows_children) {
  std::map<size_t, std::vector<ProbeSite>> by_event;
  for (size_t i = 0; i < layout.sites.size(); ++i) {
    if (!wanted[i]) continue;
    const UprobeSite& site = layout.sites[i];
    ProbeSite& place = by_event[site.event].emplace_back(site.place);
    if (!layout.events[site.event].recorded_as) continue;
    place.fetches.push_back({.name = kOriginField,
                             .base = ProbeFetch::kConstant,
                             .number = static_cast<int64_t>(uint64_t{number} << 32 | i)});
  }
  std::unique_ptr<Planting> planting(
      new Planting(context, reader, layout, number, follows_children));
  for (const auto& [event, places] : by_event) {
    ASSIGN_OR_RETURN(ProbeDefinition definition,
                     ProbeDefinition::Define(places, layout.events[event].when));
    planting->definitions_.emplace(event, std::move(definition));
    if (reader.filter() != nullptr) RETURN_IF_ERROR(planting->PlanHits(event, places));
  }
  return planting;
}

Status Planting::PlanHits(size_t event, const std::vector<ProbeSite>& places) {
  const std::optional<size_t> index = layout_.events[event].recorded_as;
  if (!index) return OkStatus();
  for (const ProbeSite& place : places) {
    ASSIGN_OR_RETURN(hit_plan plan, PlanHit(place, format(event)));
    plan.event = *index;
    plan.has_stack = (reader_.attr(*index).sample_type & PERF_SAMPLE_REGS_USER) != 0;
    const auto origin = static_cast<uint64_t>(place.fetches.back().number);
    RETURN_IF_ERROR(reader_.filter()->AddHitPlan(origin, plan));
    planned_origins_.push_back(origin);
  }
  return OkStatus();
}

Status Planting::Attach(const ProcessLister& list, bool at_exec) {
  UprobeSet recorded{.number = number_, .follows_children = follows_children_, .at_exec = at_exec};
  for (const auto& [event, definition] : definitions_) {
    const std::optional<size_t> index = layout_.events[event].recorded_as;
    if (index && reader_.filter() == nullptr) recorded.tracepoints[*index] = definition.format().id;
  }
  RETURN_IF_ERROR(context_.target.kind == Target::kHost ? AttachToHost(recorded)
                                                        : AttachToProcesses(list, recorded));
  if (!at_exec) RETURN_IF_ERROR(reader_.EnableUprobes(number_));
  cpu_ns_ = ReadCpuNs();
  attached_ns_ = NowNs();
  return OkStatus();
}

StatusOr<std::vector<Fd>> Planting::OpenEach(perf_event_attr attr, PerfPlace place) const {
  std::vector<Fd> events;
  for (const auto& [event, definition] : definitions_) {
    attr.config = definition.format().id;
    ASSIGN_OR_RETURN(events.emplace_back(), OpenPerfEvent(attr, place, "a uprobe"));
  }
  return events;
}

// A program belongs to the probe and not to the event, so it runs for every planted process. Its
// event must not be inherited: from Linux 6.10 a child's copy detaches the program when it closes.
Status Planting::AttachPrograms(const std::vector<Fd>& events) const {
  for (auto fd = events.begin(); const auto& [event, definition] : definitions_) {
    const int holder = fd++->get();
    const UprobeEvent& uprobe = layout_.events[event];
    const bool is_filtered = uprobe.recorded_as && reader_.filter() != nullptr;
    if (!is_filtered && !uprobe.load_program) continue;
    ASSIGN_OR_RETURN(const Fd program,
                     is_filtered ? reader_.filter()->HitProgram() : uprobe.load_program(number_));
    if (ioctl(holder, PERF_EVENT_IOC_SET_BPF, program.get()) != 0) {
      return ErrnoError(errno, "cannot attach a BPF program to a probe");
    }
  }
  return OkStatus();
}

Status Planting::AttachToHost(const UprobeSet& recorded) {
  ASSIGN_OR_RETURN(program_holders_,
                   OpenEach(DisabledAttr(), {.cpu = static_cast<int>(OnlineCpus().front())}));
  RETURN_IF_ERROR(AttachPrograms(program_holders_));
  return reader_.OpenUprobes(recorded, /*tid=*/-1);
}

Status Planting::AttachToProcesses(const ProcessLister& list, const UprobeSet& recorded) {
  const size_t fds_per_thread =
      definitions_.size() + recorded.tracepoints.size() * PresentCpus().size();
  const auto extend = [&](size_t threads) -> Status {
    ASSIGN_OR_RETURN(
        inherited_fds_.emplace_back(),
        context_.quotas.Acquire(context_.caller, Resource::kFds, threads * fds_per_thread));
    return OkStatus();
  };
  const auto begin = [&](size_t threads) {
    reader_.CloseUprobes(number_);
    inherited_.clear();
    inherited_fds_.clear();
    return extend(threads);
  };
  const auto open = [&](ThreadId thread) -> Status {
    if (anchors_.empty() || (KernelSwapsContexts() && !anchors_.contains(thread.pid))) {
      RETURN_IF_ERROR(AddAnchor(thread, recorded.at_exec));
    }
    roots_.insert(thread.pid);
    RETURN_IF_ERROR(OpenInherited(thread.tid, recorded.at_exec));
    return reader_.OpenUprobes(recorded, thread.tid);
  };
  AttachSteps steps{begin, open};
  // A program runs once for a hit, however many events the thread has.
  if (recorded.tracepoints.empty()) steps.extend = extend;
  ASSIGN_OR_RETURN(const Attached attached, AttachToListed(context_.caller, list, steps));
  is_incomplete_ = attached.uncertain != 0;
  for (const auto [pid, tid] : attached.threads) {
    processes_.Add(pid, tid);
    swaps_.AddRoot(pid, tid);
  }
  return OkStatus();
}

Status Planting::OpenInherited(pid_t tid, bool at_exec) {
  perf_event_attr attr = DisabledAttr();
  attr.enable_on_exec = at_exec;
  attr.inherit = true;
  attr.inherit_thread = !follows_children_;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
  if (!KernelSwapsContexts()) attr.sample_type = kForbidsContextSwaps;
  ASSIGN_OR_RETURN(std::vector<Fd> events, OpenEach(attr, {.tid = tid}));
  if (!at_exec) ioctl(events.front().get(), PERF_EVENT_IOC_ENABLE, 0);
  inherited_.push_back(std::move(events));
  return OkStatus();
}

Status Planting::AddAnchor(ThreadId thread, bool at_exec) {
  Anchor anchor{.tid = thread.tid};
  ASSIGN_OR_RETURN(anchor.fds,
                   context_.quotas.Acquire(context_.caller, Resource::kFds, definitions_.size()));
  perf_event_attr attr = DisabledAttr();
  // This also keeps the breakpoints out of the program that runs until the exec.
  attr.enable_on_exec = at_exec;
  ASSIGN_OR_RETURN(anchor.events, OpenEach(attr, {.tid = thread.tid}));
  swaps_.OnAnchored(thread.pid, thread.tid, NowNs());
  if (program_holders_.empty()) {
    program_holders_ = std::move(anchor.events);
    RETURN_IF_ERROR(AttachPrograms(program_holders_));
  }
  anchors_[thread.pid] = std::move(anchor);
  return OkStatus();
}

void Planting::KeepAnchored(const TaskChange& change) {
  const auto anchor = anchors_.find(change.pid);
  const bool anchor_exits = anchor != anchors_.end() && change.kind == TaskChange::kExit &&
                            anchor->second.tid == change.tid;
  const bool is_new = anchor == anchors_.end() && change.kind == TaskChange::kFork;
  if (anchor_exits) anchors_.erase(anchor);
  if ((!anchor_exits && !is_new) || !processes_.Has(change.pid)) return;
  for (const pid_t tid : ListThreads(change.pid)) {
    if (!MayTrace(context_.caller, tid).ok()) continue;
    if (AddAnchor({change.pid, tid}, /*at_exec=*/false).ok()) return;
  }
}

bool Planting::OnChange(const TaskChange& change) {
  if (attached_ns_ == 0) return false;
  processes_.OnChange(change);
  if (!KernelSwapsContexts()) return false;
  const bool is_planted = processes_.Has(change.pid) || change.kind == TaskChange::kExit;
  const bool may_have_lost = is_planted && swaps_.OnChange(change);
  KeepAnchored(change);
  return may_have_lost;
}

std::vector<pid_t> Planting::ListDetachedProcesses() const {
  std::vector<pid_t> detached;
  for (const pid_t pid : roots_) {
    if (!processes_.Has(pid) && TaskExists(pid) && !IsExiting(pid)) detached.push_back(pid);
  }
  return detached;
}

// An event on a thread runs while that thread does, and its time takes in that of its copies.
uint64_t Planting::ReadCpuNs() const {
  if (context_.target.kind == Target::kHost) return HostCpuNs();
  uint64_t total_ns = 0;
  for (const std::vector<Fd>& events : inherited_) {
    struct {
      uint64_t hits, running_ns;
    } reading{};
    if (read(events.front().get(), &reading, sizeof(reading)) > 0) total_ns += reading.running_ns;
  }
  return total_ns;
}

uint64_t Planting::TakeCpuNs() {
  const uint64_t now_ns = std::max(ReadCpuNs(), cpu_ns_);
  return now_ns - std::exchange(cpu_ns_, now_ns);
}

}  // namespace tracerd::inline probes
