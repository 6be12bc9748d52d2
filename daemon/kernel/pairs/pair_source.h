// Times from one event to another that has the same key, in the kernel. It writes the histograms of
// lib/analysis/latency_fold.h, and leaves the rows of single pairs to its user.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/pairs/pair_keys.h"
#include "daemon/source/source.h"

namespace tracerd::inline pairs {

struct PairRequest {
  // Nothing stands for the requests of disks.
  std::optional<PairedEvents> events;

  std::string_view histogram_type;
  // The names of the histograms, by a pair's `function`.
  std::vector<std::string> names;
  pair_grouping grouping = PAIR_TOGETHER;
  // They are kept apart by pid only so that they can be labelled.
  bool for_labels = false;
  // Shorter pairs are left out of the histograms. kNever: there are none.
  uint64_t summed_from_ns = 0;
  // 0: once, at the end.
  uint64_t interval_ns = 0;

  // Pairs from this long are passed to `list`; with `failed`, only those that end in an error.
  uint64_t listed_from_ns = kNever;
  bool failed = false;
  std::function<void(const pair_record&)> list;
};

// The caller must have the permission `trace_kernel`.
StatusOr<std::unique_ptr<Source>> MakePairSource(const SourceContext& context, PairRequest request);

}  // namespace tracerd::inline pairs
