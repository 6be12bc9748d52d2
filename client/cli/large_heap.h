// For a verb that builds hundreds of thousands of small objects at once, and then exits.
#pragma once

namespace tracerd::inline cli {

// Asks for huge pages for the heap, which spares most page faults. Only what is used becomes
// resident. Call it before any thread is started.
void PrepareLargeHeap();

}  // namespace tracerd::inline cli
