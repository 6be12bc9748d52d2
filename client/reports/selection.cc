#include "client/reports/selection.h"

#include <set>

#include "client/reports/destination.h"
#include "lib/base/text.h"

namespace tracerd::inline reports {
namespace {

using SourceKinds = std::vector<v1::SourceSpec::KindCase>;

template <typename List, typename Value>
bool Contains(const List& list, const Value& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

// In the order of the sources; with none, every kind.
std::vector<const ReportKind*> KindsFor(const SourceKinds& sources) {
  std::vector<const ReportKind*> kinds;
  for (const auto source : sources) {
    for (const ReportKind& kind : Registered<ReportKind>::All()) {
      if (Contains(kind.sources, source) && !Contains(kinds, &kind)) kinds.push_back(&kind);
    }
  }
  for (const ReportKind& kind : Registered<ReportKind>::All()) {
    if (sources.empty()) kinds.push_back(&kind);
  }
  return kinds;
}

std::vector<std::string> Union(const std::vector<const ReportKind*>& kinds,
                               std::vector<std::string> ReportKind::* list) {
  std::vector<std::string> names;
  for (const ReportKind* kind : kinds) {
    for (const std::string& name : kind->*list) {
      if (!Contains(names, name)) names.push_back(name);
    }
  }
  return names;
}

// Keeps the kinds that have `wanted` in `list`.
Status Narrow(std::vector<const ReportKind*>& kinds, std::vector<std::string> ReportKind::* list,
              std::string_view what, const std::string& wanted) {
  const std::vector<std::string> known = Union(kinds, list);
  std::erase_if(kinds, [&](const ReportKind* kind) { return !Contains(kind->*list, wanted); });
  if (!kinds.empty()) return OkStatus();
  if (known.empty()) return Invalid("these results have no {}s", what);
  return Invalid("these results have no {} '{}', only {}{}", what, wanted, fmt::join(known, ", "),
                 DidYouMean(wanted, known));
}

}  // namespace

std::vector<Option> ReportOptions(const SourceKinds& sources) {
  const std::vector<const ReportKind*> kinds = KindsFor(sources);
  std::vector<Option> options;
  if (const auto views = Union(kinds, &ReportKind::views); !views.empty()) {
    options.push_back({"view", 0, "VIEW", fmt::format("one of {}", fmt::join(views, ", "))});
  }
  for (const ReportKind* kind : kinds) options = JoinOptions({options, kind->options});
  std::vector<std::string> formats = Union(kinds, &ReportKind::formats);
  formats.emplace_back(kRecordingFormat);
  return JoinOptions(
      {options, OutputOptions(formats), {{"verbose", 'v', "", "print what the kernel granted"}}});
}

StatusOr<std::vector<std::unique_ptr<Consumer>>> MakeReports(const ReportRequest& request) {
  SourceKinds sources;
  for (const v1::SourceSpec& source : request.spec.sources()) sources.push_back(source.kind_case());
  std::vector<const ReportKind*> kinds = KindsFor(sources);
  if (kinds.empty())
    return Unsupported("this tracerctl has no report on these sources; use a newer one");
  RETURN_IF_ERROR(Narrow(kinds, &ReportKind::formats, "format", request.format));
  if (!request.view.empty())
    RETURN_IF_ERROR(Narrow(kinds, &ReportKind::views, "view", request.view));
  // One text or JSON report can follow another, but two of any other format make no valid file.
  if (kinds.size() > 1 && request.format != "text" && request.format != "json") {
    return Invalid(
        "the format {} holds one report, and these sources give several; choose with --view: {}",
        request.format, fmt::join(Union(kinds, &ReportKind::views), ", "));
  }
  std::vector<std::unique_ptr<Consumer>> reports;
  for (const ReportKind* kind : kinds) {
    ASSIGN_OR_RETURN(reports.emplace_back(), kind->make(request));
  }
  return reports;
}

}  // namespace tracerd::inline reports
