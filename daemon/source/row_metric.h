// A counter on /metrics that adds up a published session's rows. A source declares it with
// Registered<>.
#pragma once

#include <string_view>

#include "lib/base/registry.h"

namespace tracerd::inline source {

struct RowMetric {
  std::string_view name;
  std::string_view help;
  // The type of the schemas whose rows count.
  std::string_view row_type;
  // The one label besides the session.
  std::string_view label;
  // The text field that gives its value. Empty: the schema's name does.
  std::string_view label_field;
  // The field to add up. Empty: each row counts as 1.
  std::string_view value_field;
  double scale = 1;
};

}  // namespace tracerd::inline source
