// The helper's side of the requests about a process's managed runtime.
#pragma once

#include "daemon/stacks/helper/open_files.h"
#include "daemon/stacks/wire.h"

namespace tracerd::inline stacks {

Status OpenRuntime(OpenFile& file, int elf_fd, WireReader& request);
Status AnswerRuntimeQuestions(OpenFile& file, int memory_fd, WireReader& request,
                              WireWriter& reply);

}  // namespace tracerd::inline stacks
