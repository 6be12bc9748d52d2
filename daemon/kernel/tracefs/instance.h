// A tracefs instance: a set of buffers and controls that belongs to one source.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::inline tracefs {

class Instance {
 public:
  // Creates an instance named after this daemon, with recording on and no events. The destructor
  // removes it, which is slow.
  static StatusOr<std::unique_ptr<Instance>> Create();
  // The top level of tracefs. Only for the holder of the GraphLease, which restores its settings.
  static StatusOr<std::unique_ptr<Instance>> TopLevel();
  ~Instance();

  int directory() const { return directory_.get(); }
  StatusOr<std::string> Read(const std::string& file) const;
  Status Write(const std::string& file, std::string_view text) const;
  bool Has(const std::string& file) const;
  // Turning off an option that this kernel lacks succeeds.
  Status SetOption(std::string_view name, bool on) const;

 private:
  explicit Instance(std::string name) : name_(std::move(name)) {}

  Fd directory_;
  // When it closes, also by the daemon's death, the kernel stops recording and frees the buffers.
  Fd free_buffer_;
  // Empty for the top level.
  std::string name_;
};

// `name` is an entry of the `instances` folder.
Status RemoveInstance(const std::string& name);

}  // namespace tracerd::inline tracefs
