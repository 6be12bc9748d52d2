#include "lib/formats/csv.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"

namespace tracerd {
namespace {

void AppendInteger(Output& out, const fmt::format_int& text) {
  out.Append({text.data(), text.size()});
}

}  // namespace

void CsvWriter::Separate() {
  if (std::exchange(in_row_, true)) out_.Append(',');
}

void CsvWriter::AppendCell(std::string_view bytes) {
  // Not find_first_of, which calls memchr for each byte.
  const auto needs_quotes = [](char c) { return c == ',' || c == '"' || c == '\r' || c == '\n'; };
  if (std::ranges::none_of(bytes, needs_quotes)) return out_.Append(bytes);
  out_.Append('"');
  for (const char c : bytes) {
    if (c == '"') out_.Append('"');
    out_.Append(c);
  }
  out_.Append('"');
}

CsvWriter& CsvWriter::Text(std::string_view bytes) {
  Separate();
  out_.is_terminal() ? AppendCell(Printable(bytes)) : AppendCell(bytes);
  return *this;
}

CsvWriter& CsvWriter::Texts(std::initializer_list<std::string_view> cells) {
  for (const std::string_view cell : cells) Text(cell);
  return *this;
}

CsvWriter& CsvWriter::Number(uint64_t value) {
  Separate();
  AppendInteger(out_, fmt::format_int(value));
  return *this;
}

CsvWriter& CsvWriter::Signed(int64_t value) {
  Separate();
  AppendInteger(out_, fmt::format_int(value));
  return *this;
}

CsvWriter& CsvWriter::Real(double value) {
  Separate();
  if (std::isfinite(value)) out_.Print("{}", value);
  return *this;
}

CsvWriter& CsvWriter::Address(uint64_t value) {
  constexpr size_t kDigits = 16;
  Separate();
  out_.Append("0x");
  char* at = out_.Reserve(kDigits);
  out_.Commit(std::to_chars(at, at + kDigits, value, 16).ptr);
  return *this;
}

void CsvWriter::EndRow() {
  out_.Append('\n');
  in_row_ = false;
}

}  // namespace tracerd
