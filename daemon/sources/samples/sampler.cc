#include "daemon/sources/samples/sampler.h"

#include "daemon/kernel/perf/perf_plan.h"
#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/kernel/pmu/event_spec.h"
#include "daemon/kernel/pmu/event_speed.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/pace.h"
#include "lib/analysis/cpu_time.h"
#include "lib/perf/perf_attr.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::samples {
namespace {

// Context switches can come far faster than samples, and each takes this much of the ring.
constexpr uint32_t kOffCpuStackBytes = 32 * kKiB;
constexpr uint64_t kLargestRingBytes = 16 * kMiB;
constexpr uint64_t kRoomyTotalBytes = 16 * kMiB;

StatusOr<StackOptions> StackOptionsOf(const v1::SamplesSpec& spec) {
  const std::vector<std::string> methods = {"auto", "cfi", "fp", "none"};
  const auto method =
      spec.unwind().empty() ? methods.begin() : std::ranges::find(methods, spec.unwind());
  if (method == methods.end()) {
    return Invalid("unwind is auto, cfi, fp or none, not '{}'{}", Printable(spec.unwind()),
                   DidYouMean(spec.unwind(), methods));
  }
  // "64K" is accepted, and means the largest possible copy.
  if (spec.stack_bytes() > 64 * kKiB) {
    return Invalid("the kernel copies at most 64 KiB of stack for a sample, not {}",
                   FormatSize(spec.stack_bytes()));
  }
  const uint32_t default_bytes = spec.off_cpu() ? kOffCpuStackBytes : kMaxStackBytes;
  return StackOptions{
      .unwind = static_cast<StackOptions::Unwind>(method - methods.begin()),
      .stack_bytes = spec.stack_bytes() ? static_cast<uint32_t>(spec.stack_bytes()) : default_bytes,
      .lines = !spec.no_inline(),
      .dispatch_frames = spec.native()};
}

Status CheckRate(const v1::SamplesSpec& spec) {
  const SamplingRate rate{spec.frequency(), spec.period()};
  RETURN_IF_ERROR(rate.Check());
  if (spec.off_cpu() && (!spec.event().empty() || spec.frequency() != 0 || spec.period() != 0)) {
    return Invalid("off-CPU sampling follows waits, and so takes no event, frequency or period");
  }
  if (spec.wall() && (spec.off_cpu() || !spec.event().empty() || spec.period() != 0)) {
    return Invalid("wall-clock sampling covers all time, and so takes no event, period or off-CPU");
  }
  return OkStatus();
}

void SetRate(const v1::SamplesSpec& spec, perf_event_attr& attr) {
  const bool each_by_default =
      attr.type == PERF_TYPE_TRACEPOINT || attr.type == PERF_TYPE_BREAKPOINT;
  SamplingRate{spec.frequency(), spec.period()}.ApplyTo(attr,
                                                        each_by_default ? 0 : kDefaultFrequency);
  // With a fixed period, this field would make a software event take a sample every time.
  if (attr.freq) attr.sample_type |= PERF_SAMPLE_PERIOD;
}

// A ring that holds an eighth of a second of samples, where their rate is known.
uint64_t UsualRingBytes(const PerfEventRequest& event) {
  const uint64_t rate = SampleRateOf({event});
  const uint64_t sample_bytes = std::max<uint64_t>(event.attr.sample_stack_user, kKiB);
  return rate != 0 ? std::bit_ceil(rate * sample_bytes / 8) : kLargestRingBytes;
}

// A ring wakes its reader when it is a quarter full. Over a long run at a low rate those wakeups
// cost more than the samples, so a detached session's rings hold a second where there is room.
uint64_t SmallestRingBytes(const SourceContext& context, uint64_t usual_bytes) {
  const uint64_t least = context.session.history().enabled() ? kMiB : 256 * kKiB;
  if (context.session.name().empty()) return least;
  const uint64_t spare_bytes = context.quotas.Available(context.caller, Resource::kBuffer) / 16;
  const uint64_t share =
      std::min(spare_bytes, kRoomyTotalBytes) / std::max<size_t>(context.Cpus().size(), 1);
  return std::max(least, std::min(8 * usual_bytes, std::bit_floor(share)));
}

PerfRequest MakeRequest(const SourceContext& context, std::vector<PerfEventRequest> events) {
  const uint64_t usual = UsualRingBytes(events.front());
  const uint64_t most = std::clamp(usual, SmallestRingBytes(context, usual), kLargestRingBytes);
  return {.events = std::move(events),
          .mappings = TaskTable::kCodeMappings,
          .default_total_bytes = 128 * kMiB,
          .min_bytes = std::min(most, kMiB),
          .max_bytes = most,
          .drain_interval_ns = PeriodFor(context, 250 * kMillisecond),
          .may_widen = true,
          .spares_switches = true};
}

bool IsCpuEvent(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE ||
         attr.type == PERF_TYPE_RAW;
}

StatusOr<Sampler> OpenEvent(const SourceContext& context, const PerfEvent& event,
                            const StackOptions& stacks) {
  if (event.encodings.empty()) {
    return Unsupported("cannot sample {}: {}; try cpu-clock", event.name, event.unsupported);
  }
  std::vector<PerfEventRequest> events;
  for (const EventEncoding& encoding : event.encodings) {
    if (encoding.host_wide) {
      return Unsupported("{} belongs to no task, so it can be counted but not sampled", event.name);
    }
    events.push_back({.name = event.name, .attr = encoding.attr, .cpus = encoding.cpus});
    SetRate(context.spec.samples(), events.back().attr);
    RequestStacks(stacks, events.back().attr);
  }
  auto reader = PerfReader::Open(context, MakeRequest(context, events));
  while (!reader.ok() && event.most_precise && events.front().attr.precise_ip > 0) {
    for (PerfEventRequest& each : events) --each.attr.precise_ip;
    reader = PerfReader::Open(context, MakeRequest(context, events));
  }
  if (ErrnoOf(reader.status()) == ENOENT && IsCpuEvent(events.front().attr)) {
    return Unsupported("cannot sample {}: this host has no PMU with that event; try cpu-clock",
                       event.name);
  }
  RETURN_IF_ERROR(reader.status());
  if (CountsCycles(event.name) && events.front().attr.freq) {
    if (const std::optional<uint64_t> speed = MeasureEventSpeed(event)) {
      SetProperty(context.grant.mutable_properties(), "cycles_per_second", *speed);
    }
  }
  Sampler sampler{*std::move(reader), event.name, event.unit == "ns" ? "ns" : "events", stacks};
  const uint64_t usual = std::max(UsualRingBytes(events.front()), 256 * kKiB);
  uint64_t& needed = sampler.stacks.needed_ring_bytes.emplace();
  for (const uint32_t cpu : context.Cpus()) needed += context.BufferBytes(cpu, 0, usual, usual);
  return sampler;
}

bool LacksHardware(const Status& status) {
  return absl::IsUnimplemented(status) || ErrnoOf(status) == ENOENT || ErrnoOf(status) == ENODEV;
}

StatusOr<Sampler> OpenOnCpu(const SourceContext& context, const StackOptions& stacks) {
  const std::string& asked = context.spec.samples().event();
  // For scope `own` hardware events see user mode alone, and would miss system calls.
  const bool clock_by_default = !PermissionsOf(context.caller).count_kernel;
  const std::string name = !asked.empty() ? asked : clock_by_default ? "cpu-clock" : "cycles";
  ASSIGN_OR_RETURN(const PerfEvent event, ResolveEvent(context.caller, name));
  auto sampler = OpenEvent(context, event, stacks);

  const size_t colon = std::min(name.find(':'), name.size());
  const bool is_cycles = name.substr(0, colon) == "cycles" || name.substr(0, colon) == "cpu-cycles";
  if (sampler.ok() || !is_cycles || !LacksHardware(sampler.status())) return sampler;
  // The clock keeps the choice of modes, and has no use for precision.
  std::string modes = name.substr(colon);
  std::erase_if(modes, [](char modifier) { return modifier != 'u' && modifier != 'k'; });
  const std::string clock = modes.empty() ? "cpu-clock" : "cpu-clock:" + modes;
  ASSIGN_OR_RETURN(const PerfEvent substitute, ResolveEvent(context.caller, clock));
  *context.grant.add_notes() =
      MakeNote("substituted_event",
               fmt::format("sampling {}, since this host has no PMU that can sample cycles",
                           substitute.name));
  return OpenEvent(context, substitute, stacks);
}

StatusOr<Sampler> OpenOffCpu(const SourceContext& context, const StackOptions& stacks) {
  perf_event_attr out = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
  out.sample_period = 1;
  RequestStacks(stacks, out);
  // Switch records get an event of their own, so that the kernel counts their loss apart from the
  // samples'.
  perf_event_attr switches = MakeDummyAttr();
  switches.context_switch = true;
  ASSIGN_OR_RETURN(
      auto reader,
      PerfReader::Open(context, MakeRequest(context, {{"context-switches", out},
                                                      {"context switch records", switches}})));
  return Sampler{std::move(reader), "off-cpu", "ns", stacks};
}

}  // namespace

StatusOr<StackOptions> CheckSamplesSpec(const v1::SamplesSpec& spec) {
  RETURN_IF_ERROR(CheckRate(spec));
  return StackOptionsOf(spec);
}

StatusOr<Sampler> OpenSampler(const SourceContext& context, const StackOptions& stacks) {
  const v1::SamplesSpec& spec = context.spec.samples();
  ASSIGN_OR_RETURN(Sampler sampler,
                   spec.off_cpu() ? OpenOffCpu(context, stacks) : OpenOnCpu(context, stacks));

  const perf_event_attr& attr = sampler.reader->attr(0);
  Properties* properties = context.grant.mutable_properties();
  SetProperty(properties, "event", sampler.event);
  if (!spec.off_cpu()) {
    SetProperty(properties, attr.freq ? "frequency" : "period", uint64_t{attr.sample_period});
  }
  SetProperty(properties, "unwind", spec.unwind().empty() ? "auto" : spec.unwind());
  SetProperty(properties, "stack_bytes", uint64_t{attr.sample_stack_user});
  if (attr.precise_ip != 0) SetProperty(properties, "precise_ip", uint64_t{attr.precise_ip});
  return sampler;
}

}  // namespace tracerd::sources::samples
