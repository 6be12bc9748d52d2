#include "daemon/sources/counters/child_watch.h"

#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/policy/permissions.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::counters {
namespace {

// Watching takes an event per thread and CPU, which counters otherwise avoid. Every fork copies a
// thread's events, and that time is counted as the target's.
constexpr size_t kMaxWatchEvents = 64;

constexpr char kUnwatched[] = "children_unwatched";
constexpr char kMayMissAChild[] =
    "a child that runs a set-uid program is not counted, and there may be no note of it";

}  // namespace

std::unique_ptr<ChildWatch> ChildWatch::Create(const SourceContext& context) {
  if (PermissionsOf(context.caller).see_other_tasks || !context.target.follows_children())
    return nullptr;
  size_t threads = 0;
  for (const pid_t pid : context.target.ids) threads += ListThreads(pid).size();
  if (threads * PresentCpus().size() > kMaxWatchEvents) return nullptr;

  std::unique_ptr<ChildWatch> watch(new ChildWatch(context.builder));
  auto reader = PerfReader::Open({context.caller, context.session, context.spec, context.target,
                                  context.quotas, context.builder, watch->grant_},
                                 {.drain_interval_ns = kSecond});
  if (!reader.ok()) {
    *context.grant.add_notes() =
        MakeNote(kUnwatched, fmt::format("{}: {}", kMayMissAChild, MessageOf(reader.status())));
    return nullptr;
  }
  watch->reader_ = *std::move(reader);
  return watch;
}

void ChildWatch::Stop() {
  v1::Totals unused;
  reader_->Stop(*this, unused);
}

void ChildWatch::OnNote(std::string_view code, std::string_view text) {
  if (code == "detached_at_exec") PerfSink::OnNote(code, text);
  if (code == "side_band_lost") {
    PerfSink::OnNote(kUnwatched, fmt::format("{}: tasks came and went too fast", kMayMissAChild));
  }
}

}  // namespace tracerd::sources::counters
