#include "daemon/tasks/target_size.h"

#include <set>

#include "daemon/host/proc.h"

namespace tracerd::inline tasks {

size_t CountTargetThreads(const Target& target) {
  std::set<pid_t> threads;
  for (const pid_t id : target.ids) {
    if (threads.contains(id)) continue;
    for (const pid_t tid : ListThreads(id)) threads.insert(tid);
  }
  return threads.size();
}

}  // namespace tracerd::inline tasks
