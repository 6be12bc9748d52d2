#include "client/reports/readings.h"

#include "lib/base/clock.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports {
namespace {

constexpr uint64_t kMaxUnrecordedNs = kSecond;
// In a grant: how often the source was read, where that is not the interval in its spec.
constexpr std::string_view kReadingProperty = "reading_ns";

}  // namespace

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

std::optional<uint64_t> ReadingPeriodNs(const Segment& segment) {
  return FindNumber(segment.grant().properties(), kReadingProperty);
}

}  // namespace tracerd::inline reports
