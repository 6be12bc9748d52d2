#include "client/reports/readings.h"

#include "lib/base/clock.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports {
namespace {

constexpr uint64_t kMaxUnrecordedNs = kSecond;
// In a grant: how often the source was read, where that is not the interval in its spec.
constexpr std::string_view kReadingProperty = "reading_ns";

void SetInterval(uint64_t interval_ns, v1::SourceSpec& source) {
  if (source.has_counters()) source.mutable_counters()->set_interval_ns(interval_ns);
  if (source.has_latency()) source.mutable_latency()->set_interval_ns(interval_ns);
  if (source.has_calls()) source.mutable_calls()->set_interval_ns(interval_ns);
  if (source.has_attachments()) source.mutable_attachments()->set_interval_ns(interval_ns);
}

}  // namespace

std::optional<uint64_t> IntervalOf(const v1::SourceSpec& source) {
  if (source.has_counters()) return source.counters().interval_ns();
  if (source.has_latency()) return source.latency().interval_ns();
  if (source.has_calls()) return source.calls().interval_ns();
  if (source.attachments().stats()) return source.attachments().interval_ns();
  return std::nullopt;
}

void AskForFrequentReadings(v1::SessionSpec& spec) {
  for (v1::SourceSpec& source : *spec.mutable_sources()) {
    const std::optional<uint64_t> interval_ns = IntervalOf(source);
    // There the interval also says when to fire, how often to list, or when to end.
    const bool interval_means_more = source.trigger() || source.attachments().watch() ||
                                     (source.has_attachments() && spec.duration_ns() == 0);
    if (!interval_ns || interval_means_more) continue;
    const uint64_t whole_ns = *interval_ns == 0 ? kMaxUnrecordedNs : *interval_ns;
    SetInterval(whole_ns / ((whole_ns - 1) / kMaxUnrecordedNs + 1), source);
  }
}

void RestoreIntervals(const v1::SessionSpec& wanted, v1::Header& header) {
  const int sources =
      std::min({wanted.sources_size(), header.spec().sources_size(), header.grants_size()});
  for (int i = 0; i < sources; ++i) {
    const std::optional<uint64_t> wanted_ns = IntervalOf(wanted.sources(i));
    const std::optional<uint64_t> read_ns = IntervalOf(header.spec().sources(i));
    if (!wanted_ns || !read_ns || wanted_ns == read_ns) continue;
    SetInterval(*wanted_ns, *header.mutable_spec()->mutable_sources(i));
    SetProperty(header.mutable_grants(i)->mutable_properties(), kReadingProperty, *read_ns);
  }
}

uint64_t IntervalBounds::ClosesNs(const Segment& segment, uint64_t time_ns) {
  const v1::Header& header = segment.stream().header;
  const auto source = static_cast<int>(segment.source());
  if (source >= header.grants_size()) return time_ns;
  const auto reading_ns = FindNumber(header.grants(source).properties(), kReadingProperty);
  if (!reading_ns) return time_ns;
  const uint64_t interval_ns = IntervalOf(segment.spec()).value_or(0);
  if (interval_ns == 0) return kNever;
  // A reading is never quite on time, so the line is drawn halfway between two of them.
  const uint64_t origin_ns = header.start_ns() + *reading_ns / 2;
  uint64_t closes_ns =
      origin_ns + ((time_ns - std::min(time_ns, origin_ns)) / interval_ns + 1) * interval_ns;
  Reading& last = last_[{segment.stream().index, segment.source()}];
  if (last.time_ns == time_ns) return last.closes_ns;
  const bool ends_interval = time_ns + *reading_ns >= closes_ns;
  // The session's last reading can come before the line, after the one that ended the interval.
  if (last.ends_interval) closes_ns = std::max(closes_ns, last.closes_ns + 1);
  last = {time_ns, closes_ns, ends_interval};
  return closes_ns;
}

}  // namespace tracerd::inline reports
