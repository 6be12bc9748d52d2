// A result is typed columns and rows. A view yields those, and this writes them as a text table, as
// JSON lines or as CSV:
//
//   ResultWriter result(out, format, {.type = "image",
//                                     .columns = {"host", "module", "self_ns"},
//                                     .table = {{"self_ns", "SELF", Style::kDuration},
//                                               {"module", "IMAGE"}}});
//   result.WriteHeader();
//   for (const Image& image : images) result.Row(NonEmpty(host), image.path, image.self_ns);
//   result.EndTable();
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "lib/formats/csv.h"
#include "lib/formats/format.h"
#include "lib/formats/json.h"

namespace tracerd::inline formats {

struct ResultColumn {
  ResultColumn(const char* name) : key(name) {}
  ResultColumn(std::string name, bool json = true, bool csv = true)
      : key(std::move(name)), in_json(json), in_csv(csv) {}

  std::string key;
  bool in_json = true;
  bool in_csv = true;
};
using ResultColumns = std::vector<ResultColumn>;

inline ResultColumn JsonOnly(std::string key) { return {std::move(key), true, false}; }
inline ResultColumn CsvOnly(std::string key) { return {std::move(key), false, true}; }
inline ResultColumn TextOnly(std::string key) { return {std::move(key), false, false}; }
// For a CSV file that has the column only when it is `needed`.
inline ResultColumn InCsvIf(bool needed, std::string key) { return {std::move(key), true, needed}; }
ResultColumns JoinColumns(std::initializer_list<ResultColumns> lists);

// How a text table shows a number. Every style but kLeft is aligned to the right.
enum class Style { kLeft, kRight, kCount, kDuration, kPercent };

struct TableColumn {
  // Of the last column with this key.
  std::string key;
  std::string title;
  Style style = Style::kLeft;
  // Left out of a table in which no row has the cell.
  bool optional = false;
};
inline TableColumn Optional(std::string key, std::string title, Style style = Style::kLeft) {
  return {std::move(key), std::move(title), style, true};
}

struct ResultShape {
  // The "type" of a JSON line.
  std::string type;
  // In the order of a row's cells.
  ResultColumns columns;
  // Those that people see, in the order in which they see them.
  std::vector<TableColumn> table;
};

// A cell is text, an integer, a double, a bool or one of the following. An empty std::optional is
// null in JSON, empty in CSV and "-" in text.
template <typename Value>
std::optional<Value> NullUnless(bool known, Value value) {
  return known ? std::optional(std::move(value)) : std::nullopt;
}
// Unless it is present, JSON has no such key, and the other formats have an empty cell.
template <typename Value>
struct OnlyIf {
  bool present;
  Value value;
};
inline OnlyIf<std::string_view> NonEmpty(std::string_view text) { return {!text.empty(), text}; }
// People see `text` in place of the value.
template <typename Value>
struct ShownAs {
  Value value;
  std::string text;
};
// `write(JsonWriter&)` gives an array or an object, and the other formats have `text`.
template <typename Write>
struct Nested {
  Write write;
  std::string text;
};
struct AddressCell {
  uint64_t value;
};
// A number that a double would round.
struct DecimalCell {
  std::string_view digits;
};
// In CSV it is 0 or 1, where a bool is false or true.
struct BitCell {
  bool value;
};

class ResultWriter {
 public:
  // `format` is text, JSON or CSV. It writes nothing yet.
  ResultWriter(Output& out, Format format, ResultShape shape);

  bool is_text() const { return format_ == Format::kText; }
  bool is_csv() const { return format_ == Format::kCsv; }
  // The first line of a CSV file. Later calls do nothing.
  void WriteHeader();
  // For the JSON lines that follow.
  void SetType(std::string type) { shape_.type = std::move(type); }

  // A row has one cell for each column. Put adds some of them, and Row adds the rest and ends it.
  // A row of text may end early.
  template <typename... Cells>
  ResultWriter& Put(const Cells&... cells) {
    ((StartCell() ? Write(cells) : void()), ...);
    return *this;
  }
  template <typename... Cells>
  void Row(const Cells&... cells) {
    Put(cells...).EndRow();
  }
  // JSON and CSV are written row by row. Text is written here, with `footer` after it.
  void EndTable(std::string_view footer = "");

 private:
  // Moves on to the next column, and says whether this format has it.
  bool StartCell();
  void EndRow();
  JsonWriter& Key() { return json_.Key(shape_.columns[next_ - 1].key); }
  std::optional<std::string>& TextCell() { return rows_.back()[next_ - 1]; }

  void Write(std::string_view text);
  void Write(const char* text) { Write(std::string_view(text)); }
  void Write(bool value);
  void Write(double value);
  void Write(std::unsigned_integral auto value) { WriteUnsigned(value); }
  void Write(std::signed_integral auto value) { WriteSigned(value); }
  void Write(std::nullopt_t);
  void Write(AddressCell cell);
  void Write(DecimalCell cell);
  void Write(BitCell cell);
  void WriteUnsigned(uint64_t value);
  void WriteSigned(int64_t value);

  template <typename Value>
  void Write(const std::optional<Value>& cell) {
    cell ? Write(*cell) : Write(std::nullopt);
  }
  template <typename Value>
  void Write(const OnlyIf<Value>& cell) {
    if (cell.present) return Write(cell.value);
    if (format_ == Format::kCsv) csv_.Empty();
  }
  template <typename Value>
  void Write(const ShownAs<Value>& cell) {
    is_text() ? Write(cell.text) : Write(cell.value);
  }
  template <typename WriteJson>
  void Write(const Nested<WriteJson>& cell) {
    format_ == Format::kJson ? void(cell.write(Key())) : Write(cell.text);
  }

  Output& out_;
  const Format format_;
  ResultShape shape_;
  JsonWriter json_;
  CsvWriter csv_;
  bool wrote_header_ = false;
  size_t next_ = 0;
  // For each column of the text table, its place in a row.
  std::vector<size_t> places_;
  // For each place in a row: nothing if the text table does not show it.
  std::vector<std::optional<Style>> styles_;
  // The rows of the text table, held until their widths are known.
  std::vector<std::vector<std::optional<std::string>>> rows_;
};

}  // namespace tracerd::inline formats
