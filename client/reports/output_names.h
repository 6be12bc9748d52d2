// What the names given to -o mean, and which of them are refused before anything is measured.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports {

inline constexpr std::string_view kStdoutPath = "-";

// Each -o, or else stdout.
std::vector<std::string> OutputPaths(const Arguments& arguments);

// That of --format, or text.
Format ChosenFormat(const Arguments& arguments);
// For an error: an unknown format is named as the user gave it.
std::string NameAsGiven(Format format, const Arguments& arguments);

// The format that the name promises, else that of --format. An error if it promises one that
// tracerctl does not write.
StatusOr<Format> FormatOfPath(const std::string& path, const Arguments& arguments);

// Refuses an output that is named twice, is a program, or is a file that the command line uses.
Status CheckOutputsAreSpare(const Arguments& arguments);

}  // namespace tracerd::inline reports
