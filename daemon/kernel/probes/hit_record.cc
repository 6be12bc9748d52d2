#include "daemon/kernel/probes/hit_record.h"

#include <algorithm>

#include "daemon/kernel/probes/cpu_conventions.h"

namespace tracerd::inline probes {
namespace {

// A goroutine's descriptor starts with the low and the high end of its stack. The stack moves when
// it grows, and keeps each frame's distance from the high end.
constexpr int64_t kStackTopOffset = 8;

std::string FieldName(std::string_view name) { return fmt::format("tracerd_{}", name); }

ProbeFetch Register(std::string_view name, std::string_view register_name) {
  return {.name = FieldName(name),
          .base = ProbeFetch::kRegister,
          .register_name = std::string(register_name)};
}

ProbeFetch Constant(std::string_view name, size_t number) {
  return {.name = FieldName(name),
          .base = ProbeFetch::kConstant,
          .number = static_cast<int64_t>(number)};
}

bool HasGoroutines(const CallPlan& plan) {
  return std::ranges::any_of(plan.sites, &PlannedSite::on_goroutine);
}

}  // namespace

std::vector<ProbeFetch> HitFetches(const CallPlan& plan, std::optional<size_t> index,
                                   HitValues values) {
  const CpuConventions& cpu = HostConventions();
  const std::vector<PlannedSite>& sites = plan.sites;
  std::vector<ProbeFetch> fetches;
  if (index) fetches.push_back({.name = FieldName("caller"), .base = ProbeFetch::kReturnAddress});
  fetches.push_back({.name = FieldName("stack"), .base = ProbeFetch::kStack});
  if (values.result) fetches.push_back(Register("value", cpu.result));
  if (!index) return fetches;

  fetches.push_back(Constant("index", *index));
  if (std::ranges::any_of(sites,
                          [](const PlannedSite& site) { return site.taken_when != kAlways; })) {
    fetches.push_back(Register("flags", cpu.flags));
  }
  const bool on_goroutine = !sites.empty() && sites[*index].on_goroutine;
  if (on_goroutine) {
    fetches.push_back(Register("goroutine", cpu.goroutine));
    fetches.emplace_back(Register("stack_top", cpu.goroutine)).loads = {kStackTopOffset};
  } else if (HasGoroutines(plan)) {
    fetches.push_back(Constant("goroutine", 0));
    fetches.push_back(Constant("stack_top", 0));
  }
  for (size_t i = 0; i < CALL_ARGUMENTS && values.arguments; ++i) {
    fetches.push_back(Register(fmt::format("argument{}", i),
                               on_goroutine ? cpu.go_arguments[i] : cpu.arguments[i]));
  }
  return fetches;
}

HitLayout::HitLayout(const EventFormat& format) : size_(format.fixed_size) {
  const auto offset = [&](std::string_view name) -> Offset {
    const EventField* field =
        format.Find(name.starts_with('_') ? std::string(name) : FieldName(name));
    return field == nullptr ? 0 : field->offset;
  };
  index_ = offset("index");
  stack_ = offset("stack");
  return_address_ = offset(index_ != 0 ? "caller" : "__probe_ret_ip");
  value_ = offset("value");
  flags_ = offset("flags");
  goroutine_ = offset("goroutine");
  stack_top_ = offset("stack_top");
  for (size_t i = 0; i < CALL_ARGUMENTS; ++i) arguments_[i] = offset(fmt::format("argument{}", i));
}

Hit HitLayout::Read(const PerfSample& sample) const {
  const auto load = [&](Offset offset) {
    return offset == 0 ? 0 : LoadUnaligned<uint64_t>(sample.raw.data() + offset);
  };
  const CpuConventions& cpu = HostConventions();
  Hit hit{.stack = {static_cast<uint32_t>(sample.pid), static_cast<uint32_t>(sample.tid)},
          .position = static_cast<int64_t>(load(stack_) - load(stack_top_)),
          .return_address = load(return_address_),
          .value = load(value_),
          .flags = cpu.pack_flags(load(flags_))};
  if (load(goroutine_) != 0) hit.stack = {hit.stack.pid, 0, load(goroutine_)};
  if (sample.tid == 0) hit.stack.other = sample.cpu;
  if (index_ != 0) {
    hit.index = load(index_);
  } else {
    hit.position -= cpu.return_pop;
  }
  for (size_t i = 0; i < CALL_ARGUMENTS; ++i) hit.arguments[i] = load(arguments_[i]);
  return hit;
}

void ApplyTaskChange(CallPairing& pairing, const CallPlan& plan, const TaskChange& change) {
  if (change.kind == TaskChange::kExec) pairing.EndProcess(change.pid);
  if (change.kind != TaskChange::kExit) return;
  pairing.EndThread(change.pid, change.tid);
  if (change.tid == change.pid && HasGoroutines(plan)) pairing.EndProcess(change.pid);
}

}  // namespace tracerd::inline probes
