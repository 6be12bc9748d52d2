// What a history holds, and when the host was busiest.
#pragma once

#include <string>

#include "lib/base/output.h"
#include "lib/formats/format.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline reports::inline past {

// As text or JSON. `host` is empty unless there are several.
void WriteOverview(const v1::TimelineResponse& timeline, const std::string& host, Format format,
                   Output& out);

// A sentence such as "no data from 2026-03-01 03:10:00 to ...: the host was rebooted".
std::string DescribeGap(const v1::TimelineResponse::Span& gap);

}  // namespace tracerd::inline reports::inline past
