#include "daemon/host/kernel_files.h"

#include "lib/base/fd.h"

namespace tracerd::inline host {

std::optional<std::string> ReadValue(const std::string& path) {
  const auto text = ReadFile(path);
  if (!text.ok()) return std::nullopt;
  return std::string(Trim(*text));
}

std::string_view ValueOfKey(std::string_view text, std::string_view key) {
  for (const std::string_view line : Lines(text)) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':')) {
      return Trim(line.substr(key.size() + 1));
    }
  }
  return {};
}

std::vector<std::string> NamesIn(const std::string& directory) {
  return ListDirectory(directory).value_or(std::vector<std::string>());
}

std::vector<int> NumberedEntries(const std::string& directory, std::string_view prefix) {
  std::vector<int> numbers;
  for (const std::string_view name : NamesIn(directory)) {
    if (!name.starts_with(prefix)) continue;
    if (const auto number = ParseInteger<int>(name.substr(prefix.size()))) {
      numbers.push_back(*number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace tracerd::inline host
