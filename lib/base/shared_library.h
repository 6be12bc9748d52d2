// Loads a library with dlopen. For libraries that few runs need, and that would cost every run time
// or memory if they were linked.
#pragma once

#include <dlfcn.h>

#include "lib/base/status.h"

namespace tracerd::inline base {

// The library stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : name_(name), handle_(dlopen(name, RTLD_NOW)) {
    if (handle_ == nullptr) status_ = Unsupported("{}", dlerror());
  }

  template <typename Function>
  void Find(const char* symbol, Function*& function) {
    if (!status_.ok()) return;
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) status_ = Unsupported("{} lacks {}", name_, symbol);
  }

  // OK if the library was loaded, and has every function passed to Find.
  const Status& status() const { return status_; }

 private:
  const char* name_;
  void* handle_;
  Status status_;
};

}  // namespace tracerd::inline base
