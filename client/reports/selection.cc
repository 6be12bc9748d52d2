#include "client/reports/selection.h"

#include <set>

#include "client/reports/destination.h"
#include "lib/base/text.h"
#include "lib/stream/past_usage.h"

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

template <typename List>
List Union(const std::vector<const ReportKind*>& kinds, List ReportKind::* list) {
  List all;
  for (const ReportKind* kind : kinds) {
    for (const auto& item : kind->*list) {
      if (!Contains(all, item)) all.push_back(item);
    }
  }
  return all;
}

// Keeps the kinds that have `wanted` in `list`; false if none is left.
template <typename Item>
bool Narrow(std::vector<const ReportKind*>& kinds, std::vector<Item> ReportKind::* list,
            const Item& wanted) {
  std::erase_if(kinds, [&](const ReportKind* kind) { return !Contains(kind->*list, wanted); });
  return !kinds.empty();
}

Status HaveNo(std::string_view what, const std::string& wanted,
              const std::vector<std::string>& known) {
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
  if (const auto keys = Union(kinds, &ReportKind::by); !keys.empty())
    options.push_back(Grouping::OptionFor(keys));
  for (const ReportKind* kind : kinds) options = JoinOptions({options, kind->options});
  Formats formats = Union(kinds, &ReportKind::formats);
  formats.emplace_back(Format::kRecording);
  return JoinOptions(
      {options, OutputOptions(formats), {{"verbose", 'v', "", "print what the kernel granted"}}});
}

StatusOr<std::vector<std::unique_ptr<Consumer>>> MakeReports(ReportRequest request) {
  SourceKinds sources;
  for (const v1::SourceSpec& source : request.spec.sources()) sources.push_back(source.kind_case());
  // A piece of history is a profile, unless the one view of its usage is asked for.
  if (HasPastUsage(request.spec) && request.view != "workloads" && sources.size() > 1) {
    std::erase(sources, v1::SourceSpec::kUsage);
  }
  std::vector<const ReportKind*> kinds = KindsFor(sources);
  if (kinds.empty())
    return Unsupported("this tracerctl has no report on these sources; use a newer one");
  // Beside other sources, a key of --by may be meant for one report alone.
  ASSIGN_OR_RETURN(request.by, Grouping::Parse(request.arguments, Union(kinds, &ReportKind::by)));
  const Formats formats = Union(kinds, &ReportKind::formats);
  if (!Narrow(kinds, &ReportKind::formats, request.format))
    return HaveNo("format", NameAsGiven(request.format, request.arguments), FormatNames(formats));
  const std::vector<std::string> views = Union(kinds, &ReportKind::views);
  if (!request.view.empty() && !Narrow(kinds, &ReportKind::views, request.view))
    return HaveNo("view", request.view, views);
  // One text or JSON report can follow another, but two of any other format make no valid file.
  if (kinds.size() > 1 && request.format != Format::kText && request.format != Format::kJson) {
    return Invalid(
        "the format {} holds one report, and these sources give several; choose with --view: {}",
        FormatName(request.format), fmt::join(Union(kinds, &ReportKind::views), ", "));
  }
  std::vector<std::unique_ptr<Consumer>> reports;
  for (const ReportKind* kind : kinds) {
    ASSIGN_OR_RETURN(reports.emplace_back(), kind->make(request));
  }
  return reports;
}

}  // namespace tracerd::inline reports
