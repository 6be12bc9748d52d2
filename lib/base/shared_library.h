// For a library that few runs need, and that would cost every run time or memory if it were linked.
#pragma once

#include <dlfcn.h>

#include "lib/base/status.h"

namespace tracerd::inline base {

// It stays loaded until the process ends.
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

  // OK if it was loaded, and has every function that was asked for.
  const Status& status() const { return status_; }

 private:
  const char* name_;
  void* handle_;
  Status status_;
};

}  // namespace tracerd::inline base
