// All that the page can show: the files that were named, and what the daemons hold. Thread-safe.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/web/hosts.h"
#include "client/web/source.h"
#include "lib/formats/json.h"

namespace tracerd::inline web {

class SourceCatalog {
 public:
  // Keeps a reference to `arguments`. With files it asks no daemon, unless one is named.
  static StatusOr<std::unique_ptr<SourceCatalog>> Open(const Arguments& arguments);

  Status WriteList(JsonWriter& json, const IsAbandoned& is_abandoned) const;
  // `id` is "history", "history:SESSION", "session:NAME" or "file:PATH".
  StatusOr<std::shared_ptr<PageSource>> Find(const std::string& id);

 private:
  struct Entry {
    std::string kind;
    std::string name;
    std::string detail;

    std::string id() const { return name.empty() ? kind : kind + ":" + name; }
  };

  SourceCatalog() = default;

  // Gives the notes about hosts that failed.
  StatusOr<std::vector<std::string>> ListDaemons(std::vector<Entry>& entries,
                                                 const IsAbandoned& is_abandoned) const;
  void ListHistories(std::vector<Entry>& entries, const IsAbandoned& is_abandoned) const;

  std::vector<std::pair<Entry, std::shared_ptr<PageSource>>> files_;
  std::unique_ptr<Hosts> hosts_;
  // Only the last session that was looked at is copied here.
  std::mutex mutex_;
  std::string session_name_;
  std::shared_ptr<PageSource> session_;
};

}  // namespace tracerd::inline web
