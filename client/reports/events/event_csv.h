// One CSV row for each event. If the session names exactly one event, each field has a column;
// otherwise they share the column `fields`, as a JSON object.
#pragma once

#include <memory>

#include "lib/base/output.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports::inline events {

std::unique_ptr<Consumer> MakeEventCsv(Output& out, const v1::SessionSpec& spec, bool many_hosts);

}  // namespace tracerd::inline reports::inline events
