// A bound that the verifier can follow.
#pragma once

// Lowers a 64-bit variable to a constant. Written in C, the compiler may check one copy of the
// value and use another, which the verifier refuses.
#define LIMIT(variable, most) \
  asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(variable) : "i"(most))
