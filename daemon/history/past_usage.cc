#include "daemon/history/past_usage.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "daemon/history/workloads.h"
#include "lib/base/units.h"
#include "lib/stream/past_usage.h"
#include "lib/stream/schema.h"
#include "lib/stream/usage_rows.h"

namespace tracerd::inline history {
namespace {

struct PastField {
  std::string_view name;
  uint64_t unit;
  Measure measure;
  Measure without_accounts = measure;
};
constexpr PastField kFields[] = {{"cpu_ns", kMillisecond, kCpuMs, kSampledMs},
                                 {"runqueue_ns", kMillisecond, kRunqueueMs},
                                 {"throttled_ns", kMillisecond, kThrottledMs},
                                 {"cpu_stall_ns", kMillisecond, kCpuStallMs},
                                 {"memory_stall_ns", kMillisecond, kMemoryStallMs},
                                 {"io_stall_ns", kMillisecond, kIoStallMs},
                                 {"memory_bytes", kKiB, kMemoryKib, kResidentKib},
                                 {"read_bytes", kKiB, kReadKib},
                                 {"written_bytes", kKiB, kWrittenKib},
                                 {"starts", 1, kStarts},
                                 {"exits", 1, kExits}};

v1::Schema PastUsageSchema() {
  v1::Schema schema = MakeSchema(kCgroupUsageType, kPastUsageName, {{"elapsed_ns"}});
  for (const PastField& field : kFields) AddField(schema, {field.name});
  AddField(schema, {kLabelsField, v1::Field::LABELS}, /*context=*/true);
  SetProperty(schema.mutable_properties(), "pressure", "1");
  return schema;
}

}  // namespace

void CopyAsPastUsage(const Rows& rows, TimeWindow window, bool uses_accounts, RowCopier& out) {
  static const auto& schema = *new v1::Schema(PastUsageSchema());
  const BatchBuilder::TableId table = out.Table(schema);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const uint64_t time_ns = rows.time_ns(row);
    const uint64_t elapsed_ns = std::min(rows.value(row, kElapsedField) * kMillisecond, time_ns);
    const uint64_t since_ns = std::max(time_ns - elapsed_ns, window.since_ns);
    const uint64_t until_ns = std::min(time_ns, window.until_ns);
    if (until_ns <= since_ns) continue;
    const double share = 1.0 * (until_ns - since_ns) / elapsed_ns;
    const uint32_t labels = out.Labels(rows.segment, rows.value(row, kWorkloadLabelsField));
    uint64_t* cell = out.builder().AddRow(table);
    *cell++ = until_ns;
    *cell++ = until_ns - since_ns;
    for (const PastField& field : kFields) {
      const int measure = uses_accounts ? field.measure : field.without_accounts;
      const uint64_t amount = rows.value(row, kFirstMeasureField + measure) * field.unit;
      *cell++ = IsLevel(measure) ? amount : static_cast<uint64_t>(std::llround(amount * share));
    }
    *cell = labels;
    out.builder().FlushIfFull();
  }
}

}  // namespace tracerd::inline history
