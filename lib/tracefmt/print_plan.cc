#include "lib/tracefmt/print_plan.h"

#include "lib/base/text.h"
#include "lib/tracefmt/expression_parser.h"
#include "lib/tracefmt/print_sources.h"

namespace tracerd::inline tracefmt {
namespace {

constexpr size_t kMaxSteps = 1024;
constexpr size_t kLongestConstant = 256;

// What the kernel prints for a pointer that it cannot hash.
constexpr std::string_view kUnknownPointer = "(____ptrval____)";

bool IsOneOf(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

Status CheckArgument(const Conversion& conversion, const Expression& argument) {
  const char letter = conversion.letter;
  bool fits = letter == 's' || letter == kMarkerLetter;
  if (IsOneOf(letter, "diuxXoc") || letter == kSyscallArgumentLetter || letter == kPlaceLetter ||
      letter == kModeLetter) {
    fits = argument.kind == Expression::kInteger;
  } else if (letter == 'p') {
    fits = argument.kind == Expression::kInteger ? PrintsAddress(conversion.extension)
           : argument.kind == Expression::kArray ? PrintsPointee(conversion.extension)
                                                 : false;
  }
  if (letter == kUserBytesLetter) fits = argument.kind == Expression::kArray;
  if (fits) return OkStatus();
  return Unsupported("it prints with %{}{}", Printable({&letter, 1}), conversion.extension);
}

// The field that `argument` merely converts without losing bits that `printed` keeps, if any.
const Expression* BareField(const Expression& argument, IntegerType printed) {
  if (argument.op == Expression::kField) return &argument;
  if (argument.op != Expression::kCast || argument.type.bytes < printed.bytes) return nullptr;
  return BareField(argument.operands[0], printed);
}

}  // namespace

PrintPlan::PrintPlan(const RowSchema& schema, const PrintSettings& settings)
    : symbols_(settings.symbols) {
  const PrintSource source = KernelPrintSource(schema, settings);
  if (const Status status = Compile(source.prefix, source.format, schema); !status.ok()) {
    fallback_reason_ = MessageOf(status);
    steps_.clear();
    AddLiteral(steps_, EventLabel(schema));
    const char* separator = "";
    for (const RowField& field : EventShape(schema).fields) {
      AddLiteral(steps_,
                 fmt::format("{}{}=", std::exchange(separator, " "), Printable(field.name)));
      Step& step = OpenStep(steps_);
      step.kind = Step::kRemembered;
      step.column = field.column;
      step.printer = &printers_.emplace_back(Printer{.plain_field = field});
    }
  }
  for (const Step& step : steps_) {
    if (step.kind == Step::kRemembered) step.printer->recent.resize(1 << kRememberedBits);
  }
}

Status PrintPlan::Compile(std::string_view prefix, std::string_view source,
                          const RowSchema& schema) {
  ASSIGN_OR_RETURN(PrintFormat format, ParsePrintFormat(source, schema));
  AddLiteral(steps_, prefix);
  auto next = format.arguments.begin();
  const auto take = [&](Expression& argument) {
    if (next == format.arguments.end()) return Unsupported("it has too few arguments");
    argument = std::move(*next++);
    return OkStatus();
  };

  for (std::string_view rest = format.text; !rest.empty();) {
    if (steps_.size() > kMaxSteps) return Unsupported("it is too long");
    // The format's own line ends and tabs are layout; only those in values are escaped.
    const size_t literal = std::min(rest.find_first_of("%\n\t"), rest.size());
    AddLiteral(steps_, Printable(rest.substr(0, literal)));
    rest.remove_prefix(literal);
    if (rest.empty()) break;
    if (rest[0] != '%' || rest.starts_with("%%")) {
      AddLiteral(steps_, rest.substr(0, 1));
      rest.remove_prefix(rest[0] == '%' ? 2 : 1);
      continue;
    }
    rest.remove_prefix(1);
    Printer printer;
    ASSIGN_OR_RETURN(printer.conversion, Conversion::Take(rest));
    if (printer.conversion.width_from_argument) RETURN_IF_ERROR(take(printer.width));
    if (printer.conversion.precision_from_argument) RETURN_IF_ERROR(take(printer.precision));
    RETURN_IF_ERROR(take(printer.argument));
    RETURN_IF_ERROR(AddPrinter(std::move(printer)));
  }
  return OkStatus();
}

PrintPlan::Step& PrintPlan::OpenStep(std::vector<Step>& steps) {
  if (steps.empty() || steps.back().kind != Step::kNothing) steps.emplace_back();
  return steps.back();
}

void PrintPlan::AddLiteral(std::vector<Step>& steps, std::string_view text) {
  for (const char c : text) {
    if (const auto& literal = OpenStep(steps).literal; literal.size == literal.capacity) {
      steps.emplace_back();
    }
    auto& literal = steps.back().literal;
    literal.bytes[literal.size++] = c;
  }
}

Status PrintPlan::AddPrinter(Printer printer) {
  const Conversion& conversion = printer.conversion;
  const Expression inputs = Expression::Make(Expression::kConstant, Expression::kText, kByteType,
                                             {printer.width, printer.precision, printer.argument});
  const bool is_bare_pointer = conversion.letter == 'p' && conversion.extension.empty();
  if (!inputs.unknown.empty()) {
    // The kernel would print only a hash of the pointer, so a placeholder loses nothing.
    if (!is_bare_pointer) return Unsupported("only the kernel has {}", inputs.unknown);
    AddLiteral(steps_, kUnknownPointer);
    return OkStatus();
  }
  RETURN_IF_ERROR(CheckArgument(conversion, printer.argument));
  if (printer.width.kind != Expression::kInteger ||
      printer.precision.kind != Expression::kInteger) {
    return Unsupported("a width is not a number");
  }

  Step& step = OpenStep(steps_);
  step.column = inputs.column == kManyFields ? kNoField : inputs.column;
  step.type = conversion.type;
  step.kind = inputs.column == kManyFields ? Step::kGeneral : Step::kRemembered;
  if (conversion.is_plain() && BareField(printer.argument, conversion.type) != nullptr) {
    if (conversion.letter == 'u') step.kind = Step::kUnsigned;
    if (conversion.type.is_signed) step.kind = Step::kSigned;
    if (conversion.letter == 'x') step.kind = Step::kHex;
    if (conversion.letter == kSyscallArgumentLetter) step.kind = Step::kSyscallArgument;
    if (is_bare_pointer) step.kind = Step::kPointer;
  }
  if (step.kind >= Step::kRemembered) step.printer = &printers_.emplace_back(std::move(printer));
  return OkStatus();
}

void PrintPlan::Print(const Printer& printer, RowRef at) {
  text_.clear();
  raw_text_.clear();
  const Expression& argument = printer.argument;
  const Segment& segment = at.rows.segment;
  if (const std::optional<RowField>& field = printer.plain_field) {
    AppendFieldText(raw_text_, *field, segment, field->Value(at.rows, at.row));
    return AppendPrintable(text_, raw_text_);
  }
  Conversion conversion = printer.conversion;
  if (conversion.width_from_argument) conversion.SetWidth(printer.width.Integer(at));
  if (conversion.precision_from_argument) conversion.SetPrecision(printer.precision.Integer(at));
  switch (conversion.letter) {
    case 's':
    case kMarkerLetter:
      argument.AppendText(raw_text_, at);
      if (conversion.letter == kMarkerLetter && raw_text_.ends_with('\n')) raw_text_.pop_back();
      return AppendPadded(text_, conversion, raw_text_);
    case 'c':
      raw_text_ += static_cast<char>(argument.Integer(at));
      return AppendPadded(text_, conversion, raw_text_);
    case 'p':
      return argument.kind == Expression::kArray
                 ? AppendPointee(text_, conversion, argument.Array(at))
                 : AppendAddress(text_, conversion, segment, argument.Integer(at));
    case kPlaceLetter:
      return AppendKernelPlace(text_, symbols_, segment, argument.Integer(at));
    case kModeLetter:
      if (const uint64_t mode = argument.Integer(at); mode != UINT64_MAX) {
        AppendInteger(text_.append(", mode: 0"), {.letter = 'o', .zeros = true, .width = 3}, mode);
      }
      return;
    case kUserBytesLetter:
      return AppendHexBytes(text_, argument.Array(at), ":");
    default:
      return AppendInteger(text_, conversion, argument.Integer(at));
  }
}

char* PrintPlan::WriteSlowly(const Steps& steps, Output& out, char* cursor, const Printer& printer,
                             RowRef at, Remembered* remembered) {
  Print(printer, at);
  if (remembered != nullptr) {
    remembered->used = text_.size() <= remembered->text.capacity;
    if (remembered->used) {
      remembered->text.Set(text_.data(), text_.size());
      return remembered->text.Write(cursor);
    }
  }
  out.Commit(cursor);
  out.Append(text_);
  return out.Reserve(steps.room_bytes);
}

PrintPlan::Steps PrintPlan::WithoutConstants(const Rows& rows) {
  run_steps_.clear();
  for (const Step& step : steps_) {
    const uint64_t* const first = rows.column(step.column) + rows.begin;
    const bool constant = step.kind != Step::kGeneral &&
                          std::equal(first, first + (rows.end - rows.begin - 1), first + 1);
    if (constant) {
      const Steps one{&step, &step + 1, View(steps_).room_bytes};
      constant_.Commit(constant_.contents().data());
      constant_.Commit(
          Write(one, constant_, constant_.Reserve(one.room_bytes), {rows, rows.begin}));
    }
    if (constant && constant_.contents().size() <= kLongestConstant) {
      AddLiteral(run_steps_, constant_.contents());
    } else {
      AddLiteral(run_steps_, {step.literal.bytes, step.literal.size});
      Step& open = OpenStep(run_steps_);
      open = {open.literal, step.kind, step.type, step.column, step.printer};
    }
  }
  return View(run_steps_);
}

}  // namespace tracerd::inline tracefmt
