package shop;

/** The class that Churn loads under many names. */
public final class Gen00000 implements Runnable {
  private final long nanoseconds;

  public Gen00000(long nanoseconds) {
    this.nanoseconds = nanoseconds;
  }

  static long step(long value) {
    for (int i = 0; i < 200; i++) value = value * 31 + (value >>> 7);
    return value;
  }

  @Override
  public void run() {
    for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end; ) {
      Work.sink += step(end);
    }
  }
}
