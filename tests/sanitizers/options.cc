// The sanitizers' settings. They are built in, so they hold whatever a program's environment is.

// The runtimes look for these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

// A failed assertion of the standard library, and any other abort, becomes a report too. The exit
// status is one that no program of ours gives.
const char* __asan_default_options() {
  return "exitcode=66:handle_abort=1:handle_sigill=1:check_initialization_order=1";
}

const char* __ubsan_default_options() { return "exitcode=66:print_stacktrace=1"; }

// Without the last, each program would sleep for a second as it exits.
const char* __tsan_default_options() {
  return "handle_abort=1:second_deadlock_stack=1:atexit_sleep_ms=0";
}

// gRPC orders its own memory with atomics that are not instrumented, so its calls of malloc, memcpy
// and close would look like races, as would those that Abseil and OpenSSL make for it.
// thread_order.cc supplies the order that it gives to our code.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_strings.so\n"
         "called_from_lib:libabsl_time.so\n"
         "called_from_lib:libabsl_time_zone.so\n"
         "called_from_lib:libcrypto.so\n"
         "called_from_lib:libssl.so\n";
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
