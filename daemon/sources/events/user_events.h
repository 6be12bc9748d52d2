// All the events of one source that are probes in user code.
#pragma once

#include <deque>

#include "daemon/kernel/events/event_selection.h"
#include "daemon/kernel/probes/user_probes.h"
#include "daemon/sources/events/function_events.h"
#include "daemon/sources/events/usdt_events.h"

namespace tracerd::sources::events {

class UserEvents {
 public:
  // `event` is a SelectedEvent's user_event.
  using Emit = std::function<void(size_t event, std::string_view record)>;

  // Keeps a reference to `context`.
  explicit UserEvents(const SourceContext& context)
      : context_(context), symbolizer_(context.caller) {}

  // As a SelectUserProbe.
  StatusOr<std::vector<SelectedEvent>> Select(const ProbeName& probe);
  // How many events it has numbered.
  size_t size() const { return events_; }

  // The probes of the events that are `selected`. It adds a copy of `recorded` to the request for
  // each of the kernel's events, and notes in the grant what was left out.
  UprobeLayout MakeLayout(const std::vector<SelectedEvent>& selected,
                          const PerfEventRequest& recorded, PerfRequest& request);
  void ReadFormats(const UserProbes& probes);

  void OnHit(const PerfSample& sample, size_t site, const Emit& emit);
  void OnChange(const TaskChange& change);
  // After a gap in the records.
  void Forget();

 private:
  struct Functions {
    std::unique_ptr<FunctionEvents> events;
    // By function: its event, and its event for a call that ends by a jump.
    std::vector<size_t> with_values, without_values;
    size_t layout_event = 0;
    size_t first_site = 0;
  };
  struct Markers {
    UsdtPlan plan;
    size_t first_event = 0;
  };
  // What a site of the layout belongs to: some functions, or else one USDT event.
  struct Origin {
    const Functions* functions = nullptr;
    size_t event = 0;
  };

  StatusOr<std::vector<SelectedEvent>> SelectFunctions(const ProbeName& probe);
  StatusOr<std::vector<SelectedEvent>> SelectMarkers(const ProbeName& probe);

  const SourceContext& context_;
  Symbolizer symbolizer_;
  std::deque<Functions> functions_;
  std::deque<Markers> markers_;
  size_t events_ = 0;
  std::vector<std::string> skipped_;
  std::vector<std::string> ending_at_jumps_;
  // By site.
  std::vector<Origin> origins_;
};

}  // namespace tracerd::sources::events
