// The views of a watch source: their events, and the fields that those can have.
//
// A row's schema has the type "watch", and is named after its event. After the task come those of
// the view's fields that the row has, so one event can have several schemas.
#pragma once

#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace tracerd::inline stream {

inline constexpr std::string_view kWatchType = "watch";

struct WatchField {
  // kWords is text with a NUL between its words.
  enum Form { kNumber, kDuration, kFlag, kText, kWords };

  std::string_view name;
  Form form = kNumber;
  // Its column in the text. Without a title it has none.
  std::string_view title;
  int width = 0;
};

struct WatchView {
  std::string_view name;
  std::vector<std::string_view> events;
  std::vector<WatchField> fields;
  bool has_failures = true;
  bool has_threshold = false;
};

// From how long a disk's request is listed, for these settings of a spec.
inline uint64_t SlowRequestNs(uint64_t slower_than_ns, bool failed) {
  return slower_than_ns == 0 && !failed ? 10 * kMillisecond : slower_than_ns;
}

// An error lists the views.
StatusOr<const WatchView*> FindWatchView(std::string_view name);

}  // namespace tracerd::inline stream
