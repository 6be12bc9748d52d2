#include "client/cli/arguments.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline cli {
namespace {

StatusOr<uint64_t> ForOption(std::string_view name, StatusOr<uint64_t> value) {
  if (value.ok()) return value;
  return WithContext(value.status(), fmt::format("--{}", name));
}

}  // namespace

std::vector<Option> JoinOptions(std::initializer_list<std::vector<Option>> lists) {
  std::vector<Option> joined;
  for (const std::vector<Option>& list : lists) {
    for (const Option& option : list) {
      if (std::none_of(joined.begin(), joined.end(),
                       [&](const Option& known) { return known.name == option.name; })) {
        joined.push_back(option);
      }
    }
  }
  return joined;
}

bool Arguments::Has(std::string_view name) const { return !All(name).empty(); }

std::string Arguments::Text(std::string_view name, std::string_view otherwise) const {
  const std::vector<std::string> values = All(name);
  return values.empty() ? std::string(otherwise) : values.back();
}

std::vector<std::string> Arguments::All(std::string_view name) const {
  std::vector<std::string> values;
  for (const Given& given : options) {
    if (given.name == name) values.push_back(given.value);
  }
  return values;
}

std::vector<std::string> Arguments::List(std::string_view name) const {
  std::vector<std::string> items;
  for (const std::string& value : All(name)) {
    for (const std::string_view item : Split(value, ',')) {
      if (!Trim(item).empty()) items.emplace_back(Trim(item));
    }
  }
  return items;
}

StatusOr<uint64_t> Arguments::Number(std::string_view name, uint64_t otherwise,
                                     uint64_t most) const {
  if (!Has(name)) return otherwise;
  const auto number = ParseInteger<uint64_t>(Trim(Text(name)));
  if (!number) return Invalid("--{}: '{}' is not a whole number", name, Text(name));
  if (*number > most) return Invalid("--{}: {} is more than the most, {}", name, *number, most);
  return *number;
}

StatusOr<uint64_t> Arguments::SizeBytes(std::string_view name, uint64_t otherwise) const {
  return Has(name) ? ForOption(name, ParseSize(Text(name))) : otherwise;
}

StatusOr<uint64_t> Arguments::DurationNs(std::string_view name, uint64_t otherwise,
                                         uint64_t bare_unit_ns) const {
  return Has(name) ? ForOption(name, ParseDurationNs(Text(name), bare_unit_ns)) : otherwise;
}

StatusOr<std::string> Arguments::Choice(std::string_view name,
                                        const std::vector<std::string>& choices,
                                        std::string_view otherwise) const {
  std::string value = Text(name, otherwise);
  if (!Has(name) || std::find(choices.begin(), choices.end(), value) != choices.end()) return value;
  return Invalid("--{}: '{}' is not one of {}{}", name, value, fmt::join(choices, ", "),
                 DidYouMean(value, choices));
}

}  // namespace tracerd::inline cli
