// Rows with fixed keys, as JSON lines or as CSV with a header, from one piece of code:
//
//   RecordWriter records(out, RecordWriter::kCsv, "image", {"module", "samples"});
//   records.Begin(host).Text(path).Number(samples).End();
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/csv.h"
#include "lib/formats/json.h"

namespace tracerd::inline formats {

class RecordWriter {
 public:
  enum Format { kJson, kCsv };

  // `type` is for JSON. In CSV the first column is "host".
  RecordWriter(Output& out, Format format, std::string type, std::vector<std::string> keys);

  // Then one value for each key, in order. JSON leaves an empty host out.
  RecordWriter& Begin(std::string_view host);
  RecordWriter& Text(std::string_view bytes);
  // Nothing is null, or an empty cell.
  RecordWriter& Number(std::optional<uint64_t> value);
  RecordWriter& Real(double value);
  RecordWriter& Address(uint64_t value);
  RecordWriter& Bool(bool value);
  void End();

 private:
  JsonWriter& NextKey() { return json_.Key(keys_.at(next_key_++)); }

  bool is_csv_;
  std::string type_;
  std::vector<std::string> keys_;
  size_t next_key_ = 0;
  JsonWriter json_;
  CsvWriter csv_;
};

}  // namespace tracerd::inline formats
