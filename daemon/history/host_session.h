// The standing session that `[history]` turns on. Its files are condensed; those of other sessions
// hold their rows as they came.
#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/history/folder.h"
#include "tracerd/config.pb.h"

namespace tracerd::inline history {

inline constexpr char kHostSessionName[] = "history";
// A crash loses up to this much, and the second or so that rows take to arrive.
inline constexpr uint64_t kSyncPeriodNs = 5 * kSecond;

// The order is part of the format on disk.
enum HostSource : uint32_t { kSamplesSource, kUsageSource, kExecSource, kOomSource };

v1::SessionSpec HostSession(const config::HostHistory& config);
inline bool IsHostSession(const v1::SessionSpec& spec) { return spec.name() == kHostSessionName; }

// With the defaults filled in.
DiskLimits DiskLimitsOf(const v1::HistorySpec& spec);

}  // namespace tracerd::inline history
