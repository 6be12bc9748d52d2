#include "lib/formats/format.h"

#include <algorithm>

namespace tracerd::inline formats {
namespace {

// In the order of Format.
constexpr std::string_view kNames[] = {"text",   "json",    "csv",         "folded", "html",
                                       "svg",    "pprof",   "pftrace",     "gmon",   "perf-script",
                                       "tracer", "bpftool", "bpftool-json"};
static_assert(std::size(kNames) == static_cast<size_t>(Format::kUnknown));

}  // namespace

Format FormatNamed(std::string_view name) {
  return static_cast<Format>(std::ranges::find(kNames, name) - std::begin(kNames));
}

std::string FormatName(Format format) {
  return format == Format::kUnknown ? "" : std::string(kNames[static_cast<size_t>(format)]);
}

std::vector<std::string> FormatNames(const Formats& formats) {
  std::vector<std::string> names(formats.size());
  std::ranges::transform(formats, names.begin(), FormatName);
  return names;
}

Formats TableFormats(const Formats& more) {
  Formats formats = {Format::kText, Format::kJson, Format::kCsv};
  formats.insert(formats.end(), more.begin(), more.end());
  return formats;
}

bool IsBinary(Format format) {
  using enum Format;
  return format == kRecording || format == kPprof || format == kPerfetto || format == kGmon;
}

bool IsBpftool(Format format) {
  return format == Format::kBpftool || format == Format::kBpftoolJson;
}

}  // namespace tracerd::inline formats
