// Events leave out a virtual machine's guests by default, which some PMUs cannot do.
#pragma once

#include <cerrno>

#include "daemon/kernel/perf/perf_open.h"

namespace tracerd::inline perf {

// As OpenPerfEvent, but takes exclude_guest out of `attr` if the event opens only without it. AMD's
// IBS, which also stands behind its cycles:p, is such a PMU. Tests put a PMU of theirs in `open`.
inline StatusOr<Fd> OpenAllowingGuests(perf_event_attr& attr, PerfPlace place,
                                       std::string_view name, int group_leader = -1,
                                       decltype(&OpenPerfEvent) open = OpenPerfEvent) {
  StatusOr<Fd> fd = open(attr, place, name, group_leader);
  const int error = ErrnoOf(fd.status());
  if (!attr.exclude_guest || (error != EINVAL && error != EOPNOTSUPP)) return fd;
  perf_event_attr with_guests = attr;
  with_guests.exclude_guest = false;
  fd = open(with_guests, place, name, group_leader);
  if (fd.ok()) attr = with_guests;
  return fd;
}

}  // namespace tracerd::inline perf
