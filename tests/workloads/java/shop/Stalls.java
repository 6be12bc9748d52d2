package shop;

/** Stalls monitor|collector: two threads that are held up for that cause, until they are killed. */
public final class Stalls {
  private static final Object CART = new Object();

  static void checkOut() throws InterruptedException {
    synchronized (CART) {
      Thread.sleep(20);
    }
    Thread.sleep(1);
  }

  static void repeat(boolean collects) {
    try {
      while (true) {
        if (collects) {
          System.gc();
        } else {
          checkOut();
        }
      }
    } catch (InterruptedException unused) {
      Thread.currentThread().interrupt();
    }
  }

  public static void main(String[] args) {
    boolean collects = args[0].equals("collector");
    new Thread(() -> repeat(collects), "shopper").start();
    System.out.println("ready");
    repeat(collects);
  }
}
