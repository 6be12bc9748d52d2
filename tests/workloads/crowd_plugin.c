// Two libraries of one size, so that the second is loaded where the first was.
// flags: -shared -fPIC -DSPIN=first_spin
// variant crowd_other_plugin: -shared -fPIC -DSPIN=other_spin

__attribute__((noinline)) void SPIN(void) {
  for (volatile int i = 0; i < 200000; ++i) {
  }
}

void run_plugin(void) {
  SPIN();
  __asm__ volatile("");
}
