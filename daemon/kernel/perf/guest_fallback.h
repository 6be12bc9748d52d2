// Events leave out a virtual machine's guests by default, which some PMUs cannot do.
#pragma once

#include <cerrno>

#include "daemon/kernel/perf/perf_open.h"

namespace tracerd::inline perf {

// Like OpenPerfEvent, but clears exclude_guest in `attr` if the PMU refuses it, as AMD's IBS does
// (also behind cycles:p). Tests pass a fake PMU as `open`.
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
