#include "lib/analysis/latency_fold.h"

#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"

namespace tracerd::inline analysis {
namespace {

struct HistogramFields {
  explicit HistogramFields(const RowSchema& schema)
      : function(schema.Field("function")),
        count(schema.Field("count")),
        sum(schema.Field("sum_ns")),
        min(schema.Field("min_ns")),
        max(schema.Field("max_ns")),
        unfinished(schema.Field("unfinished")),
        partial(FindProperty(schema.proto().properties(), "lower_bound") == "1") {
    for (const std::string_view name : {"comm", "pid", "caller", "device"}) {
      if (schema.Field(name) == kNoField) continue;
      by = name;
      group = schema.Field(name);
    }
  }

  int function, count, sum, min, max, unfinished;
  bool partial;
  std::string by;
  int group = kNoField;
};

std::string GroupName(const Rows& rows, size_t row, const HistogramFields& fields) {
  const uint64_t value = rows.value(row, fields.group);
  if (fields.by == "pid") return std::to_string(value);
  if (fields.by == "caller") return FrameName(rows.segment, rows.segment.frame(value));
  return std::string(rows.segment.text(value));
}

}  // namespace

v1::Schema HistogramSchema(std::string_view type) {
  return MakeSchema(type, "latency",
                    {{"function", v1::Field::STRING},
                     {"count"},
                     {"sum_ns"},
                     {"min_ns"},
                     {"max_ns"},
                     {"unfinished"}});
}

Latencies& LatencyFold::Find(LatencyKey key) {
  if (const auto known = series_.find(key); known != series_.end()) return known->second;
  if (!key.by.empty() && (series_.size() >= options_.max_series || !room_.Take())) {
    key.group = kOtherName;
  }
  return series_[std::move(key)];
}

void LatencyFold::OnRows(const Rows& rows) {
  if (rows.schema.type() != kHistogramRows && rows.schema.type() != kDiskHistogramRows) return;
  const auto& fields = rows.schema.State<HistogramFields>(this, rows.schema);
  Latencies* latencies = nullptr;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const auto changed = [&](int field) {
      return rows.value(row, field) != rows.value(row - 1, field);
    };
    if (latencies == nullptr || changed(fields.function) || changed(fields.group)) {
      latencies = &Find({.function = std::string(rows.text(row, fields.function)),
                         .host = options_.by_host ? rows.segment.stream().host : "",
                         .by = fields.by,
                         .group = GroupName(rows, row, fields)});
    }
    latencies->durations_ns.AddBucket({rows.value(row, fields.count), rows.value(row, fields.sum),
                                       rows.value(row, fields.min), rows.value(row, fields.max)});
    latencies->unfinished += rows.value(row, fields.unfinished);
    latencies->partial |= fields.partial;
  }
}

}  // namespace tracerd::inline analysis
