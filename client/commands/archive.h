// --archive: embeds in a recording what `annotate` needs on a machine that lacks the files.
#pragma once

#include <memory>

#include "client/commands/measure.h"

namespace tracerd::inline commands {

Option ArchiveOption();

// For Measurement::archiver; null without --archive.
StatusOr<std::unique_ptr<Archiver>> MakeArchiver(const Arguments& arguments);

}  // namespace tracerd::inline commands
