// Fetches files by build id from debuginfod servers, into the library's usual cache.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline reports::inline symbols {

class Debuginfod {
 public:
  // `urls` are separated by spaces, as in $DEBUGINFOD_URLS.
  static StatusOr<std::unique_ptr<Debuginfod>> Create(std::string urls);
  ~Debuginfod();

  // Each takes a build id as raw bytes, and gives a local path; NotFound if no server has the file.
  StatusOr<std::string> FindDebugFile(std::string_view build_id);
  StatusOr<std::string> FindExecutable(std::string_view build_id);
  StatusOr<std::string> FindSource(std::string_view build_id, const std::string& path);

 private:
  struct Library;
  explicit Debuginfod(std::unique_ptr<Library> library);
  std::unique_ptr<Library> library_;
};

}  // namespace tracerd::inline reports::inline symbols
