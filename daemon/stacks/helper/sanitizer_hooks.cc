#include "daemon/stacks/helper/sanitizer_hooks.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#include <sanitizer/lsan_interface.h>
#endif

#include <csignal>
#include <future>
#include <thread>

namespace tracerd::inline stacks {

#ifdef __SANITIZE_ADDRESS__
namespace {

// A leak check needs clone, ptrace and /proc. A filter holds only for the thread that loads it, so
// a thread that starts earlier can make the check, while the one that parses gets none of those.
std::promise<void> check_wanted;
std::thread checker;

}  // namespace
#endif

void PrepareSanitizer() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // Asking for the report's path opens the file, which would be refused later.
  __sanitizer_get_report_path();
  // Dying of a mapped file that was cut short is no bug: the daemon starts another helper.
  signal(SIGBUS, SIG_DFL);
#endif
#ifdef __SANITIZE_ADDRESS__
  checker = std::thread([wanted = check_wanted.get_future()] {
    wanted.wait();
    __lsan_do_leak_check();
  });
#endif
}

void CheckForLeaks() {
#ifdef __SANITIZE_ADDRESS__
  check_wanted.set_value();
  if (checker.joinable()) checker.join();
#endif
}

}  // namespace tracerd::inline stacks
