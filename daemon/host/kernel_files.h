// The small files and folders of /proc, /sys and tracefs, any of which may be missing or vanish.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/text.h"

namespace tracerd::inline host {

// The file's content with surrounding white space removed; nullopt if it cannot be read.
std::optional<std::string> ReadValue(const std::string& path);

template <typename Integer>
std::optional<Integer> ReadNumber(const std::string& path, int base = 10) {
  return ParseInteger<Integer>(ReadValue(path).value_or(""), base);
}

// The value in the first line "KEY: VALUE" of `text`; empty if there is none.
std::string_view ValueOfKey(std::string_view text, std::string_view key);

// The directory's entries, sorted; empty if it cannot be listed.
std::vector<std::string> NamesIn(const std::string& directory);
// The numbers of entries named `prefix` plus a number, ascending: 0 and 1 for "cpu0" and "cpu1".
std::vector<int> NumberedEntries(const std::string& directory, std::string_view prefix = "");

}  // namespace tracerd::inline host
