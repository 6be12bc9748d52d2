// What the names in an event's print format stand for: its fields, constants and local variables.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "lib/base/status.h"
#include "lib/tracefmt/expression.h"

namespace tracerd::inline tracefmt {

class EventScope {
 public:
  explicit EventScope(const RowSchema& schema) : schema_(schema) {}

  // The field that "REC->name" refers to.
  StatusOr<Expression> Field(std::string_view name) const;
  // The field's size in the kernel's record; 0 if the format file does not say.
  uint64_t SizeOfField(int column) const;

  // Looks up a local variable or a constant. Any other name gives an expression with `unknown` set.
  Expression Name(const std::string& name) const;
  void Declare(const std::string& name, Expression value) { locals_[name] = std::move(value); }

  // The kernel's tick rate, or 0 if it is not known.
  uint32_t hz() const;

 private:
  std::string_view Constant(std::string_view name) const;

  const RowSchema& schema_;
  std::map<std::string, Expression> locals_;
};

}  // namespace tracerd::inline tracefmt
