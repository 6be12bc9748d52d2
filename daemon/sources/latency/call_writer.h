// Writes the rows of a latency or calls source, on the thread that calls it.
#pragma once

#include "daemon/kernel/probes/plan.h"
#include "daemon/sources/latency/call_output.h"
#include "daemon/sources/latency/request.h"

namespace tracerd::sources::latency {

// Turns code into frames.
class CallNamer {
 public:
  virtual ~CallNamer() = default;
  virtual uint32_t FunctionFrame(const PlannedFunction& function) = 0;
  virtual uint32_t CallerFrame(const CallerSite& caller) = 0;
};

class CallWriter final : public CallOutput {
 public:
  // Keeps references to its arguments, and does not use `namer` yet.
  CallWriter(BatchBuilder& builder, const CallRequest& request, const CallPlan& plan,
             CallNamer& namer);

  void WriteCall(const FinishedCall& call) override;
  void WriteTotals(CallTotals totals) override;
  void WriteLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                 std::optional<uint32_t> cpu) override {
    builder_.AddLoss(stage, count, time_ns, cpu);
  }
  void WriteNote(std::string_view code, std::string_view text) override {
    builder_.AddNote(code, text);
  }
  void Flush(uint64_t watermark_ns) override { builder_.Flush(watermark_ns); }

 private:
  void WriteHistogramRow(const CallTotals& totals, const CallTotals::Cell& cell);
  void WriteCountRow(const CallTotals& totals, const CallTotals::Cell& cell);
  BatchBuilder::TableId TotalsTable(const CallTotals& totals, uint32_t function) const;
  uint32_t CallerFrame(const CallTotals& totals, const CallGroup& group);
  uint64_t GroupValue(const CallTotals& totals, const CallGroup& group);

  BatchBuilder& builder_;
  const CallRequest& request_;
  const CallPlan& plan_;
  CallNamer& namer_;
  BatchBuilder::TableId totals_table_ = 0;
  BatchBuilder::TableId lower_bounds_table_ = 0;
  BatchBuilder::TableId partial_table_ = 0;
  BatchBuilder::TableId calls_table_ = 0;
  BatchBuilder::TableId valueless_calls_table_ = 0;
};

}  // namespace tracerd::sources::latency
