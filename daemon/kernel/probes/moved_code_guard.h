// Keeps a program alive that moves its own code to huge pages, as node --use-largepages does.
//
// Such a program copies its code, breakpoints and all, to anonymous memory, and puts that in the
// place of its file. The kernel knows of no uprobe there, so the first breakpoint would kill it
// with SIGTRAP. The guard holds the thread in the call that makes the copy take over, and writes
// the original instructions back into the copy. The probes cannot follow, so their hits are missed.
#pragma once

#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::inline probes {

// Adds probes in the C library to the layout, if one of its files is a program that could do this.
// `on_moved` is called with the path of a program whose breakpoints have been taken out.
void GuardMovedCode(const SourceContext& context, UprobeLayout& layout,
                    std::function<void(const std::string& path)> on_moved);

}  // namespace tracerd::inline probes
