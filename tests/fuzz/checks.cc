#include "tests/fuzz/checks.h"

#include <gtest/gtest.h>

#include "lib/base/text.h"
#include "tests/rig/json_lines.h"

namespace tracerd::fuzz {

void Require(bool holds, std::string_view invariant, Place place) {
  if (!holds) ADD_FAILURE_AT(place.file_name(), place.line()) << "broken: " << invariant;
}

void RequireOk(const Status& status, Place place) {
  if (!status.ok()) Require(false, "no error, but " + Printable(MessageOf(status)), place);
}

void RequireSame(std::string_view first, std::string_view second, Place place) {
  if (first == second) return;
  Require(false, fmt::format("these are the same:\n{}\n{}", Printable(first), Printable(second)),
          place);
}

void RequireInside(std::string_view part, std::string_view whole, Place place) {
  Require(part.empty() || (part.begin() >= whole.begin() && part.end() <= whole.end()),
          "a view stays inside the input", place);
}

void RequirePrintable(std::string_view text, Place place) {
  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string_view cell : Split(line, '\t')) {
      if (Printable(cell) == cell) continue;
      return Require(false, "this is printable: " + Printable(line), place);
    }
  }
}

void RequireJsonLines(std::string_view text) { rig::ParseJsonLines(text); }

}  // namespace tracerd::fuzz
