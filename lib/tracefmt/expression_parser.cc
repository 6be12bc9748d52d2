#include "lib/tracefmt/expression_parser.h"

#include "lib/base/text.h"
#include "lib/tracefmt/c_rules.h"
#include "lib/tracefmt/c_tokens.h"
#include "lib/tracefmt/event_scope.h"
#include "lib/tracefmt/print_helpers.h"

namespace tracerd::inline tracefmt {
namespace c_rules {
namespace {

using E = Expression;

// Bounds on nesting and size, since a format from a recording is untrusted input.
constexpr int kMaxNesting = 100;
constexpr size_t kMaxNodes = 1000;

class Parser : TokenCursor {
 public:
  Parser(std::vector<Token> tokens, const RowSchema& schema)
      : TokenCursor(std::move(tokens)), scope_(schema) {}

  StatusOr<PrintFormat> Parse() {
    if (Peek().kind != Token::kString) return Unexpected();
    PrintFormat format{Next().text};
    while (Accept(",")) {
      ASSIGN_OR_RETURN(format.arguments.emplace_back(), Conditional());
    }
    if (Peek().kind != Token::kEnd) return Unexpected();
    return format;
  }

 private:
  StatusOr<E> Nested(StatusOr<E> (Parser::*rule)()) {
    if (nesting_ == kMaxNesting) return Unsupported("it nests too deeply");
    ++nesting_;
    StatusOr<E> result = (this->*rule)();
    --nesting_;
    return Bounded(std::move(result));
  }
  static StatusOr<E> Bounded(StatusOr<E> result) {
    if (result.ok() && result->nodes > kMaxNodes) return Unsupported("it is too long");
    return result;
  }

  StatusOr<E> Conditional() {
    ASSIGN_OR_RETURN(E test, Binary(1));
    if (!Accept("?")) return test;
    E if_true = test;
    if (!At(":")) {
      ASSIGN_OR_RETURN(if_true, Nested(&Parser::Conditional));
    }
    RETURN_IF_ERROR(Expect(":"));
    ASSIGN_OR_RETURN(E if_false, Nested(&Parser::Conditional));
    ASSIGN_OR_RETURN(test, AsTest(std::move(test)));
    return E::Conditional(std::move(test), std::move(if_true), std::move(if_false));
  }

  StatusOr<E> Binary(int least_precedence) {
    ASSIGN_OR_RETURN(E left, Nested(&Parser::Unary));
    while (true) {
      const BinaryOperator* binary =
          Peek().kind == Token::kPunctuation ? FindBinaryOperator(Peek().text) : nullptr;
      if (binary == nullptr || binary->precedence < least_precedence) break;
      Next();
      ASSIGN_OR_RETURN(E right, Binary(binary->precedence + 1));
      ASSIGN_OR_RETURN(left, Bounded(Combine(*binary, std::move(left), std::move(right))));
    }
    return left;
  }

  StatusOr<E> Unary() {
    if (Accept("sizeof")) return SizeOf();
    if (const std::optional<TypeName> type = ParenthesizedType()) {
      ASSIGN_OR_RETURN(E value, Nested(&Parser::Unary));
      return Convert(std::move(value), *type);
    }
    if (!At("-") && !At("+") && !At("~") && !At("!") && !At("&") && !At("*")) return Postfix();
    const char op = Next().text[0];
    ASSIGN_OR_RETURN(E value, Nested(&Parser::Unary));
    return ApplyUnary(op, std::move(value));
  }

  StatusOr<E> SizeOf() {
    uint64_t bytes = 0;
    if (const std::optional<TypeName> type = ParenthesizedType()) {
      bytes = type->is_pointer ? 8 : type->integer ? type->integer->bytes : 0;
    } else {
      ASSIGN_OR_RETURN(const E value, Nested(&Parser::Unary));
      if (value.op == E::kField) {
        bytes = scope_.SizeOfField(value.column);
      } else if (value.kind == E::kInteger && value.unknown.empty()) {
        bytes = value.type.bytes;
      }
    }
    if (bytes == 0) return Unsupported("it needs a size that only the kernel has");
    return E::Constant(bytes, kUnsignedLongType);
  }

  // Consumes nothing unless "(TYPE)" comes next.
  std::optional<TypeName> ParenthesizedType() {
    const size_t start = position();
    if (Accept("(")) {
      const std::string words = TakeNames();
      const std::optional<TypeName> type = FinishType(words);
      if (type && Accept(")")) return type;
    }
    Rewind(start);
    return std::nullopt;
  }

  std::string TakeNames() {
    std::string words;
    while (Peek().kind == Token::kName) words += Next().text + ' ';
    return words;
  }

  std::optional<TypeName> FinishType(std::string_view words) {
    TypeName type{.integer = FindIntegerType(words), .is_bool = words == "bool "};
    while (Accept("*")) {
      if (std::exchange(type.is_pointer, true)) type.integer = kUnsignedLongType;
    }
    if (words.empty() || (!type.integer && !type.is_pointer)) return std::nullopt;
    if (!type.integer && words.ends_with("void ")) type.integer = kByteType;
    return type;
  }

  StatusOr<E> Postfix() {
    ASSIGN_OR_RETURN(E value, Primary());
    while (Accept("[")) {
      ASSIGN_OR_RETURN(E index, Nested(&Parser::Conditional));
      RETURN_IF_ERROR(Expect("]"));
      ASSIGN_OR_RETURN(value, Element(std::move(value), std::move(index)));
    }
    return value;
  }

  StatusOr<E> Primary() {
    if (AcceptRecord()) {
      const std::string& name = Next().text;
      // The fields that every record starts with are also reached as members of `ent`.
      return scope_.Field(name == "ent" && Accept(".") ? "common_" + Next().text : name);
    }
    if (Accept("(")) {
      ASSIGN_OR_RETURN(E value, Accept("{") ? Block() : Conditional());
      RETURN_IF_ERROR(Expect(")"));
      return value;
    }
    if (Peek().kind == Token::kEnd || Peek().kind == Token::kPunctuation) return Unexpected();
    const Token& token = Next();
    if (token.kind == Token::kNumber) return E::Constant(token.value, token.type);
    if (token.kind == Token::kString) {
      return E{.kind = E::kArray, .type = kByteType, .text = token.text};
    }
    return Accept("(") ? Call(token.text) : scope_.Name(token.text);
  }

  // "REC->", which macros may have wrapped as "(REC)->".
  bool AcceptRecord() {
    const size_t start = position();
    const bool wrapped = Accept("(");
    if (Accept("REC") && (!wrapped || Accept(")")) && Accept("->")) return true;
    Rewind(start);
    return false;
  }

  // A statement expression, as min and max expand to: "{ TYPE NAME = VALUE; ... RESULT; }".
  StatusOr<E> Block() {
    while (true) {
      const size_t start = position();
      const std::string names = TakeNames();
      const std::vector<std::string_view> words = Words(names);
      if (words.size() < 2 || !Accept("=")) {
        Rewind(start);
        break;
      }
      ASSIGN_OR_RETURN(E value, Conditional());
      RETURN_IF_ERROR(Expect(";"));
      const std::string_view type_name(names.data(), words.back().data());
      if (type_name.find("auto") == std::string_view::npos) {
        ASSIGN_OR_RETURN(value, Convert(std::move(value), {FindIntegerType(type_name)}));
      }
      scope_.Declare(std::string(words.back()), std::move(value));
    }
    ASSIGN_OR_RETURN(E result, Conditional());
    RETURN_IF_ERROR(Expect(";"));
    RETURN_IF_ERROR(Expect("}"));
    return result;
  }

  StatusOr<E> Call(const std::string& name) {
    if (name.starts_with("__print_flags")) return Table(E::kFlags);
    if (name.starts_with("__print_symbolic")) return Table(E::kSymbolic);
    std::vector<E> arguments;
    if (name.starts_with("__get_") || name == "__print_dynamic_array") {
      ASSIGN_OR_RETURN(arguments.emplace_back(), scope_.Field(Next().text));
    }
    while (!Accept(")")) {
      if (!arguments.empty()) RETURN_IF_ERROR(Expect(","));
      ASSIGN_OR_RETURN(arguments.emplace_back(), Conditional());
    }
    return CallHelper(name, std::move(arguments), scope_.hz());
  }

  // The arguments of __print_flags or __print_symbolic.
  StatusOr<E> Table(E::Op op) {
    ASSIGN_OR_RETURN(E value, Conditional());
    if (value.kind != E::kInteger) return Unsupported("it looks an array up in a table");
    E table = E::Make(op, E::kText, kByteType, {std::move(value)});
    if (op == E::kFlags) {
      RETURN_IF_ERROR(Expect(","));
      if (Peek().kind != Token::kString) return Unexpected();
      table.text = Next().text;
    }
    bool ended = false;
    while (Accept(",") && !At(")")) {
      RETURN_IF_ERROR(Expect("{"));
      if (Accept("}")) {
        ended = true;
        continue;
      }
      ASSIGN_OR_RETURN(const E key, Conditional());
      RETURN_IF_ERROR(Expect(","));
      ASSIGN_OR_RETURN(const E name, Conditional());
      Accept(",");
      RETURN_IF_ERROR(Expect("}"));
      if (!key.unknown.empty()) return Unsupported("only the kernel has {}", key.unknown);
      if (!key.is_number() || name.op != E::kConstant)
        return Unsupported("a table is not constant");
      // The kernel stops at an entry whose name is null.
      ended |= name.kind != E::kArray;
      if (!ended) table.symbols.push_back({key.value, name.text});
    }
    RETURN_IF_ERROR(Expect(")"));
    table.nodes += table.symbols.size() / 16;
    return table;
  }

  EventScope scope_;
  int nesting_ = 0;
};

}  // namespace
}  // namespace c_rules

StatusOr<PrintFormat> ParsePrintFormat(std::string_view source, const RowSchema& schema) {
  ASSIGN_OR_RETURN(std::vector<Token> tokens, Tokenize(source));
  return c_rules::Parser(std::move(tokens), schema).Parse();
}

}  // namespace tracerd::inline tracefmt
