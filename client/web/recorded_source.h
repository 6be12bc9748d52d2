// Sources whose rows are all at hand: a file, and the history that a session keeps in memory.
#pragma once

#include <memory>
#include <string>

#include "client/reports/symbols/binary_finder.h"
#include "client/web/hosts.h"
#include "client/web/source.h"

namespace tracerd::inline web {

struct OpenedFile {
  std::shared_ptr<PageSource> source;
  // What was measured, and where.
  std::string detail;
};
// A recording or a perf.data file. Fails if it has no stacks to show.
StatusOr<OpenedFile> OpenFileSource(const std::string& path, const BinarySearch& search);

// The detached or standing session of that name, on each host. Keeps a reference to `hosts`.
std::shared_ptr<PageSource> MakeSessionSource(const Hosts& hosts, std::string name);

}  // namespace tracerd::inline web
