// A diagnosis as one HTML page: the findings, a timeline of the threads, and a flame graph.
#pragma once

#include "lib/analysis/waits/diagnosis.h"
#include "lib/base/output.h"

namespace tracerd::inline formats {

// The fold must have kept its details.
void WriteWhyPage(const WaitFold& fold, const Diagnosis& diagnosis, Output& out);

}  // namespace tracerd::inline formats
