// Counter readings in the columns of `perf stat -x`, for the scripts that read those by position.
#pragma once

#include "client/reports/counters/counter_formats.h"

namespace tracerd::inline reports::inline counters {

void WritePerfColumns(const CounterSheet& sheet, std::string_view separator, Output& out);

}  // namespace tracerd::inline reports::inline counters
