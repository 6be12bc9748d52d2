#include "client/reports/profile/diff_view.h"

#include <algorithm>

#include "client/reports/profile/cells.h"
#include "lib/analysis/profile_diff.h"
#include "lib/base/units.h"
#include "lib/formats/flame_graph.h"
#include "lib/formats/flame_svg.h"

namespace tracerd::inline reports::inline profile {
namespace {

class DiffTable {
 public:
  DiffTable(const Profile& before, const Profile& after, const ProfileSettings& settings,
            bool for_people)
      : before_(before),
        after_(after),
        by_total_(settings.sort == "total"),
        rows_(CompareFunctions(before, after, settings.inlining.value_or(Inlining::kMerge),
                               by_total_)) {
    // The text shows one kind of cost, and a function without it would be a row of zeros.
    if (for_people) {
      std::erase_if(rows_, [&](const FunctionChange& row) {
        return CostOf(row.before).samples == 0 && CostOf(row.after).samples == 0;
      });
    }
    const size_t all = rows_.size();
    std::erase_if(rows_, [&](const FunctionChange& row) {
      return std::max(before.Share(CostOf(row.before)), after.Share(CostOf(row.after))) <
             settings.Threshold(for_people);
    });
    rows_.resize(std::min(rows_.size(), settings.Limit(for_people)));
    left_out_ = all - rows_.size();
  }

  void WriteHeading(Output& out) const {
    for (const auto& [name, profile] : {std::pair("before", &before_), {"after", &after_}}) {
      out.Print("# {}: {}\n", name, Printable(profile->Describe()));
      for (const std::string& caveat : profile->Caveats()) out.Print("#   {}\n", caveat);
    }
    if (AmountsCompare(before_, after_)) {
      out.Print("# change: {}\n", AmountChange(before_.total, after_.total));
    }
    out.Print("# {} costs, the largest change first\n\n", by_total_ ? "total" : "self");
  }

  void Write(Format format, Output& out) const {
    using enum Style;
    const std::string cost = by_total_ ? "total_" : "self_";
    ResultWriter result(out, format,
                        {.type = "function_change",
                         .columns = JoinColumns({{"host", "function", "module"},
                                                 CostColumns("before_self_"),
                                                 CostColumns("after_self_"),
                                                 CostColumns("before_total_"),
                                                 CostColumns("after_total_"),
                                                 {TextOnly("points"), TextOnly("change")}}),
                         .table = {{"before_" + cost + "share", "Before%", kPercent},
                                   {"after_" + cost + "share", "After%", kPercent},
                                   {"points", "Points", kRight},
                                   {"before_" + cost + "weight", "Before", kRight},
                                   {"after_" + cost + "weight", "After", kRight},
                                   {"change", "Change", kRight},
                                   {"module", "Image"},
                                   {"function", "Function"}}});
    result.is_text() ? WriteHeading(out) : result.WriteHeader();
    for (const FunctionChange& row : rows_) {
      result.Put(NonEmpty(""), row.name,
                 ShownAs{row.module, row.module.substr(row.module.rfind('/') + 1)});
      PutCost(result, before_, row.before.self);
      PutCost(result, after_, row.after.self);
      PutCost(result, before_, row.before.total);
      PutCost(result, after_, row.after.total);
      const Cost& was = CostOf(row.before);
      const Cost& is = CostOf(row.after);
      result.Row(fmt::format("{:+.2f}", 100 * (after_.Share(is) - before_.Share(was))),
                 AmountChange(was, is));
    }
    result.EndTable(LeftOutText(left_out_));
  }

 private:
  const Cost& CostOf(const FunctionChange::Side& side) const {
    return by_total_ ? side.total : side.self;
  }

  std::string AmountChange(const Cost& before_cost, const Cost& after_cost) const {
    if (!AmountsCompare(before_, after_)) return "";
    const uint64_t was = AmountOf(before_, before_cost);
    const uint64_t is = AmountOf(after_, after_cost);
    if (was == is) return "0";
    const uint64_t size = is > was ? is - was : was - is;
    const std::string amount =
        (is > was ? "+" : "-") + (after_.has_time() ? FormatDuration(size) : FormatCount(size));
    if (was == 0 || is == 0) return amount + (was == 0 ? " (new)" : " (gone)");
    return fmt::format("{} ({:+.0f}%)", amount, 100.0 * is / was - 100);
  }

  const Profile& before_;
  const Profile& after_;
  bool by_total_;
  std::vector<FunctionChange> rows_;
  size_t left_out_ = 0;
};

}  // namespace

void WriteDiff(const Profile& before, const Profile& after, const ProfileSettings& settings,
               Format format, Output& out) {
  if (format == Format::kHtml || format == Format::kSvg) {
    const auto write = format == Format::kHtml ? WriteFlameGraphDiff : WriteFlameSvgDiff;
    write(before, after,
          {settings.title, settings.inlining.value_or(Inlining::kShow), settings.invert}, out);
  } else {
    DiffTable(before, after, settings, format == Format::kText).Write(format, out);
  }
}

}  // namespace tracerd::inline reports::inline profile
