#include "daemon/sources/events/function_events.h"

#include "daemon/kernel/probes/cpu_conventions.h"
#include "daemon/kernel/probes/kprobe_plan.h"

namespace tracerd::sources::events {
namespace {

// Every probe's record starts with the address of its site. That of a return probe has the
// function's address there, and then the return address.
constexpr uint32_t kAddressOffset = kRecordHeaderSize;
constexpr uint32_t kMaxGoTextBytes = 256;

bool IsText(const ProbeFetch& fetch) { return fetch.type.ends_with("string"); }

// Go passes results in the registers of its first arguments.
size_t GoRegisterOf(const ProbeFetch& value) {
  return value.base == ProbeFetch::kReturnValue ? 0 : value.number - 1;
}

ProbeFetch InRegister(ProbeFetch fetch, std::string_view name) {
  fetch.base = ProbeFetch::kRegister;
  fetch.register_name = name;
  return fetch;
}

}  // namespace

StatusOr<std::unique_ptr<FunctionEvents>> FunctionEvents::Plan(const SourceContext& context,
                                                               Symbolizer& symbolizer,
                                                               const ProbeName& probe) {
  ASSIGN_OR_RETURN(std::vector<ProbeFetch> values, PlanFetches(probe, nullptr));
  ASSIGN_OR_RETURN(
      CallPlan plan,
      PlanUserFunctions(context, symbolizer, {&probe.target, 1},
                        probe.is_return() ? Returns::kByInstructions : Returns::kUnseen,
                        context.quotas.Available(context.caller, Resource::kProbes)));
  if (plan.sites.empty()) return Corrupt("the symbol helper gave no place to probe");
  if (!values.empty()) RETURN_IF_ERROR(plan.CheckValuesAreInRegisters());
  return std::unique_ptr<FunctionEvents>(
      new FunctionEvents(std::move(plan), std::move(values), probe.is_return()));
}

std::vector<ProbeFetch> FunctionEvents::ValueFetches(const PlannedSite& site) const {
  const CpuConventions& cpu = HostConventions();
  std::vector<ProbeFetch> fetches = values_;
  for (ProbeFetch& fetch : fetches) {
    if (site.on_goroutine && IsText(fetch)) {
      // The kernel would read on to the next NUL. This leaves the field empty, for AppendGoText.
      fetch.base = ProbeFetch::kConstant;
      fetch.number = 0;
    } else if (site.on_goroutine) {
      fetch = InRegister(fetch, cpu.go_arguments[GoRegisterOf(fetch)]);
    } else if (fetch.base == ProbeFetch::kReturnValue) {
      fetch = InRegister(fetch, cpu.result);
    }
  }
  return fetches;
}

// A Go string is a pointer and a length, in two registers.
std::vector<ProbeFetch> FunctionEvents::GoTextFetches() const {
  std::vector<ProbeFetch> fetches;
  if (std::ranges::none_of(plan_.sites, &PlannedSite::on_goroutine)) return fetches;
  const auto& registers = HostConventions().go_arguments;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!IsText(values_[i])) continue;
    const size_t pointer = GoRegisterOf(values_[i]);
    fetches.push_back(InRegister(
        {.name = fmt::format("tracerd_bytes{}", i), .loads = {0}, .elements = kMaxGoTextBytes / 8},
        registers[pointer]));
    fetches.push_back(
        InRegister({.name = fmt::format("tracerd_length{}", i)}, registers[pointer + 1]));
  }
  return fetches;
}

// The record starts as one of the kind that was asked for would, and what pairing needs follows.
std::vector<ProbeFetch> FunctionEvents::Fetches(size_t site) const {
  std::vector<ProbeFetch> fetches = HitFetches(plan_, site, {});
  const std::vector<ProbeFetch> values = ValueFetches(plan_.sites[site]);
  fetches.insert(fetches.begin() + at_return_, values.begin(), values.end());
  std::ranges::move(GoTextFetches(), std::back_inserter(fetches));
  return fetches;
}

// The kernel gives the format of a probe that is defined for this alone, and never planted.
StatusOr<EventFormat> FunctionEvents::Format(bool has_values) const {
  const PlannedSite& first = plan_.sites.front();
  const ProbeSite site{.file = plan_.files[first.file].fd(),
                       .file_offset = first.address,
                       .fetches = has_values ? ValueFetches(first) : std::vector<ProbeFetch>()};
  ASSIGN_OR_RETURN(const ProbeDefinition model,
                   ProbeDefinition::Define(
                       {site}, at_return_ ? ProbeDefinition::kOnReturn : ProbeDefinition::kOnHit));
  return model.format();
}

void FunctionEvents::AddTo(UprobeLayout& layout, size_t event) const {
  layout.AddPlan(
      plan_, [&](size_t /*site*/) { return event; }, [&](size_t site) { return Fetches(site); });
}

void FunctionEvents::SetRecordedFormat(const EventFormat& format) {
  layout_.emplace(format);
  for (size_t i = 0; i < values_.size(); ++i) {
    const EventField* field = format.Find(values_[i].name);
    const EventField* bytes = format.Find(fmt::format("tracerd_bytes{}", i));
    const EventField* length = format.Find(fmt::format("tracerd_length{}", i));
    if (field && bytes && length)
      go_texts_.push_back({field->offset, bytes->offset, length->offset});
  }
}

void FunctionEvents::OnHit(const PerfSample& sample, size_t site, const Emit& emit) {
  if (!layout_->Fits(sample.raw)) return;
  const Hit hit = layout_->Read(sample);
  raw_ = sample.raw;
  site_ = &plan_.sites[site];
  emit_ = &emit;
  ApplyHit(pairing_, *site_, hit, [&](uint32_t index) {
    const PlannedFunction& function = plan_.functions[index];
    const uint64_t address =
        LoadUnaligned<uint64_t>(raw_.data() + kAddressOffset) - site_->address + function.address;
    if (!at_return_) return EmitHit(index, address, /*has_values=*/true);
    pairing_.Enter(hit.stack, {.function = index,
                               .position = hit.position,
                               .return_address = hit.return_address,
                               .group = {address},
                               .hands_over = function.hands_over});
  });
}

void FunctionEvents::OnChange(const TaskChange& change) {
  ApplyTaskChange(pairing_, plan_, change);
  if (change.kind == TaskChange::kFork && change.pid != change.parent_pid) {
    pairing_.CopyToChild(change.parent_tid, change.pid);
  }
}

void FunctionEvents::OnReturned(const OpenCall& call) {
  EmitHit(call.function, call.group[0], site_->exit != PlannedSite::kJumpAway);
}

void FunctionEvents::EmitHit(uint32_t function, uint64_t function_address, bool has_values) {
  record_ = raw_;
  std::memcpy(record_.data() + kAddressOffset, &function_address, sizeof(function_address));
  if (site_->on_goroutine) {
    for (const GoText& text : go_texts_) AppendGoText(text);
  }
  (*emit_)(function, has_values, record_);
}

void FunctionEvents::AppendGoText(const GoText& text) {
  const auto length = LoadUnaligned<uint64_t>(raw_.data() + text.length);
  const size_t start = record_.size();
  record_ += raw_.substr(text.bytes, std::min<uint64_t>(length, kMaxGoTextBytes));
  if (length > kMaxGoTextBytes) record_ += "...";
  record_ += '\0';
  // A field of text holds its length above its offset.
  const uint32_t location = (record_.size() - start) << 16 | start;
  std::memcpy(record_.data() + text.field, &location, sizeof(location));
}

}  // namespace tracerd::sources::events
