// Address against time, with the growth of distinct pages: one HTML page, whose script is in web/.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/memory/page_fold.h"
#include "lib/base/output.h"

namespace tracerd::inline formats {

struct HeatMap {
  // One that keeps heat.
  const PageFold& fold;
  std::vector<std::string> description;
  // Unset: the hot set is what FindRegions finds.
  std::optional<AddressRange> hot;
  bool seeks_hot_set = true;
};

void WriteHeatMaps(std::string_view title, std::span<const HeatMap> maps, Output& out);

}  // namespace tracerd::inline formats
