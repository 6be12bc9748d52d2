// A histogram of durations, as bars for people and as buckets for programs.
#pragma once

#include "lib/analysis/histogram.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports {

// It must not be empty.
void DrawHistogram(Output& out, const Histogram& durations_ns);

inline auto BucketsCell(const Histogram& durations_ns) {
  return Nested{[&durations_ns](JsonWriter& json) {
    json.BeginArray();
    for (const Histogram::Bar& bucket : durations_ns.Buckets()) {
      json.BeginObject().Key("low_ns").Number(bucket.low).Key("high_ns").Number(bucket.high);
      json.Key("count").Number(bucket.count).EndObject();
    }
    json.EndArray();
  }};
}

}  // namespace tracerd::inline reports
