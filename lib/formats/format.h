// The formats that results are written in, and their names on the command line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline formats {

enum class Format {
  kText,
  kJson,
  kCsv,
  kFolded,
  kHtml,
  kSvg,
  kPprof,
  kPerfetto,
  kGmon,
  kPerfScript,
  kRecording,
  kBpftool,
  kBpftoolJson,
  // No result has it. Whoever knows which formats a result does have words the error.
  kUnknown,
};
using Formats = std::vector<Format>;

Format FormatNamed(std::string_view name);
std::string FormatName(Format format);
std::vector<std::string> FormatNames(const Formats& formats);

// Text, JSON and CSV, which every result of columns and rows has, and then `more`.
Formats TableFormats(const Formats& more = {});
bool IsBinary(Format format);
bool IsBpftool(Format format);

}  // namespace tracerd::inline formats
