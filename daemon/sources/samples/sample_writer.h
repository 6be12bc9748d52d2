// Writes the rows of the samples source, and counts how their stacks ended.
#pragma once

#include <array>

#include "daemon/stacks/stack_worker.h"

namespace tracerd::sources::samples {

class SampleWriter final : public StackRowWriter {
 public:
  // `unit` is that of a sample's period.
  SampleWriter(BatchBuilder& builder, std::string_view event, std::string_view unit, bool off_cpu);

  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) override;
  void WriteLateNames(SampleStacks& stacks, uint64_t watermark_ns) override;
  // Only once the worker has finished.
  void AddTotals(v1::Totals& totals) const;

 private:
  BatchBuilder& builder_;
  const BatchBuilder::TableId samples_;
  const BatchBuilder::TableId late_names_;
  std::array<uint64_t, v1::Stack::End_ARRAYSIZE> ends_{};
};

}  // namespace tracerd::sources::samples
