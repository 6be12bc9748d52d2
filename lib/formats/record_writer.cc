#include "lib/formats/record_writer.h"

namespace tracerd::inline formats {

RecordWriter::RecordWriter(Output& out, Format format, std::string type,
                           std::vector<std::string> keys)
    : is_csv_(format == kCsv),
      type_(std::move(type)),
      keys_(std::move(keys)),
      json_(out),
      csv_(out) {
  if (!is_csv_) return;
  csv_.Text("host");
  for (const std::string& key : keys_) csv_.Text(key);
  csv_.EndRow();
}

RecordWriter& RecordWriter::Begin(std::string_view host) {
  next_key_ = 0;
  if (is_csv_) return Text(host);
  json_.BeginLine(type_, host);
  return *this;
}

RecordWriter& RecordWriter::Text(std::string_view bytes) {
  if (is_csv_) {
    csv_.Text(bytes);
  } else {
    NextKey().String(bytes);
  }
  return *this;
}

RecordWriter& RecordWriter::Number(std::optional<uint64_t> value) {
  if (is_csv_) {
    value ? csv_.Number(*value) : csv_.Empty();
  } else {
    value ? NextKey().Number(*value) : NextKey().Null();
  }
  return *this;
}

RecordWriter& RecordWriter::Real(double value) {
  if (is_csv_) {
    csv_.Real(value);
  } else {
    NextKey().Real(value);
  }
  return *this;
}

RecordWriter& RecordWriter::Address(uint64_t value) {
  if (is_csv_) {
    csv_.Address(value);
  } else {
    NextKey().Address(value);
  }
  return *this;
}

RecordWriter& RecordWriter::Bool(bool value) {
  if (is_csv_) return Text(value ? "true" : "false");
  NextKey().Bool(value);
  return *this;
}

void RecordWriter::End() { is_csv_ ? csv_.EndRow() : json_.EndLine(); }

}  // namespace tracerd::inline formats
