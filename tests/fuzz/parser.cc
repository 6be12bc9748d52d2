#include "tests/fuzz/parser.h"

#include <algorithm>
#include <set>

namespace tracerd::fuzz {

std::vector<std::string> TargetNames() {
  std::set<std::string> names;
  for (const Parser& parser : Registered<Parser>::All()) names.emplace(parser.target);
  return {names.begin(), names.end()};
}

std::vector<const Parser*> ParsersOf(std::string_view target) {
  std::vector<const Parser*> parsers;
  for (const Parser& parser : Registered<Parser>::All()) {
    if (parser.target == target) parsers.push_back(&parser);
  }
  std::ranges::sort(parsers, {}, &Parser::name);
  return parsers;
}

}  // namespace tracerd::fuzz
