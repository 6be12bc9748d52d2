// arm64 functions with frames of many kinds, to be read on any host, and never run.
// clang-format off
// flags: clang-22 --target=aarch64-linux-gnu -shared -fPIC -nostdlib -fuse-ld=lld -fomit-frame-pointer -fasynchronous-unwind-tables -mbranch-protection=standard -Wno-unused-command-line-argument
// clang-format on
long work(long value);
void fill(void* room);
double scale(double value);
_Noreturn void fail(void);

long leaf(long a, long b) { return a * b + 1; }

long keeps_registers(long a, long b, long c) { return work(a) + work(b) * work(c) + a * b * c; }

long returns_early(long a) { return a < 0 ? 0 : work(work(a)) + a; }

long calls_tail(long a) { return work(work(a) + a); }

long never_returns(long a) {
  work(a);
  fail();
}

double keeps_doubles(double a, double b) { return scale(a) * scale(b) + a; }

long has_a_large_frame(long a) {
  char room[70000];
  fill(room);
  return room[a];
}

long allocates(long size) {
  char room[size];
  fill(room);
  return room[0] + work(size);
}
