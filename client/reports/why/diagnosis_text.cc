#include <algorithm>
#include <numeric>

#include "client/reports/why/writers.h"
#include "lib/base/units.h"
#include "lib/formats/why_wording.h"

namespace tracerd::inline reports::inline why {
namespace {

constexpr size_t kBarWidth = 40;
constexpr size_t kLineWidth = 100;
constexpr size_t kIdleGroupsShown = 3;
constexpr double kLeastShareShown = 0.005;

void WriteSplit(const Diagnosis& diagnosis, Output& out) {
  std::vector<size_t> states(diagnosis.split.size());
  std::iota(states.begin(), states.end(), 0);
  std::ranges::stable_sort(states, std::greater(),
                           [&](size_t state) { return diagnosis.split[state]; });
  for (const size_t state : states) {
    const uint64_t ns = diagnosis.split[state];
    const double share = static_cast<double>(ns) / static_cast<double>(diagnosis.total_ns);
    if (ns == 0 || share < kLeastShareShown) break;
    const std::string bar(static_cast<size_t>(std::min(share, 1.0) * kBarWidth), '#');
    out.Print("  {:<9} {:5.1f}% {:>9}{}{}\n", kActivityNames[state], 100 * share,
              FormatDuration(ns), bar.empty() ? "" : "  ", bar);
  }
}

void WriteWrapped(std::string_view start, std::string_view text, Output& out) {
  constexpr std::string_view kIndent = "   ";
  out.Append(start);
  size_t column = start.size();
  for (const std::string_view word : Split(text, ' ')) {
    if (column + 1 + word.size() > kLineWidth && column > kIndent.size()) {
      out.Print("\n{}{}", kIndent, word);
      column = kIndent.size() + word.size();
    } else {
      out.Print(" {}", word);
      column += 1 + word.size();
    }
  }
  out.Append('\n');
}

}  // namespace

void WriteDiagnosisText(const WaitFold& fold, const Diagnosis& diagnosis, Output& out) {
  const WhyWording wording(fold, diagnosis);
  out.Print("{}\n", wording.Verdict());
  if (diagnosis.total_ns != 0) out.Append('\n');
  WriteSplit(diagnosis, out);
  for (size_t rank = 1; const Finding& finding : diagnosis.findings) {
    out.Append('\n');
    WriteWrapped(
        fmt::format("{}. {} ({}):", rank++, wording.Share(finding), FormatDuration(finding.ns)),
        Printable(wording.Sentence(finding)), out);
    for (const std::string& line : wording.Evidence(finding)) {
      out.Print("     {}\n", Printable(line));
    }
    out.Print("     next: {}\n", Printable(wording.Next(finding)));
  }
  if (diagnosis.findings.empty() && !fold.threads().empty()) out.Append("\nNothing stands out.\n");
  if (diagnosis.idle.empty()) return;
  out.Append("\nIdle, and left out:\n");
  size_t more = 0;
  for (size_t i = 0; i < diagnosis.idle.size(); ++i) {
    if (i < kIdleGroupsShown) out.Print("  {}\n", Printable(wording.Idle(diagnosis.idle[i])));
    if (i >= kIdleGroupsShown) more += diagnosis.idle[i].threads;
  }
  if (more != 0) out.Print("  and {} more\n", FormatCount(more));
}

}  // namespace tracerd::inline reports::inline why
