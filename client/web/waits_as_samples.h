// Passes on the rows of a waits source as the samples of a wall-clock profile, and all else as is.
#pragma once

#include "client/reports/fanout.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline web {

class WaitsAsSamples : public Fanout {
 public:
  explicit WaitsAsSamples(Consumer& next) { Add(next); }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kWaitType) return Fanout::OnRows(rows);
    const RowSchema& schema = rows.schema.State<SampleSchema>(this, rows.schema.proto());
    Fanout::OnRows({rows.segment, schema, rows.cells, rows.stride, rows.begin, rows.end});
  }

 private:
  // A wait has a sample's fields, and more.
  struct SampleSchema : RowSchema {
    explicit SampleSchema(const v1::Schema& wait) : RowSchema(From(wait)) {}

    static v1::Schema From(v1::Schema schema) {
      schema.set_type("sample");
      schema.set_name(std::string(kWallEvent));
      SetProperty(schema.mutable_properties(), "unit", "ns");
      SetProperty(schema.mutable_properties(), "off_cpu", "1");
      return schema;
    }
  };
};

}  // namespace tracerd::inline web
