#include "daemon/kernel/perf/event_filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "bpf/event_filter.h"
#include "bpf/event_filter.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/perf/perf_plan.h"
#include "daemon/kernel/perf/sample_hook.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline perf {
namespace {

// The maps, the programs and their links.
constexpr uint64_t kFds = 32;
// Beyond this many, a process's mappings are read again after each of its samples.
constexpr uint32_t kMaxWatchedProcesses = 8192;
constexpr uint64_t kWatchedProcessBytes = 112;
// A clock on a whole CPU interrupts every user's tasks, so its rate counts this many times over.
constexpr uint64_t kSampleRateWeight = 10;

bool CanFilter(const PerfEventRequest& event) {
  const perf_event_attr& attr = event.attr;
  if (event.joins_group || event.no_inherit || event.prepare) return false;
  if (event.is_uprobe || attr.context_switch || IsClock(attr)) return true;
  // The kernel finds it from an address that a relayed sample lacks.
  if (attr.sample_type & PERF_SAMPLE_PHYS_ADDR) return false;
  // With any longer period, other tasks' events would count towards the target's samples.
  return attr.type == PERF_TYPE_SOFTWARE && !attr.freq && attr.sample_period == 1;
}

template <typename Key, typename Value>
Status Put(const bpf_map* map, const Key& key, const Value& value) {
  if (bpf_map_update_elem(bpf_map__fd(map), &key, &value, BPF_ANY) == 0) return OkStatus();
  return ErrnoError(errno, "cannot fill the BPF map `{}`", bpf_map__name(map));
}

// Turns the event into one through which programs write records, as entry `index` of `outputs`.
void MakeOutput(PerfEventRequest& event, const bpf_map* outputs, uint32_t index) {
  perf_event_attr& attr = event.attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.sample_type |= PERF_SAMPLE_RAW;
  attr.context_switch = false;
  event.is_uprobe = false;
  event.hook = nullptr;
  event.program = -1;
  event.prepare = [outputs, index](int fd) { return Put(outputs, index, fd); };
}

// An event that only runs `program`, which writes the sample through the output `index`.
PerfEventRequest MakeTrigger(PerfEventRequest event, const bpf_program* program, uint32_t index) {
  perf_event_attr& attr = event.attr;
  attr.sample_type = attr.sample_regs_user = attr.sample_stack_user = 0;
  attr.config1 = index;
  event.hook = nullptr;
  event.program = bpf_program__fd(program);
  return event;
}

watched_mappings WatchFor(TaskTable::Mappings mappings) {
  return mappings == TaskTable::kNoMappings     ? WATCH_NO_MAPPINGS
         : mappings == TaskTable::kCodeMappings ? WATCH_CODE
                                                : WATCH_ALL_MAPPINGS;
}

}  // namespace

Status EventFilter::Check() {
  static const Status verdict = []() -> Status {
    RouteLibbpfLog();
    const RelocationTypes types;
    const std::unique_ptr<event_filter_bpf, decltype(&event_filter_bpf__destroy)> object(
        event_filter_bpf__open_opts(types.options()), event_filter_bpf__destroy);
    if (object == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
    RETURN_IF_ERROR(types.Prepare(object->obj));
    const int error = event_filter_bpf__load(object.get());
    return error == 0 ? OkStatus() : ErrnoError(-error, "the kernel refuses a BPF filter");
  }();
  return verdict;
}

bool EventFilter::CanServe(const PerfRequest& request) {
  return request.may_filter && std::ranges::all_of(request.events, CanFilter);
}

EventFilter::EventFilter(const SourceContext& context)
    : target_(context.target), cpus_(PossibleCpus().back() + 1) {
  if (target_.kind == Target::kProcesses) return;
  processes_.kind = Target::kProcesses;
  processes_.children = Target::kNoChildren;
  for (const pid_t tid : target_.ids) {
    if (const auto status = ReadTaskStatus(tid); status.ok()) processes_.ids.push_back(status->pid);
  }
}

EventFilter::~EventFilter() { event_filter_bpf__destroy(object_); }

StatusOr<std::unique_ptr<EventFilter>> EventFilter::Create(const SourceContext& context,
                                                           const PerfRequest& request,
                                                           bool only_samples) {
  std::unique_ptr<EventFilter> filter(new EventFilter(context));
  Quotas& quotas = context.quotas;
  // The reader has taken the rate once already.
  const uint64_t rate =
      std::max((kSampleRateWeight - 1) * SampleRateOf(request.events),
               kHostWideProgramRate *
                   (1 + std::ranges::count(request.events, false, &PerfEventRequest::is_uprobe)));
  ASSIGN_OR_RETURN(filter->sample_rate_,
                   quotas.Acquire(context.caller, Resource::kSampleRate, rate));
  ASSIGN_OR_RETURN(filter->fds_, quotas.Acquire(context.caller, Resource::kFds, kFds));
  const Target& processes =
      context.target.kind == Target::kProcesses ? context.target : filter->processes_;
  ASSIGN_OR_RETURN(filter->members_,
                   TargetFilter::Create({context.caller, context.session, context.spec, processes,
                                         quotas, context.builder, context.grant},
                                        only_samples));
  RETURN_IF_ERROR(filter->Load(context, request, only_samples));
  RETURN_IF_ERROR(filter->CallHook(request));
  return filter;
}

Status EventFilter::Load(const SourceContext& context, const PerfRequest& request,
                         bool only_samples) {
  const RelocationTypes types;
  object_ = event_filter_bpf__open_opts(types.options());
  if (object_ == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
  RETURN_IF_ERROR(types.Prepare(object_->obj));
  RETURN_IF_ERROR(members_->ShareWith(object_->obj));
  filter_settings& settings = object_->rodata->settings;
  settings.cpus = cpus_;
  settings.mappings = WatchFor(request.mappings);
  settings.some_threads = target_.kind == Target::kThreads;
  bool has_clock = false, has_relays = false, has_hits = false;
  for (uint32_t index = 0; index < request.events.size(); ++index) {
    const PerfEventRequest& event = request.events[index];
    has_hits |= event.is_uprobe;
    has_clock |= IsClock(event.attr);
    has_relays |= IsRelayed(event.attr);
    if (!event.attr.context_switch) continue;
    settings.reports_switches = true;
    settings.switch_event = index;
  }

  const bool has_mappings = request.mappings != TaskTable::kNoMappings;
  const auto& programs = object_->progs;
  for (bpf_program* program : {programs.tracerd_forked, programs.tracerd_renamed,
                               programs.tracerd_ran, programs.tracerd_ended}) {
    bpf_program__set_autoload(program, !only_samples);
  }
  bpf_program__set_autoload(programs.tracerd_filter, has_clock);
  bpf_program__set_autoload(programs.tracerd_relay, has_relays);
  bpf_program__set_autoload(programs.tracerd_switch, settings.reports_switches);
  bpf_program__set_autoload(programs.tracerd_room, has_mappings);
  bpf_program__set_autoload(programs.tracerd_called, has_mappings && request.events.empty());
  bpf_program__set_autoload(programs.tracerd_record, has_hits);

  const auto& maps = object_->maps;
  // Two plantings overlap while one replaces the other.
  const size_t plans = 2 * request.uprobe_sites;
  const size_t processes = has_mappings ? kMaxWatchedProcesses : 0;
  const size_t scratches = has_hits ? HIT_SCRATCH_SLOTS : 0;
  const std::pair<bpf_map*, size_t> sizes[] = {
      {maps.change_outputs, cpus_},
      {maps.event_outputs, cpus_ * request.events.size()},
      {maps.sampled_threads, settings.some_threads ? target_.ids.size() : 0},
      {maps.known_sizes, processes},
      {maps.hit_plans, plans},
      {maps.hit_scratches, scratches}};
  for (const auto& [map, entries] : sizes) {
    bpf_map__set_max_entries(map, std::max<size_t>(entries, 1));
  }
  const uint64_t bytes = processes * kWatchedProcessBytes + plans * sizeof(hit_plan) +
                         scratches * cpus_ * bpf_map__value_size(maps.hit_scratches);
  ASSIGN_OR_RETURN(memory_, context.quotas.Acquire(context.caller, Resource::kBuffer, bytes));
  const int error = event_filter_bpf__load(object_);
  return error == 0 ? OkStatus() : ErrnoError(-error, "the kernel refuses the BPF programs");
}

// An event takes one program, so the filter calls the hook's for what it lets through.
Status EventFilter::CallHook(const PerfRequest& request) const {
  for (const PerfEventRequest& event : request.events) {
    if (event.program >= 0) RETURN_IF_ERROR(Put(object_->maps.next_program, 0, event.program));
    if (event.is_uprobe && event.hook != nullptr) {
      RETURN_IF_ERROR(event.hook->PassUprobeProgramTo(bpf_map__fd(object_->maps.before_hit)));
    }
  }
  return OkStatus();
}

std::vector<PerfEventRequest> EventFilter::EventsOn(uint32_t cpu,
                                                    std::vector<PerfEventRequest> events) const {
  std::vector<PerfEventRequest> triggers;
  for (uint32_t index = 0; index < events.size(); ++index) {
    PerfEventRequest& event = events[index];
    if (IsClock(event.attr)) {
      event.attr.config = PERF_COUNT_SW_CPU_CLOCK;
      event.attr.exclude_idle = true;
      event.program = bpf_program__fd(object_->progs.tracerd_filter);
      continue;
    }
    if (IsRelayed(event.attr)) {
      triggers.push_back(MakeTrigger(event, object_->progs.tracerd_relay, index));
    }
    MakeOutput(event, object_->maps.event_outputs, index * cpus_ + cpu);
  }
  events.insert(events.end(), triggers.begin(), triggers.end());
  return events;
}

PerfEventRequest EventFilter::SideBandOn(uint32_t cpu) const {
  PerfEventRequest event{.attr = MakeSideBandAttr(TaskTable::kNoMappings)};
  event.attr.task = event.attr.comm = event.attr.comm_exec = false;
  MakeOutput(event, object_->maps.change_outputs, cpu);
  return event;
}

Status EventFilter::Follow() {
  // These come first, so that they still see a process that is leaving the target.
  if (const int error = event_filter_bpf__attach(object_); error != 0) {
    return ErrnoError(-error, "cannot attach the BPF programs that follow tasks");
  }
  RETURN_IF_ERROR(members_->Follow());
  if (target_.kind != Target::kThreads) return OkStatus();
  for (const pid_t tid : target_.ids) RETURN_IF_ERROR(Put(object_->maps.sampled_threads, tid, 1));
  return OkStatus();
}

StatusOr<Fd> EventFilter::HitProgram() const {
  return Duplicate(bpf_program__fd(object_->progs.tracerd_record));
}

Status EventFilter::AddHitPlan(uint64_t origin, const hit_plan& plan) const {
  return Put(object_->maps.hit_plans, origin, plan);
}

void EventFilter::RemoveHitPlan(uint64_t origin) const {
  bpf_map_delete_elem(bpf_map__fd(object_->maps.hit_plans), &origin);
}

void EventFilter::EnablePlanting(uint32_t number) const { object_->bss->newest_planting = number; }

void EventFilter::ReportLosses(PerfSink& sink) {
  const uint64_t hits = object_->bss->missed_hits, children = members_->unfollowed();
  if (const uint64_t missed = hits - std::exchange(reported_hits_, hits); missed != 0) {
    sink.OnLoss(missed, NowNs(), /*cpu=*/0);
  }
  if (children != std::exchange(reported_children_, children)) {
    sink.OnLoss(std::nullopt, NowNs(), /*cpu=*/0);
  }
}

bool IsRelayed(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && !IsClock(attr) && !attr.context_switch;
}

void ReadRelayedAddress(PerfSample& sample) {
  std::exchange(sample.raw, {})
      .copy(reinterpret_cast<char*>(&sample.address), sizeof(sample.address));
}

PerfSwitch ReadFilteredSwitch(const PerfSample& sample, uint32_t cpu) {
  switch_record record{};
  sample.raw.copy(reinterpret_cast<char*>(&record), sizeof(record));
  return {.time_ns = sample.time_ns, .cpu = cpu, .pid = record.pid, .tid = record.tid};
}

}  // namespace tracerd::inline perf
