// Reads JSON Lines with a parser that is not ours.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace tracerd::rig {

// A regular expression. On arm64 a user's addresses start with 0xffff too, but are shorter.
inline constexpr char kKernelAddress[] = "0xff[0-9a-f]{14}";

using Json = nlohmann::json;

// A line that is not a JSON object in valid UTF-8 fails the test.
std::vector<Json> ParseJsonLines(std::string_view text);

std::vector<Json> RowsOfType(std::string_view text, std::string_view type);
// Fails the test, and gives an empty object, unless there is exactly one such row.
Json OnlyRowOfType(std::string_view text, std::string_view type);

}  // namespace tracerd::rig
