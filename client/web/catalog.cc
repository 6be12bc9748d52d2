#include "client/web/catalog.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/web/history_source.h"
#include "client/web/json_lists.h"
#include "client/web/recorded_source.h"
#include "client/web/survey.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline web {
namespace {

// The standing session that is the host's history.
constexpr std::string_view kHostHistory = "history";

std::string Where(const std::vector<std::string>& hosts) {
  if (hosts.size() > 1) return fmt::format(", on {} hosts", hosts.size());
  return hosts.front().empty() ? "" : ", on " + hosts.front();
}

}  // namespace

StatusOr<std::unique_ptr<SourceCatalog>> SourceCatalog::Open(const Arguments& arguments) {
  std::unique_ptr<SourceCatalog> catalog(new SourceCatalog());
  ASSIGN_OR_RETURN(const BinarySearch search,
                   BinarySearch::Parse(arguments, /*is_recording=*/true));
  for (std::set<std::string> seen; const std::string& path : arguments.operands) {
    if (!seen.insert(path).second) continue;
    ASSIGN_OR_RETURN(const OpenedFile file, OpenFileSource(path, search));
    catalog->files_.emplace_back(Entry{"file", Printable(path), file.detail}, file.source);
  }
  if (arguments.operands.empty() || arguments.Has("host") || arguments.Has("socket")) {
    ASSIGN_OR_RETURN(catalog->hosts_, Hosts::Connect(arguments));
  }
  return catalog;
}

// A host that keeps none, is too old to, or shows none to this caller, is only left out.
void SourceCatalog::ListHistories(std::vector<Entry>& entries,
                                  const IsAbandoned& is_abandoned) const {
  const v1::TimelineRequest request;
  const auto answers = AskForTimelines(*hosts_, {"Timeline", request}, is_abandoned);
  if (!answers.ok() || answers->responses.empty()) return;
  std::vector<std::string> hosts;
  bool sees_all = true;
  for (const auto& [host, response] : answers->responses) {
    hosts.push_back(hosts_->size() > 1 ? hosts_->NameOf(host) : response.host().name());
    sees_all = sees_all && response.scope() == "host";
  }
  entries.push_back({"history", "", (sees_all ? "kept on disk" : "your processes") + Where(hosts)});
}

StatusOr<std::vector<std::string>> SourceCatalog::ListDaemons(
    std::vector<Entry>& entries, const IsAbandoned& is_abandoned) const {
  struct Listed {
    v1::SessionInfo info;
    std::vector<std::string> hosts;
  };
  std::map<std::string, Listed> sessions;
  const auto take = [&](size_t host, std::string_view bytes) -> Status {
    v1::ListSessionsResponse response;
    if (!response.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      return Corrupt("the daemon's answer does not parse");
    }
    std::map<std::string, int> namesakes;
    for (const v1::SessionInfo& info : response.sessions()) ++namesakes[info.spec().name()];
    for (const v1::SessionInfo& info : response.sessions()) {
      const std::string& name = info.spec().name();
      if (name.empty() || !TakesStacks(info.spec())) continue;
      // Scope host sees every user's sessions, whose names may clash.
      const bool needs_id = namesakes[name] > 1 && hosts_->size() == 1;
      Listed& listed = sessions[needs_id ? std::to_string(info.id()) : name];
      listed.info = info;
      listed.hosts.push_back(hosts_->NameOf(host));
    }
    return OkStatus();
  };
  const v1::ListSessionsRequest request;
  ASSIGN_OR_RETURN(std::vector<std::string> notes,
                   hosts_->Call({"ListSessions", request, "", take}, is_abandoned));
  ListHistories(entries, is_abandoned);
  for (const auto& [name, listed] : sessions) {
    const v1::SessionSpec& spec = listed.info.spec();
    const std::string detail = fmt::format("{}{}, started by {}", DescribeTarget(spec.target()),
                                           Where(listed.hosts), listed.info.owner());
    if (spec.history().enabled() && name == kHostHistory) continue;
    entries.push_back({spec.history().enabled() ? "history" : "session", Printable(name), detail});
  }
  return notes;
}

Status SourceCatalog::WriteList(JsonWriter& json, const IsAbandoned& is_abandoned) const {
  std::vector<Entry> entries;
  for (const auto& [entry, source] : files_) entries.push_back(entry);
  std::vector<std::string> notes;
  if (hosts_) {
    const StatusOr<std::vector<std::string>> listed = ListDaemons(entries, is_abandoned);
    if (!listed.ok() && files_.empty()) return listed.status();
    notes = listed.value_or(std::vector{MessageOf(listed.status())});
  }
  json.BeginObject().Key("sources").BeginArray();
  for (const Entry& entry : entries) {
    json.BeginObject().Key("id").String(entry.id()).Key("kind").String(entry.kind);
    json.Key("name").String(entry.name).Key("detail").String(Printable(entry.detail)).EndObject();
  }
  json.EndArray();
  WriteTexts("notes", notes, json);
  json.EndObject();
  return OkStatus();
}

StatusOr<std::shared_ptr<PageSource>> SourceCatalog::Find(const std::string& id) {
  for (const auto& [entry, source] : files_) {
    if (entry.id() == id) return source;
  }
  const std::string kind = id.substr(0, id.find(':'));
  const std::string name = id.substr(std::min(id.size(), kind.size() + 1));
  if (hosts_ && kind == "history") return MakeHistorySource(*hosts_, name);
  if (!hosts_ || kind != "session") {
    return NotFound("this `tracerctl web` does not serve '{}'; choose another source", id);
  }
  const std::lock_guard lock(mutex_);
  if (!session_ || name != session_name_) session_ = MakeSessionSource(*hosts_, name);
  session_name_ = name;
  return session_;
}

}  // namespace tracerd::inline web
