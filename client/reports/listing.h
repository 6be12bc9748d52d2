// The output of a verb that only lists things: one table, as text, JSON lines or CSV.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "client/cli/arguments.h"
#include "lib/base/output.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports {

class Listing {
 public:
  // A key that ends in _ns or _bytes is shown with a unit in text.
  Listing(std::string type, std::vector<std::string> keys)
      : type_(std::move(type)), keys_(std::move(keys)) {}

  using Cell = std::variant<std::string, uint64_t>;
  // `host` is empty unless there are several.
  void Add(const std::string& host, std::vector<Cell> cells) {
    rows_.push_back({host, std::move(cells)});
  }
  // In text, since two sentences side by side fit no terminal.
  void PutLastColumnBelow() { last_goes_below_ = true; }
  bool empty() const { return rows_.empty(); }

  // --format and -o.
  static std::vector<Option> Options();
  Status Write(const Arguments& arguments) const;
  void Write(Format format, Output& out) const;

 private:
  struct Row {
    std::string host;
    std::vector<Cell> cells;
  };

  std::string type_;
  std::vector<std::string> keys_;
  std::vector<Row> rows_;
  bool last_goes_below_ = false;
};

}  // namespace tracerd::inline reports
