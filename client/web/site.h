// Answers each request of the page, once it has passed the guards. Thread-safe.
#pragma once

#include <memory>
#include <string>

#include "client/web/catalog.h"
#include "lib/http/http_exchange.h"

namespace tracerd::inline web {

class Site {
 public:
  Site(std::unique_ptr<SourceCatalog> catalog, std::string token)
      : catalog_(std::move(catalog)), token_(std::move(token)) {}

  StatusOr<HttpResponse> Answer(const HttpRequest& request);

 private:
  StatusOr<HttpResponse> Route(const HttpRequest& request);

  const std::unique_ptr<SourceCatalog> catalog_;
  const std::string token_;
};

}  // namespace tracerd::inline web
