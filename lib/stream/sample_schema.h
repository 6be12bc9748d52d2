// The schema of rows of type "sample": a task's fields, then period and stack.
#pragma once

#include "lib/stream/schema.h"

namespace tracerd::inline stream {

// `unit` is that of the period: "ns" or "events".
inline v1::Schema MakeSampleSchema(std::string_view event, std::string_view unit, bool off_cpu) {
  v1::Schema schema = MakeTaskSchema("sample", event, {{"period"}, {"stack", v1::Field::STACK}});
  SetProperty(schema.mutable_properties(), "unit", unit);
  if (off_cpu) SetProperty(schema.mutable_properties(), "off_cpu", "1");
  return schema;
}

}  // namespace tracerd::inline stream
