#include "client/reports/histogram_text.h"

#include <algorithm>
#include <cmath>

#include "lib/base/units.h"

namespace tracerd::inline reports {

void DrawHistogram(Output& out, const Histogram& durations_ns) {
  constexpr size_t kMaxBars = 16, kBarWidth = 40;
  const std::vector<Histogram::Bar> bars = durations_ns.Bars(kMaxBars);
  const uint64_t tallest = std::ranges::max(bars, {}, &Histogram::Bar::count).count;
  for (const Histogram::Bar& bar : bars) {
    // Rounded up, so that a lone outlier shows.
    const auto width = static_cast<size_t>(std::ceil(1.0 * bar.count / tallest * kBarWidth));
    out.Print("  {:>9} .. {:<9} {:>11} |{:<{}}|\n", FormatDuration(bar.low),
              FormatDuration(std::max(bar.high, bar.high + 1)), FormatCount(bar.count),
              std::string(width, '#'), kBarWidth);
  }
}

}  // namespace tracerd::inline reports
