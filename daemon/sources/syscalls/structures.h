// Writes the structures that system calls take and give, in strace's notation. `bytes` are what the
// argument points to. A program chooses them, and they may be too few.
#pragma once

#include "daemon/sources/syscalls/argument.h"

namespace tracerd::sources::syscalls {

using AppendStructure = void(std::string& text, std::string_view bytes, const Argument& argument);

AppendStructure AppendStat, AppendStatx, AppendOpenHow, AppendFdPair, AppendInt;
AppendStructure AppendFileLock, AppendFileSystem, AppendFileTimes, AppendSystemNames;
AppendStructure AppendSocketAddress, AppendOptionValue, AppendVectors, AppendMessage,
    AppendMessages;
AppendStructure AppendPollFds, AppendFdSet, AppendEpollEvent, AppendEpollEvents;
AppendStructure AppendTime, AppendTimeval, AppendLimit;
AppendStructure AppendSignalSet, AppendSignalAction, AppendCloneArguments;
AppendStructure AppendWaitStatus, AppendChildInfo, AppendUsage;

// The type of file and its permissions, such as "S_IFREG|0644".
void AppendFileMode(std::string& text, uint32_t mode);

}  // namespace tracerd::sources::syscalls
