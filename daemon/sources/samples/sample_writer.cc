#include "daemon/sources/samples/sample_writer.h"

#include <numeric>

#include "lib/stream/late_names.h"
#include "lib/stream/sample_schema.h"

namespace tracerd::sources::samples {
namespace {

enum SampleField { kPeriodField = kFirstOwnField, kStackField };
enum LateNameField { kNamelessFrameField = 1, kNamedFrameField };

}  // namespace

SampleWriter::SampleWriter(BatchBuilder& builder, std::string_view event, std::string_view unit,
                           bool off_cpu)
    : builder_(builder),
      samples_(builder.AddTable(MakeSampleSchema(event, unit, off_cpu))),
      late_names_(builder.AddTable(MakeSchema(
          kLateNameType, "", {{"frame", v1::Field::FRAME}, {"named", v1::Field::FRAME}}))) {}

void SampleWriter::WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) {
  uint64_t* cells = builder_.AddRow(samples_);
  cells[kTimeField] = row.sample.time_ns;
  cells[kCpuField] = row.sample.cpu;
  // A task that has been reaped and is still on its way out has the id -1.
  cells[kPidField] = std::max(row.sample.pid, 0);
  cells[kTidField] = std::max(row.sample.tid, 0);
  cells[kCommField] = builder_.String(row.comm);
  cells[kPeriodField] = row.sample.period;
  cells[kStackField] = stack;
  ++ends_[end];
}

void SampleWriter::WriteLateNames(SampleStacks& stacks, uint64_t watermark_ns) {
  const auto renamed = stacks.AddLateNames(builder_);
  for (const auto& [nameless, named] : renamed) {
    uint64_t* cells = builder_.AddRow(late_names_);
    cells[kTimeField] = watermark_ns;
    cells[kNamelessFrameField] = nameless;
    cells[kNamedFrameField] = named;
  }
  if (!renamed.empty()) builder_.Flush(watermark_ns);
}

void SampleWriter::AddTotals(v1::Totals& totals) const {
  const uint64_t samples = std::accumulate(ends_.begin(), ends_.end(), uint64_t{0});
  AddTotal(totals, "samples", samples);
  AddTotal(totals, "cut_stacks",
           samples - ends_[v1::Stack::COMPLETE] - ends_[v1::Stack::LEAF_ONLY]);
  AddTotal(totals, "shed_stacks", ends_[v1::Stack::SHED]);
}

}  // namespace tracerd::sources::samples
