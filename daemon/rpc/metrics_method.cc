// The RPC that streams what /metrics serves.
#include "daemon/rpc/call.h"

namespace tracerd::inline rpc {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

bool WriteChunks(Call& call, std::string_view text) {
  v1::Chunk chunk;
  do {
    chunk.set_data(std::string(text.substr(0, kChunkBytes)));
    text.remove_prefix(chunk.data().size());
    chunk.set_last(text.empty());
    if (!call.Write(chunk)) return false;
  } while (!text.empty());
  return true;
}

Status StreamMetrics(Call& call, Services& services) {
  if (call.caller().scope == Scope::kOwn) {
    return Denied(
        "the metrics are of the whole host, and need scope metrics or host; you have scope own");
  }
  v1::MetricsRequest request;
  RETURN_IF_ERROR(call.Read(request));
  const uint64_t interval_ns = request.interval_ns();
  if (interval_ns != 0 && (interval_ns < kSecond || interval_ns > 86400 * kSecond)) {
    return Invalid("the interval must be from a second to a day");
  }
  while (WriteChunks(call, services.metrics.Text(Audience::kScopeMetrics)) && interval_ns != 0 &&
         call.SleepUntil(NowNs() + interval_ns)) {
  }
  return OkStatus();
}

const Registered<Method> kMetrics({TracerPath("Metrics"), Scope::kMetrics, StreamMetrics});

}  // namespace
}  // namespace tracerd::inline rpc
