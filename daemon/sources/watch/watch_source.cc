// Registers the watch source and its metrics.
#include <algorithm>

#include "daemon/source/row_metric.h"
#include "daemon/sources/watch/views.h"
#include "lib/base/text.h"

namespace tracerd::sources::watch {
namespace {

Status CheckSpec(const v1::WatchSpec& spec, const WatchView& view) {
  for (const std::string& event : spec.events()) {
    if (std::ranges::count(view.events, event) != 0) continue;
    return Invalid("watch {} has no event '{}', only {}", view.name, Printable(event),
                   fmt::join(view.events, ", "));
  }
  if (spec.failed() && !view.has_failures) {
    return Invalid("`failed` is not for watch {}, whose events do not fail", view.name);
  }
  if (spec.failed() && spec.events_size() == 1 && spec.events(0) == "exec") {
    return Invalid("an exec that fails is no event; try `tracerctl syscalls -e execve --failed`");
  }
  if (spec.slower_than_ns() != 0 && !view.has_threshold) {
    return Invalid("`slower_than` is for watch open and watch disk");
  }
  return OkStatus();
}

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  ASSIGN_OR_RETURN(const WatchView* view, FindWatchView(context.spec.watch().view()));
  RETURN_IF_ERROR(CheckSpec(context.spec.watch(), *view));
  if (view->name == "open") return MakeOpenSource(context);
  if (view->name == "disk") return MakeDiskSource(context);
  return MakeEventSource(context, *view);
}

const Registered<SourceKind> kWatch({.kind = v1::SourceSpec::kWatch, .create = Create});

const Registered<RowMetric> kEvents({.name = "tracerd_watched_total",
                                     .help = "Events that a watch has listed.",
                                     .row_type = kWatchType,
                                     .label = "event"});
const Registered<RowMetric> kSent({.name = "tracerd_tcp_sent_bytes_total",
                                   .help = "Data that TCP connections had sent when they closed.",
                                   .row_type = kWatchType,
                                   .label = "comm",
                                   .label_field = "comm",
                                   .value_field = "sent_bytes"});
const Registered<RowMetric> kReceived(
    {.name = "tracerd_tcp_received_bytes_total",
     .help = "Data that TCP connections had received when they closed.",
     .row_type = kWatchType,
     .label = "comm",
     .label_field = "comm",
     .value_field = "received_bytes"});

}  // namespace
}  // namespace tracerd::sources::watch
