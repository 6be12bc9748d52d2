// The CSV encoder: RFC 4180 quoting, LF line ends, and no dependence on the locale.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "lib/base/output.h"

namespace tracerd::inline formats {

class CsvWriter {
 public:
  explicit CsvWriter(Output& out) : out_(out) {}

  // Control bytes and invalid UTF-8 become \xNN, and what could be a formula gets a ' before it.
  // A line end is kept, in quotes, except on a terminal.
  CsvWriter& Text(std::string_view bytes);
  CsvWriter& Texts(std::initializer_list<std::string_view> cells);
  CsvWriter& Number(uint64_t value);
  CsvWriter& NumberIf(bool known, uint64_t value) { return known ? Number(value) : Empty(); }
  // Empty if it is not finite.
  CsvWriter& Real(double value);
  CsvWriter& Address(uint64_t value);
  CsvWriter& Empty() { return Text(""); }
  void EndRow();

 private:
  void Separate();
  void AppendCell(std::string_view bytes);

  Output& out_;
  bool in_row_ = false;
};

}  // namespace tracerd::inline formats
