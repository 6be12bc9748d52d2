// The symbol helper's sandbox, which it enters before it reads any user's file.
#pragma once

#include <sys/types.h>

#include "lib/base/status.h"

namespace tracerd::inline stacks {

// A sanitizer reserves terabytes, so with one there is no cap on memory.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kHasShadowMemory = true;
#else
inline constexpr bool kHasShadowMemory = false;
#endif

// Becomes `uid` and `gid` with no other group and no capability, caps its memory, and is left with
// only the system calls that parsing needs: it can open no file, socket or process.
// `before_filter` runs without privileges, but with every system call.
Status EnterSandbox(uid_t uid, gid_t gid, void (*before_filter)() = nullptr);

}  // namespace tracerd::inline stacks
