#include "lib/formats/csv.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"

namespace tracerd::inline formats {
namespace {

// Whether a spreadsheet would evaluate a cell that starts so. A negative integer is only a number.
bool StartsFormula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  if (text.starts_with('-')) return text.find_first_not_of("0123456789", 1) != text.npos;
  return text.starts_with('=') || text.starts_with('+') || text.starts_with('@');
}

// Where the comma is the decimal mark, a spreadsheet takes no notice of our quotes, and starts a
// cell after each semicolon and line end.
std::string Inert(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t end = bytes.find_first_of(";\n");
    const std::string piece = Printable(bytes.substr(0, end));
    if (StartsFormula(piece)) text += '\'';
    text += piece;
    if (end == bytes.npos) return text;
    text += bytes[end];
    bytes.remove_prefix(end + 1);
  }
}

}  // namespace

void CsvWriter::Separate() {
  if (std::exchange(in_row_, true)) out_.Append(',');
}

void CsvWriter::AppendCell(std::string_view bytes) {
  // Not find_first_of, which calls memchr for each byte.
  const auto needs_quotes = [](char c) { return c == ',' || c == '"' || c == '\n'; };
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
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c <= '~' && c != ';'; };
  if (std::ranges::all_of(bytes, is_plain) && !StartsFormula(bytes)) [[likely]] {
    AppendCell(bytes);
  } else {
    AppendCell(out_.is_terminal() ? Printable(Inert(bytes)) : Inert(bytes));
  }
  return *this;
}

CsvWriter& CsvWriter::Texts(std::initializer_list<std::string_view> cells) {
  for (const std::string_view cell : cells) Text(cell);
  return *this;
}

CsvWriter& CsvWriter::Number(uint64_t value) {
  Separate();
  const fmt::format_int text(value);
  out_.Append({text.data(), text.size()});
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

}  // namespace tracerd::inline formats
