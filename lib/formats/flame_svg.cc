#include "lib/formats/flame_svg.h"

#include <algorithm>
#include <cmath>

#include "lib/analysis/profile_diff.h"
#include "lib/formats/html_page.h"

namespace tracerd::inline formats {
namespace {

// In pixels.
constexpr int kMargin = 10;
constexpr int kGraphWidth = 1180;
constexpr int kRowHeight = 18;
constexpr int kBaseline = 13;
constexpr int kTextMargin = 3;
constexpr double kCharacterWidth = 7.25;
constexpr double kNarrowestBox = 0.1;

using Costs = std::array<Cost, 2>;

struct Box {
  uint32_t label = 0;
  size_t depth = 0;
  // Of all that lies to its left.
  Cost before;
  Costs costs;
};

// Siblings come in the order of their names, as in every flame graph.
std::vector<Box> LayOut(const FlameData& data, bool inverted) {
  std::vector<std::pair<std::vector<uint32_t>, Costs>> stacks(data.stacks().begin(),
                                                              data.stacks().end());
  if (inverted) {
    for (auto& [path, costs] : stacks) std::ranges::reverse(path);
  }
  const auto by_name = [&](uint32_t a, uint32_t b) {
    return a != b && std::tie(data.labels()[a].name, a) < std::tie(data.labels()[b].name, b);
  };
  std::ranges::sort(stacks, [&](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a.first, b.first, by_name);
  });

  std::vector<Box> boxes;
  std::vector<Box> open;
  const auto close_down_to = [&](size_t depth) {
    for (; open.size() > depth; open.pop_back()) {
      if (data.sides()[0]->Share(open.back().costs[0]) * kGraphWidth >= kNarrowestBox)
        boxes.push_back(open.back());
    }
  };
  Cost before;
  for (const auto& [path, costs] : stacks) {
    close_down_to(std::ranges::mismatch(open, path, {}, &Box::label).in1 - open.begin());
    while (open.size() < path.size()) open.push_back({path[open.size()], open.size(), before});
    for (Box& box : open) {
      box.costs[0] += costs[0];
      box.costs[1] += costs[1];
    }
    before += costs[0];
  }
  close_down_to(0);
  return boxes;
}

struct KindStyle {
  std::string_view kind;
  std::string_view legend;
  int red, green, blue;
};

// The hues and the words are those of the page.
constexpr KindStyle kStyles[] = {
    {"python", "Python", 250, 205, 90},    {"jvm", "Java", 140, 195, 125},
    {"v8", "JavaScript", 175, 145, 230},   {"native", "native code", 248, 130, 105},
    {"inlined", "inlined", 190, 200, 130}, {"kernel", "kernel", 125, 175, 225},
    {"jit", "JIT", 125, 195, 185},         {"unnamed", "no symbol", 205, 170, 160},
    {"thread", "thread", 185, 190, 198}};

std::string KindColour(const FlameData::Label& label) {
  uint32_t hash = 0;
  for (const unsigned char c : label.name) hash = hash * 31 + c;
  const int shade = label.kind == "thread" ? 0 : static_cast<int>(hash % 30);
  const KindStyle& style = *std::ranges::find(kStyles, label.kind, &KindStyle::kind);
  return fmt::format("rgb({},{},{})", style.red, style.green + shade, style.blue + shade / 2);
}

// Red grew and blue shrank: by amount if the two compare, else by share.
std::string ChangeColour(const Profile& after, const Profile& before, const Costs& costs) {
  const auto size = [&](const Profile& profile, const Cost& cost) {
    return AmountsCompare(before, after) ? static_cast<double>(AmountOf(profile, cost))
                                         : profile.Share(cost);
  };
  const double is = size(after, costs[0]);
  const double was = size(before, costs[1]);
  const int faded =
      is == was ? 225 : 225 - std::lround(110 * std::abs(is - was) / std::max(is, was));
  return is > was ? fmt::format("rgb(235,{0},{0})", faded) : fmt::format("rgb({0},{0},235)", faded);
}

std::string CostText(const Profile& profile, const Cost& cost) {
  return fmt::format("{}, {} samples, {:.2f}%", profile.FormatWeight(cost), cost.samples,
                     100 * profile.Share(cost));
}

// As much of `name` as fits in `width`, cut between two characters.
std::string Fitted(std::string_view name, double width) {
  constexpr std::string_view kDots = "..";
  const auto room = static_cast<size_t>(std::max(0.0, width - 2 * kTextMargin) / kCharacterWidth);
  std::string text = Printable(name);
  if (text.size() <= room) return text;
  if (room <= kDots.size()) return "";
  size_t size = room - kDots.size();
  while (size > 0 && Utf8Length(std::string_view(text).substr(size)) == 0) --size;
  return text.substr(0, size).append(kDots);
}

// Holds the body back, since the picture's height comes first.
class Picture {
 public:
  explicit Picture(std::string title) : title_(std::move(title)) { AddLine(title_, "bold"); }

  void AddGraph(const FlameData& data, bool inverted) {
    for (const Profile* profile : data.sides()) {
      const bool is_first = profile == data.sides()[0];
      AddLine((!data.is_diff() ? "" : is_first ? "after: " : "before: ") + OriginOf(*profile));
      AddLine(profile->Describe());
      for (const std::string& caveat : profile->Caveats()) AddLine(caveat);
    }
    size_t rows = 0;
    for (const Box& box : LayOut(data, inverted)) {
      AddBox(data, box);
      rows = std::max(rows, box.depth + 1);
    }
    top_ += (rows + 1) * kRowHeight;
    if (!data.is_diff()) AddLegend(data);
  }

  void Write(Output& out) const {
    out.Print(R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}"
     font-family="monospace" font-size="12">
<title>)",
              kGraphWidth + 2 * kMargin, top_);
    AppendMarkupText(title_, out);
    out.Print("</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
              body_.contents());
  }

 private:
  void AddLine(std::string_view text, std::string_view weight = "normal") {
    body_.Print(R"(<text x="{}" y="{}" font-weight="{}">)", kMargin, top_ + kBaseline, weight);
    AppendMarkupText(Fitted(text, kGraphWidth), body_);
    body_.Append("</text>\n");
    top_ += kRowHeight;
  }

  void AddLegend(const FlameData& data) {
    constexpr int kSwatchSize = 10;
    double x = kMargin;
    for (const KindStyle& style : kStyles) {
      if (std::ranges::count(data.labels(), style.kind, &FlameData::Label::kind) == 0) continue;
      body_.Print(R"(<rect x="{0:.2f}" y="{1}" width="{2}" height="{2}" fill="{3}"/>)", x,
                  top_ + kBaseline - kSwatchSize, kSwatchSize, KindColour({.kind = style.kind}));
      x += kSwatchSize + kTextMargin;
      body_.Print("<text x=\"{:.2f}\" y=\"{}\">{}</text>\n", x, top_ + kBaseline, style.legend);
      x += (style.legend.size() + 2) * kCharacterWidth;
    }
    top_ += kRowHeight + kMargin;
  }

  void AddBox(const FlameData& data, const Box& box) {
    const Profile& profile = *data.sides()[0];
    const FlameData::Label& label = data.labels()[box.label];
    const double x = kMargin + profile.Share(box.before) * kGraphWidth;
    const double width = profile.Share(box.costs[0]) * kGraphWidth;
    const size_t y = top_ + box.depth * kRowHeight;
    std::string details = CostText(profile, box.costs[0]);
    if (data.is_diff()) details += "; before: " + CostText(*data.sides()[1], box.costs[1]);

    body_.Append("<g><title>");
    AppendMarkupText(fmt::format("{} ({}){}{}", label.name, details,
                                 label.image.empty() ? "" : " in ", label.image),
                     body_);
    body_.Print(
        R"(</title><rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" rx="2" fill="{}"/>)", x, y,
        width, kRowHeight - 1,
        data.is_diff() ? ChangeColour(profile, *data.sides()[1], box.costs) : KindColour(label));
    if (const std::string text = Fitted(label.name, width); !text.empty()) {
      body_.Print(R"(<text x="{:.2f}" y="{}">)", x + kTextMargin, y + kBaseline);
      AppendMarkupText(text, body_);
      body_.Append("</text>");
    }
    body_.Append("</g>\n");
  }

  const std::string title_;
  Output body_;
  size_t top_ = kMargin;
};

}  // namespace

void WriteFlameSvg(std::span<const Profile> profiles, const FlameGraphOptions& options,
                   Output& out) {
  Picture picture(options.TitleOf(profiles.front()));
  for (const Profile& profile : profiles) {
    picture.AddGraph(FlameData({&profile}, options.inlining), options.inverted);
  }
  picture.Write(out);
}

void WriteFlameSvgDiff(const Profile& before, const Profile& after,
                       const FlameGraphOptions& options, Output& out) {
  Picture picture(options.TitleOf(after));
  picture.AddGraph(FlameData({&after, &before}, options.inlining), options.inverted);
  picture.Write(out);
}

}  // namespace tracerd::inline formats
