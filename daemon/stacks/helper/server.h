// Answers the daemon's requests, which daemon/stacks/messages.h describes.
#pragma once

#include <string>
#include <string_view>

#include "daemon/stacks/helper/open_files.h"
#include "daemon/stacks/wire.h"

namespace tracerd::inline stacks {

class HelperServer {
 public:
  explicit HelperServer(size_t cache_bytes) : files_(cache_bytes) {}

  // `fd` came with the request, or is -1.
  std::string Answer(std::string_view request, int fd);

 private:
  Status Dispatch(std::string_view request, int fd, WireWriter& reply);

  OpenFiles files_;
};

std::string EncodeReply(const Status& status, std::string_view body);

}  // namespace tracerd::inline stacks
