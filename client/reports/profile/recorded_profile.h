// A recording as `annotate` and `diff` read it, and the outputs that they write.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/reports/destination.h"
#include "client/reports/symbols/binary_finder.h"
#include "lib/analysis/fold_room.h"
#include "lib/analysis/profile_fold.h"

namespace tracerd::inline reports::inline profile {

struct RecordedProfile {
  std::string path;
  // That of its first stream.
  v1::Header header;
  // Of what is made from it.
  Readers readers = Readers::kUsual;
  Profile profile;
  std::vector<v1::ArchivedFile> archive;
  // Holds the profile's table.
  std::shared_ptr<const ProfileFold> fold;
  // Each side of a diff has all of the bounds, or the first would leave the second less exact.
  FoldLedger ledger;

  // `event` picks one where several were sampled. `finder`, unless null, names frames.
  static StatusOr<RecordedProfile> Load(const std::string& path, const FoldOptions& options,
                                        std::string_view event,
                                        std::shared_ptr<BinaryFinder> finder);
};

// --event, --format and -o.
std::vector<Option> RecordedProfileOptions(const Formats& formats);

// Calls `write` for stdout, or for each -o. JSON gets a header and a summary line about `inputs`.
Status WriteOutputs(const Arguments& arguments, const Formats& formats,
                    const std::vector<const RecordedProfile*>& inputs, const WriteInFormat& write);

}  // namespace tracerd::inline reports::inline profile
