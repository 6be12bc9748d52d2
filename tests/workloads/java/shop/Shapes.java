package shop;

import java.util.function.LongUnaryOperator;

/** usage: Shapes SECONDS LIBRARY SHAPE... Gives each kind of stack that much CPU time. */
public final class Shapes {
  interface Item {
    long price(long value);
  }

  static final Item[] ITEMS = {v -> v + 1, v -> v * 3, v -> v ^ 5, v -> v - 7};
  static final long[] FROM = new long[2048];
  static final long[] TO = new long[2048];

  // These are in tests/workloads/java_natives.c.
  static native void spinInC(long steps);

  static native void callBack(long steps);

  static native void spinWithoutWayBack(long steps);

  static native void spoilStack(double seconds);

  static long inner(long steps) {
    return Work.spin(steps); // line of inner
  }

  static long middle(long steps) {
    return inner(steps) + 1; // line of middle
  }

  static void inlined() {
    for (int i = 0; i < 1000; i++) Work.sink += middle(500);
  }

  static void lambda() {
    LongUnaryOperator operator = steps -> Work.spin(steps);
    Work.sink += operator.applyAsLong(200_000);
  }

  // Most of the time goes to prologues, epilogues and the stub that chooses the method.
  static void calls() {
    long value = 0;
    for (int i = 0; i < 100_000; i++) value = ITEMS[i & 3].price(value);
    Work.sink += value;
  }

  static void copy() {
    for (int i = 0; i < 200; i++) System.arraycopy(FROM, 0, TO, 0, FROM.length - i);
  }

  static void jni() {
    for (int i = 0; i < 100; i++) callBack(2000);
  }

  static void calledBack(long steps) {
    spinInC(steps);
  }

  static void cut() {
    for (int i = 0; i < 100; i++) spinWithoutWayBack(10_000);
  }

  static long descend(int depth) {
    return depth == 0 ? Work.spin(20_000) : descend(depth - 1) + 1;
  }

  static void deep() {
    Work.sink += descend(100);
  }

  static class Base {
    long rate() {
      return 1;
    }
  }

  static class Late extends Base {
    @Override
    long rate() {
      return 2;
    }
  }

  // Is compiled while Base has no subclass, and is deoptimised when its callee loads one.
  static long optimist(Base base, String seconds) throws Exception {
    return base.rate() + spoiler(seconds) + base.rate();
  }

  static long spoiler(String seconds) throws Exception {
    if (seconds == null) return 0;
    Class.forName("shop.Shapes$Late");
    for (long end = Work.deadline(seconds); Work.isBefore(end); ) Work.sink += inner(200_000);
    return 1;
  }

  static void deoptimised(String seconds) throws Exception {
    Base base = new Base();
    for (int i = 0; i < 50_000; i++) Work.sink += optimist(base, null);
    Work.sink += optimist(base, seconds);
  }

  static void sleep() throws InterruptedException {
    for (int i = 0; i < 20; i++) Thread.sleep(10);
  }

  static void virtual() throws Exception {
    Runnable task =
        () -> {
          for (int i = 0; i < 20; i++) {
            Thread.yield();
            Work.sink += middle(200_000);
          }
        };
    // By reflection, since this also compiles for JDK 11.
    ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task))
        .join();
  }

  static void repeat(String shape, String seconds) {
    for (long end = Work.deadline(seconds); Work.isBefore(end); ) {
      switch (shape) {
        case "inlined": inlined(); break;
        case "lambda": lambda(); break;
        case "calls": calls(); break;
        case "copy": copy(); break;
        case "jni": jni(); break;
        case "cut": cut(); break;
        case "deep": deep(); break;
        default: throw new IllegalArgumentException(shape);
      }
    }
  }

  public static void main(String[] args) throws Exception {
    System.load(args[1]);
    Work.waitAtGate();
    for (int i = 2; i < args.length; i++) {
      switch (args[i]) {
        case "deoptimised": deoptimised(args[0]); break;
        case "sleep": sleep(); break;
        case "virtual": for (int j = 0; j < 40; j++) virtual(); break;
        case "garbage": spoilStack(Double.parseDouble(args[0])); break;
        default: repeat(args[i], args[0]);
      }
    }
    Work.linger();
  }
}
