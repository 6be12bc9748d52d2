// The schemas of the host history's samples.
#pragma once

#include "lib/analysis/cpu_time.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_labels.h"

namespace tracerd::inline history {

struct SampleShape {
  bool has_threads = true;
  bool has_counts = false;
};

// Its fields are time_ns, [pid, tid], comm, period, stack, [count] and labels.
inline v1::Schema HistorySampleSchema(SampleShape shape) {
  v1::Schema schema = MakeSchema("sample", "cpu-clock", {});
  if (shape.has_threads) {
    AddField(schema, {"pid"}, /*context=*/true);
    AddField(schema, {"tid"}, /*context=*/true);
  }
  AddField(schema, {"comm", v1::Field::STRING}, /*context=*/true);
  AddField(schema, {"period"});
  AddField(schema, {"stack", v1::Field::STACK});
  if (shape.has_counts) AddField(schema, {"count"});
  AddField(schema, {kLabelsField, v1::Field::LABELS}, /*context=*/true);
  SetProperty(schema.mutable_properties(), "unit", "ns");
  SetProperty(schema.mutable_properties(), kBusyOnlyProperty, 1);
  return schema;
}

}  // namespace tracerd::inline history
