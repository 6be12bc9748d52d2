// Lets a sanitizer do its work inside the sandbox. In any other build these do nothing.
#pragma once

namespace tracerd::inline stacks {

// Call before system calls are filtered.
void PrepareSanitizer();

// Stands in for the check at exit, since the helper runs no exit handlers.
void CheckForLeaks();

}  // namespace tracerd::inline stacks
