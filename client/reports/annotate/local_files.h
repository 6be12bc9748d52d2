// Reads a profile's code and sources from this machine's files, in the form that an archive has.
#pragma once

#include <string>

#include "client/reports/symbols/binary_finder.h"
#include "lib/analysis/frame_table.h"

namespace tracerd::inline reports::inline annotate {

// In nanoseconds since the Unix epoch; 0 if there is no such file.
uint64_t ModifiedNs(const std::string& path);

// The path comes from a binary, so it may be anything: only a regular file of a sane size is read.
StatusOr<v1::ArchivedFile> ReadSourceFile(const std::string& path);

// The code of the function that holds `frame`, at the frame's own kind of address. Without a
// symbol to give its size, it runs to a little past `last_address`.
StatusOr<v1::ArchivedFile> ReadFunctionCode(BinaryFinder& finder, const v1::Module& module,
                                            const FrameTable::Frame& frame, uint64_t last_address);

}  // namespace tracerd::inline reports::inline annotate
