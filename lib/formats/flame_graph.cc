#include "lib/formats/flame_graph.h"

#include <algorithm>

#include "lib/analysis/profile_diff.h"

namespace tracerd::inline formats {
namespace {

constexpr std::string_view kStyle =
#include "lib/formats/web/flame_graph.css.inc"
    ;
constexpr std::string_view kBody =
#include "lib/formats/web/flame_graph.html.inc"
    ;
constexpr std::string_view kModelScript =
#include "lib/formats/web/flame_model.js.inc"
    ;
constexpr std::string_view kCanvasScript =
#include "lib/formats/web/flame_canvas.js.inc"
    ;
constexpr std::string_view kPageScript =
#include "lib/formats/web/flame_page.js.inc"
    ;
constexpr std::string_view kStartScript =
#include "lib/formats/web/flame_start.js.inc"
    ;

void WriteStacks(const FlameData& data, JsonWriter& json) {
  json.BeginArray();
  std::span<const uint32_t> previous;
  for (const auto& [path, costs] : data.stacks()) {
    const size_t shared = std::ranges::mismatch(path, previous).in1 - path.begin();
    json.Number(shared).Number(path.size() - shared);
    for (const uint32_t label : std::span(path).subspan(shared)) json.Number(label);
    for (size_t side = 0; side < data.sides().size(); ++side) {
      json.Number(costs[side].samples).Number(AmountOf(*data.sides()[side], costs[side]));
    }
    previous = path;
  }
  json.EndArray();
}

void WritePage(std::string_view title, const std::vector<std::vector<const Profile*>>& graphs,
               const FlameGraphOptions& options, Output& out) {
  const auto write_data = [&](JsonWriter& json) {
    json.BeginObject().Key("inverted").Bool(options.inverted).Key("graphs").BeginArray();
    for (const auto& sides : graphs) WriteFlameData(FlameData(sides, options.inlining), json);
    json.EndArray().EndObject();
  };
  WriteHtmlPage({.title = title,
                 .style = kStyle,
                 .body = kBody,
                 .scripts = {kModelScript, kCanvasScript, kPageScript, kStartScript},
                 .write_data = write_data},
                out);
}

}  // namespace

void WriteFlameData(const FlameData& data, JsonWriter& json) {
  json.BeginObject().Key("sides").BeginArray();
  for (const Profile* profile : data.sides()) {
    json.BeginObject().Key("summary").String(Printable(profile->Describe()));
    json.Key("origin").String(OriginOf(*profile));
    json.Key("isTime").Bool(profile->has_time()).Key("caveats").BeginArray();
    for (const std::string& caveat : profile->Caveats()) json.String(caveat);
    json.EndArray().EndObject();
  }
  json.EndArray().Key("amountsCompare");
  json.Bool(AmountsCompare(*data.sides().back(), *data.sides().front()));
  json.Key("labels").BeginArray();
  for (const FlameData::Label& label : data.labels()) {
    json.BeginArray().String(Printable(label.name)).String(Printable(label.image));
    json.String(label.kind).EndArray();
  }
  json.EndArray().Key("stacks");
  WriteStacks(data, json);
  json.EndObject();
}

PageParts FlameGraphParts() { return {kStyle, kBody, {kModelScript, kCanvasScript, kPageScript}}; }

void WriteFlameGraph(std::span<const Profile> profiles, const FlameGraphOptions& options,
                     Output& out) {
  std::vector<std::vector<const Profile*>> graphs;
  for (const Profile& profile : profiles) graphs.push_back({&profile});
  WritePage(options.TitleOf(profiles.front()), graphs, options, out);
}

void WritePageWithFlameGraph(const HtmlPage& page, std::span<const Profile> profiles, Output& out) {
  const auto write_data = [&](JsonWriter& json) {
    json.BeginObject().Key("inverted").Bool(false).Key("graphs").BeginArray();
    for (const Profile& profile : profiles)
      WriteFlameData(FlameData({&profile}, Inlining::kShow), json);
    page.write_data(json.EndArray().Key("page"));
    json.EndObject();
  };
  const std::string style = fmt::format("{}{}", kStyle, page.style);
  const std::string body =
      fmt::format("{}<section id=\"flame\">\n{}</section>\n", page.body, kBody);
  std::vector<std::string_view> scripts = {kModelScript, kCanvasScript, kPageScript, kStartScript};
  scripts.insert(scripts.end(), page.scripts.begin(), page.scripts.end());
  WriteHtmlPage({page.title, style, body, scripts, write_data}, out);
}

void WriteFlameGraphDiff(const Profile& before, const Profile& after,
                         const FlameGraphOptions& options, Output& out) {
  WritePage(options.TitleOf(after), {{&after, &before}}, options, out);
}

}  // namespace tracerd::inline formats
