// One JSON line for each event.
#pragma once

#include <memory>

#include "lib/base/output.h"
#include "lib/stream/consumer.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline reports::inline events {

std::unique_ptr<Consumer> MakeEventJson(Output& out);

// The objects "fields" and "names" of one event. The second says what its addresses refer to.
class FieldsJson {
 public:
  explicit FieldsJson(const std::vector<RowField>& fields);

  void WriteFields(Output& out, const Rows& rows, size_t row) const;
  // Writes `before` and the object, or nothing if no address has a name.
  void WriteNames(Output& out, std::string_view before, const Rows& rows, size_t row) const;

 private:
  // Each with its key, as it is written.
  std::vector<std::pair<RowField, std::string>> fields_;
};

}  // namespace tracerd::inline reports::inline events
