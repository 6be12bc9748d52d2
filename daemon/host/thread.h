// Starts a named thread. If threads have run out it returns an error instead of throwing, so that
// one request fails and the daemon goes on.
#pragma once

#include <pthread.h>

#include <system_error>
#include <thread>

#include "lib/base/status.h"

namespace tracerd::inline host {

template <typename Work>
StatusOr<std::thread> StartThread(const char* name, Work work) {
  try {
    return std::thread([name, work = std::move(work)]() mutable {
      pthread_setname_np(pthread_self(), name);
      work();
    });
  } catch (const std::system_error& error) {
    return Exhausted("the daemon cannot start a thread: {}", error.what());
  }
}

template <typename Work>
Status StartDetachedThread(const char* name, Work work) {
  ASSIGN_OR_RETURN(std::thread thread, StartThread(name, std::move(work)));
  thread.detach();
  return OkStatus();
}

}  // namespace tracerd::inline host
