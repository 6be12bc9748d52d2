// An open file has a batch for each source and sync. Unless the host is large, those are too small
// to compress well, so the file is written again once it is closed.
#pragma once

#include "daemon/history/folder.h"

namespace tracerd::inline history {

// For the host's history, while no file is open. After an error the file is as it was.
Status PackNewestFile(HistoryFolder& folder);

}  // namespace tracerd::inline history
