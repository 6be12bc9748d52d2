#include "daemon/stacks/runtimes/jvm/dispatch_frames.h"

namespace tracerd::inline stacks {
namespace {

bool OnlyCallsJava(std::string_view function) {
  constexpr std::array<std::string_view, 6> kStarts = {"JavaCalls::", "os::os_exception_wrapper",
                                                       "jni_invoke_", "Reflection::invoke",
                                                       "invoke(",     "JVM_InvokeMethod"};
  return std::ranges::any_of(kStarts, [&](auto start) { return function.starts_with(start); });
}

// The java command's launcher, or the C library.
bool StartsThreads(CodeAddress code) {
  if (code.file == nullptr) return false;
  const std::string_view path = code.file->record().path;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  constexpr std::array<std::string_view, 5> kStarts = {"libjli.", "libc.", "libc-", "libpthread",
                                                       "ld-musl"};
  return std::ranges::any_of(kStarts, [&](auto start) { return name.starts_with(start); });
}

}  // namespace

size_t CountJavaDispatchFrames(std::span<const CodeAddress> callers, const CodeFile& vm,
                               SiteSource& sites) {
  const auto is_in_vm = [&vm](CodeAddress code) { return code.file == &vm; };
  const auto after_vm = std::ranges::find_if_not(callers, is_in_vm);
  if (std::all_of(after_vm, callers.end(), StartsThreads)) return callers.size();
  if (after_vm == callers.begin()) return 0;
  // The stub has only one caller, which a stripped file does not name.
  return std::find_if_not(
             callers.begin() + 1, after_vm,
             [&sites](CodeAddress code) { return OnlyCallsJava(sites.FunctionAt(code)); }) -
         callers.begin();
}

}  // namespace tracerd::inline stacks
