// The memory source: opens the best method that works, and drains it into rows.
#include "daemon/sources/memory/memory_rows.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::memory {
namespace {

// Short, since pagemap and /proc can answer only while the process lives.
constexpr uint64_t kDrainIntervalNs = 50 * kMillisecond;

struct OpenPlan {
  MemoryPlan plan;
  std::unique_ptr<PerfReader> reader;
};

class MemorySource final : public Source, private PerfSink {
 public:
  MemorySource(const SourceContext& context, OpenPlan open)
      : PerfSink(context.builder),
        builder_(context.builder),
        plan_(std::move(open.plan)),
        reader_(std::move(open.reader)),
        rows_(context.caller, plan_, reader_->tasks(), context.builder) {}

  Status Start() override { return reader_->Start(); }
  Status Pause() override { return reader_->Pause(); }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns, *this);
    Flush();
    return next_ns;
  }

  void Stop(v1::Totals& totals) override {
    reader_->Stop(*this, totals);
    Flush();
    AddTotal(totals, "samples", rows_.samples());
    AddTotal(totals, "with_address", rows_.with_address());
  }

 private:
  void OnSample(const PerfSample& sample) override {
    if (!(sample.in_kernel && plan_.drops_kernel_samples)) rows_.Add(sample);
  }

  void Flush() {
    rows_.Write();
    builder_.Flush(reader_->watermark_ns());
  }

  BatchBuilder& builder_;
  const MemoryPlan plan_;
  const std::unique_ptr<PerfReader> reader_;
  MemoryRows rows_;
};

StatusOr<OpenPlan> OpenSource(const SourceContext& context, MemoryPlan plan) {
  std::unique_ptr<PerfReader> reader;
  const auto open = [&](const MemoryPlan& attempt) -> Status {
    // A period sets no bound on the rate, and a program can fault a million times in a second.
    const bool has_period = !attempt.events.back().attr.freq;
    ASSIGN_OR_RETURN(reader, PerfReader::Open(context, {.events = attempt.events,
                                                        .mappings = TaskTable::kAllMappings,
                                                        .default_total_bytes = 128 * kMiB,
                                                        .max_bytes = (has_period ? 32 : 4) * kMiB,
                                                        .drain_interval_ns = kDrainIntervalNs,
                                                        .may_widen = true,
                                                        .cpu_wide = attempt.is_ibs}));
    return OkStatus();
  };
  RETURN_IF_ERROR(OpenAtBestPrecision(plan, open));
  return OpenPlan{std::move(plan), std::move(reader)};
}

StatusOr<OpenPlan> OpenPmu(const SourceContext& context) {
  ASSIGN_OR_RETURN(MemoryPlan plan, PlanPmu(context.caller, context.spec.memory()));
  return OpenSource(context, std::move(plan));
}

StatusOr<OpenPlan> OpenMethod(const SourceContext& context, MemoryMethod method) {
  const v1::MemorySpec& spec = context.spec.memory();
  if (method == MemoryMethod::kFaults) return OpenSource(context, PlanFaults(context.caller, spec));
  if (method == MemoryMethod::kTimer) return OpenSource(context, PlanTimer(spec));
  StatusOr<OpenPlan> pmu = OpenPmu(context);
  if (pmu.ok()) return pmu;
  if (method == MemoryMethod::kPmu) {
    if (!absl::IsUnimplemented(pmu.status())) return pmu;
    return Unsupported("{}; the method timer needs no PMU", MessageOf(pmu.status()));
  }
  *context.grant.add_notes() =
      MakeNote("substituted_method",
               fmt::format("sampling memory with the timer: {}", MessageOf(pmu.status())));
  return OpenSource(context, PlanTimer(spec));
}

void Describe(const OpenPlan& open, v1::Grant& grant) {
  Properties* properties = grant.mutable_properties();
  SetProperty(properties, "method", MemoryMethodName(open.plan.method));
  SetProperty(properties, "meaning", open.plan.meaning);
  std::vector<std::string> names;
  for (size_t i = 0; i < open.plan.events.size(); ++i) {
    const perf_event_attr& attr = open.reader->attr(i);
    if (attr.sample_period == 0) continue;
    if (names.empty()) {
      SetProperty(properties, attr.freq ? "frequency" : "period", uint64_t{attr.sample_period});
    }
    if (attr.precise_ip != 0) SetProperty(properties, "precise_ip", uint64_t{attr.precise_ip});
    names.push_back(Printable(open.plan.events[i].name));
  }
  // An event has an entry for each kind of core.
  names.erase(std::ranges::unique(names).begin(), names.end());
  SetProperty(properties, "event", fmt::format("{}", fmt::join(names, ",")));
}

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  ASSIGN_OR_RETURN(const MemoryMethod method, ChooseMemoryMethod(context.spec.memory()));
  ASSIGN_OR_RETURN(OpenPlan open, OpenMethod(context, method));
  Describe(open, context.grant);
  return std::make_unique<MemorySource>(context, std::move(open));
}

const Registered<SourceKind> kMemory({.kind = v1::SourceSpec::kMemory, .create = Create});

}  // namespace
}  // namespace tracerd::sources::memory
