// Writes what `annotate` has listed.
#pragma once

#include <span>

#include "client/reports/annotate/listing.h"

namespace tracerd::inline reports::inline annotate {

struct Annotation {
  FunctionId function = 0;
  SpotCost cost;
  CostListing listing;
};

// `format` is "text", "json" or "csv". Only the text holds the warnings.
void WriteAnnotations(const Profile& profile, std::span<const Annotation> annotations,
                      std::string_view format, Output& out);

void WriteListingText(const Profile& profile, const CostListing& listing, Output& out);

}  // namespace tracerd::inline reports::inline annotate
