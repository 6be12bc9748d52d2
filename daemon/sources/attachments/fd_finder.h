// Finds the open fds that can hold a BPF program, with a BPF iterator or by walking /proc.
#pragma once

#include <functional>
#include <vector>

#include "bpf/fd_finder.h"
#include "lib/base/fd.h"

namespace tracerd::sources::attachments {

// Sorted by pid and fd. Only the iterator sets `perf_file`.
using FoundFds = std::vector<fd_finder_record>;

// Looks only in the processes that `wanted` accepts.
FoundFds FindFdsInProc(const std::function<bool(pid_t)>& wanted);

// The BPF iterator that finds fds. Its program stays loaded while this object lives.
class FdIterator {
 public:
  // Fails on a kernel without BTF or iterators.
  static StatusOr<FdIterator> Load();

  // Every process in the daemon's pid namespace.
  StatusOr<FoundFds> Find();

 private:
  FdIterator(Fd program, bool reads_tables)
      : program_(std::move(program)), reads_tables_(reads_tables) {}
  static StatusOr<FdIterator> Load(bool reads_tables);
  StatusOr<FoundFds> Run() const;

  Fd program_;
  // Whether the faster of the two iterator programs is in use. It has limits that the other lacks.
  bool reads_tables_;
};

// Whether `name` is one of FdIterator's programs, which listings leave out.
bool IsFdIteratorName(std::string_view name);

}  // namespace tracerd::sources::attachments
