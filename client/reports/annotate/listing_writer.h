// Writes what `annotate` has listed.
#pragma once

#include <span>

#include "client/reports/annotate/listing.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports::inline annotate {

struct Annotation {
  FunctionId function = 0;
  SpotCost cost;
  CostListing listing;
};

// Only the text holds the warnings.
void WriteAnnotations(const Profile& profile, std::span<const Annotation> annotations,
                      Format format, Output& out);

void WriteListingText(const Profile& profile, const CostListing& listing, Output& out);

}  // namespace tracerd::inline reports::inline annotate
