// The view disk: latencies by device, and the slow requests.
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/pairs/pair_source.h"
#include "daemon/policy/permissions.h"
#include "daemon/sources/watch/views.h"
#include "daemon/sources/watch/watch_rows.h"
#include "lib/analysis/latency_fold.h"

namespace tracerd::sources::watch {
namespace {

// By disk_operation.
constexpr std::string_view kOperations[] = {"read", "write", "flush", "discard", "other"};
// By blk_status_t, as far as all kernels agree.
constexpr std::string_view kErrors[] = {"",           "not supported",   "timeout",     "no space",
                                        "transport",  "target",          "reservation", "medium",
                                        "protection", "kernel resource", "I/O"};

void WriteRequest(pair_record request, WatchRows& rows) {
  if (request.head.task.pid == 0) SetComm(request.head.task, "[kernel]");
  const bool has_place = request.function != DISK_FLUSH && request.function != DISK_OTHER;
  const std::string error = request.status < std::size(kErrors)
                                ? std::string(kErrors[request.status])
                                : fmt::format("status {}", request.status);
  rows.Write("request", request.head,
             {{"device", TextIn(request.group)},
              {"operation", kOperations[request.function]},
              {"sector", uint64_t{request.sector}, has_place},
              {"bytes", request.bytes},
              {"duration_ns", uint64_t{request.duration_ns}},
              {"error", error, request.status != 0}});
}

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeDiskSource(const SourceContext& context) {
  // The kernel merges the requests of different users' tasks.
  RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::trace_kernel, "watching disks"));
  const v1::WatchSpec& spec = context.spec.watch();
  PairRequest request{.histogram_type = kDiskHistogramRows,
                      .grouping = PAIR_BY_DEVICE,
                      .interval_ns = spec.interval_ns(),
                      .listed_from_ns = SlowRequestNs(spec.slower_than_ns(), spec.failed()),
                      .failed = spec.failed()};
  for (const std::string_view name : kOperations) {
    request.names.push_back(fmt::format("disk {}", name));
  }
  request.list = [rows = WatchRows(context.builder)](const pair_record& record) mutable {
    WriteRequest(record, rows);
  };
  return MakePairSource(context, std::move(request));
}

}  // namespace tracerd::sources::watch
