#include "client/web/site.h"

#include <span>
#include <vector>

#include "client/web/guards.h"
#include "client/web/page.h"
#include "client/web/profile_json.h"
#include "client/web/timeline_json.h"
#include "lib/formats/flame_graph.h"
#include "lib/formats/folded.h"
#include "lib/formats/pprof.h"
#include "lib/formats/utc_time.h"

namespace tracerd::inline web {
namespace {

// The browser may be at the far end of a slow tunnel.
constexpr uint64_t kPatienceNs = 600 * kSecond;
constexpr char kContentPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

HttpResponse JsonResponse(const Output& out) {
  return {"application/json", std::string(out.contents())};
}

// That of the query's range, and then that of any range to compare it with.
StatusOr<std::vector<RangeProfile>> ReadSides(PageSource& source, const Query& query,
                                              bool takes_base, const IsAbandoned& is_abandoned) {
  std::vector<RangeProfile> sides(takes_base && query.base ? 2 : 1);
  ASSIGN_OR_RETURN(sides[0], source.ReadProfile(query, *query.range, is_abandoned));
  if (sides.size() == 1) return sides;
  ASSIGN_OR_RETURN(sides[1], source.ReadProfile(query, *query.base, is_abandoned));
  return sides;
}

StatusOr<std::string> Export(PageSource& source, const Query& query,
                             const IsAbandoned& is_abandoned) {
  const std::string& format = query.format;
  if (format == "tracer") return source.CutRecording(*query.range, is_abandoned);
  if (format != "html" && format != "pprof" && format != "folded") {
    return Invalid("the format must be tracer, html, pprof or folded, not '{}'", format);
  }
  ASSIGN_OR_RETURN(const std::vector<RangeProfile> sides,
                   ReadSides(source, query, format == "html", is_abandoned));
  const std::span profile(&sides[0].profile, 1);
  if (profile[0].total.samples == 0) return NotFound("that range has no samples");
  if (format == "pprof") return EncodePprof(profile);
  Output out;
  if (format == "folded") {
    WriteFolded(profile, Inlining::kShow, out);
  } else if (sides.size() > 1) {
    WriteFlameGraphDiff(sides[1].profile, profile[0], {}, out);
  } else {
    WriteFlameGraph(profile, {}, out);
  }
  return std::string(out.contents());
}

StatusOr<HttpResponse> Download(PageSource& source, const Query& query,
                                const IsAbandoned& is_abandoned) {
  ASSIGN_OR_RETURN(std::string bytes, Export(source, query, is_abandoned));
  std::string time = UtcTime(query.range->since_ns);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return HttpResponse{
      "application/octet-stream",
      std::move(bytes),
      {{"Content-Disposition",
        fmt::format(R"(attachment; filename="profile-{}.{}")", time, query.format)}}};
}

}  // namespace

StatusOr<HttpResponse> Site::Answer(const HttpRequest& request) {
  RETURN_IF_ERROR(CheckRequest(request, token_));
  ASSIGN_OR_RETURN(HttpResponse response, Route(request));
  response.headers.insert(response.headers.end(), {{"Content-Security-Policy", kContentPolicy},
                                                   {"Cross-Origin-Resource-Policy", "same-origin"},
                                                   {"Referrer-Policy", "no-referrer"},
                                                   {"Cache-Control", "no-store"}});
  response.patience_ns = kPatienceNs;
  return response;
}

StatusOr<HttpResponse> Site::Route(const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/") return HttpResponse{"text/html; charset=utf-8", PageHtml(token_)};
  if (path == "/page.js") return HttpResponse{"text/javascript; charset=utf-8", PageScript()};
  if (path == "/page.css") return HttpResponse{"text/css; charset=utf-8", PageStyle()};

  const IsAbandoned is_abandoned = [&request] { return !request.WaitUntil(0); };
  Output out;
  JsonWriter json(out);
  if (path == "/api/sources") {
    RETURN_IF_ERROR(catalog_->WriteList(json, is_abandoned));
    return JsonResponse(out);
  }
  if (path != "/api/timeline" && path != "/api/profile" && path != "/api/download") {
    return NotFound("there is no such page; open the address that `tracerctl web` printed");
  }
  ASSIGN_OR_RETURN(const Query query, Query::Parse(request.query));
  ASSIGN_OR_RETURN(const std::shared_ptr<PageSource> source, catalog_->Find(query.source));
  if (path == "/api/timeline") {
    ASSIGN_OR_RETURN(const Timeline timeline, source->ReadTimeline(query, is_abandoned));
    WriteTimeline(timeline, query.lower, json);
    return JsonResponse(out);
  }
  if (!query.range) return Invalid("give a range");
  if (path == "/api/download") return Download(*source, query, is_abandoned);
  ASSIGN_OR_RETURN(const std::vector<RangeProfile> sides,
                   ReadSides(*source, query, /*takes_base=*/true, is_abandoned));
  WriteProfiles(sides, json);
  return JsonResponse(out);
}

}  // namespace tracerd::inline web
