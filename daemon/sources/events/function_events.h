// The events of one `uprobe:` or `uretprobe:`. A return is seen as `latency` sees it, by probes on
// the instructions that leave the function, so no return address is ever changed. All the sites are
// in one event of the kernel's, and the daemon works out which of their hits are events.
#pragma once

#include <functional>

#include "daemon/kernel/probes/hit_record.h"
#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::sources::events {

class FunctionEvents : private CallPairing::Sink {
 public:
  // An event of that function, laid out as the kernel would for a probe of this kind. A call that
  // ends by a jump has no result yet, so its event lacks the values.
  using Emit = std::function<void(uint32_t function, bool has_values, std::string_view record)>;

  // `symbolizer` must outlive it.
  static StatusOr<std::unique_ptr<FunctionEvents>> Plan(const SourceContext& context,
                                                        Symbolizer& symbolizer,
                                                        const ProbeName& probe);

  const CallPlan& plan() const { return plan_; }
  // The format of what is emitted.
  StatusOr<EventFormat> Format(bool has_values) const;
  void AddTo(UprobeLayout& layout, size_t event) const;
  // That of the kernel's event, once it is defined.
  void SetRecordedFormat(const EventFormat& format);

  // `site` is an index in the plan.
  void OnHit(const PerfSample& sample, size_t site, const Emit& emit);
  void OnChange(const TaskChange& change);
  // After a gap in the records.
  void Forget() { pairing_.Forget(); }

 private:
  // Where the parts of a Go string lie in a record.
  struct GoText {
    uint32_t field, bytes, length;
  };

  FunctionEvents(CallPlan plan, std::vector<ProbeFetch> values, bool at_return)
      : plan_(std::move(plan)), values_(std::move(values)), at_return_(at_return) {}

  std::vector<ProbeFetch> ValueFetches(const PlannedSite& site) const;
  std::vector<ProbeFetch> GoTextFetches() const;
  std::vector<ProbeFetch> Fetches(size_t site) const;
  void EmitHit(uint32_t function, uint64_t function_address, bool has_values);
  void AppendGoText(const GoText& text);
  void OnReturned(const OpenCall& call) override;
  void OnUnfinished(const OpenCall& /*call*/) override {}

  const CallPlan plan_;
  // As the user named them, before they are given the registers of a function's convention.
  const std::vector<ProbeFetch> values_;
  const bool at_return_;
  CallPairing pairing_{CallPairing::kInstructions, *this};
  std::optional<HitLayout> layout_;
  std::vector<GoText> go_texts_;

  // The hit that is being handled.
  std::string_view raw_;
  const PlannedSite* site_ = nullptr;
  const Emit* emit_ = nullptr;
  std::string record_;
};

}  // namespace tracerd::sources::events
