#include "client/web/page.h"

#include <fmt/format.h>

#include "lib/formats/flame_graph.h"

namespace tracerd::inline web {
namespace {

constexpr char kBody[] =
#include "client/web/page/page.html.inc"
    ;
constexpr char kStyle[] =
#include "lib/formats/web/page.css.inc"
    ;
constexpr char kOwnStyle[] =
#include "client/web/page/page.css.inc"
    ;
constexpr char kChartLibrary[] =
#include "tracerd/dygraph.min.js.inc"
    ;
constexpr char kOwnScript[] =
#include "client/web/page/words.js.inc"
    "\n"
#include "client/web/page/view.js.inc"
    "\n"
#include "client/web/page/server.js.inc"
    "\n"
#include "client/web/page/widgets.js.inc"
    "\n"
#include "client/web/page/timeline_model.js.inc"
    "\n"
#include "client/web/page/stacked_chart.js.inc"
    "\n"
#include "client/web/page/timeline_panel.js.inc"
    "\n"
#include "client/web/page/groups_table.js.inc"
    "\n"
#include "client/web/page/profile_panel.js.inc"
    "\n"
#include "client/web/page/controls.js.inc"
    "\n"
#include "client/web/page/explorer.js.inc"
    "\n";

constexpr std::string_view kFlamePlace = "<!-- flame graph -->";

}  // namespace

std::string PageHtml(std::string_view token) {
  std::string body = kBody;
  body.replace(body.find(kFlamePlace), kFlamePlace.size(), FlameGraphParts().body);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>tracerd</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' fill='%23ee6c3c'%3E%3Cpath d='M0 11h16v4H0zM2 6h10v4H2zM4 1h5v4H4z'/%3E%3C/svg%3E"/>
<link rel="stylesheet" href="/page.css?token={0}"/>
<script defer="defer" src="/page.js?token={0}"></script>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
{1}</body>
</html>
)",
                     token, body);
}

std::string PageScript() {
  return fmt::format("{}\n{}\n{}", kChartLibrary, fmt::join(FlameGraphParts().scripts, "\n"),
                     kOwnScript);
}

std::string PageStyle() {
  return fmt::format("{}{}{}", kStyle, FlameGraphParts().style, kOwnStyle);
}

}  // namespace tracerd::inline web
