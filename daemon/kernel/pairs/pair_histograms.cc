#include "daemon/kernel/pairs/pair_histograms.h"

#include <algorithm>

#include "daemon/kernel/bpf/record_channel.h"
#include "lib/analysis/latency_fold.h"
#include "lib/stream/schema.h"

namespace tracerd::inline pairs {

PairHistograms::PairHistograms(BatchBuilder& builder, const PairRequest& request)
    : builder_(builder), request_(request) {
  v1::Schema schema = HistogramSchema(request.histogram_type);
  if (request.grouping == PAIR_BY_COMM) AddField(schema, {"comm", v1::Field::STRING});
  if (request.grouping == PAIR_BY_PID) {
    AddField(schema, {request.for_labels ? kProcessField : "pid"}, request.for_labels);
  }
  if (request.grouping == PAIR_BY_DEVICE) AddField(schema, {"device", v1::Field::STRING});
  table_ = builder.AddTable(schema);
  SetProperty(schema.mutable_properties(), "lower_bound", "1");
  partial_table_ = builder.AddTable(std::move(schema));
}

void PairHistograms::Add(const duration_key& key, const Tally& durations) {
  if (request_.summed_from_ns == kNever) return;
  cells_[{key.function, {key.group[0], key.group[1]}, key.bucket}].Merge(durations);
}

void PairHistograms::AddUnfinished(const pair_start& start) {
  Add({{start.group[0], start.group[1]}, static_cast<uint16_t>(start.function), UNFINISHED_BUCKET},
      Tally::Of(0));
}

void PairHistograms::Write(uint64_t time_ns) {
  if (request_.summed_from_ns == kNever) return;
  // A row with no pairs says what is being timed, and that the interval has ended.
  if (cells_.empty()) cells_[{0, {}, UNFINISHED_BUCKET}];
  for (const auto& [key, tally] : std::exchange(cells_, {})) {
    const auto& [function, group, bucket] = key;
    const bool is_unfinished = bucket == UNFINISHED_BUCKET;
    const Tally ended = is_unfinished ? Tally{0, 0, 0, 0} : tally;
    const uint64_t cells[] = {
        time_ns,
        builder_.String(request_.names[function]),
        ended.count,
        ended.sum,
        ended.min,
        ended.max,
        is_unfinished ? tally.count : 0,
        request_.grouping == PAIR_BY_PID ? group[0] : builder_.String(TextIn(group))};
    std::copy_n(cells, std::size(cells) - (request_.grouping == PAIR_TOGETHER),
                builder_.AddRow(table_));
    builder_.FlushIfFull();
  }
}

}  // namespace tracerd::inline pairs
