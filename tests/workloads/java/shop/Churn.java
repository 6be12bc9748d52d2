package shop;

import java.nio.charset.StandardCharsets;

/**
 * usage: Churn COUNT MILLISECONDS. Loads that many classes, which differ only in their names, and
 * runs each in a thread of the same name. Each is unloaded before the next is loaded, which so gets
 * the same addresses. To linger, it runs one more, Gen99999, which stays.
 *
 * <p>With 0 milliseconds it keeps all the classes, and then spins until it is killed.
 */
public final class Churn extends ClassLoader {
  static Class<?> load(Churn loader, String template, String name) {
    byte[] bytes = template.replace("Gen00000", name).getBytes(StandardCharsets.ISO_8859_1);
    return loader.defineClass(null, bytes, 0, bytes.length);
  }

  static void runOne(Class<?> type, long nanoseconds) throws Exception {
    String name = type.getSimpleName();
    Thread thread =
        new Thread((Runnable) type.getConstructor(long.class).newInstance(nanoseconds), name);
    thread.start();
    thread.join();
  }

  public static void main(String[] args) throws Exception {
    byte[] bytes = Churn.class.getResourceAsStream("Gen00000.class").readAllBytes();
    String template = new String(bytes, StandardCharsets.ISO_8859_1);
    long nanoseconds = Long.parseLong(args[1]) * 1_000_000;
    Churn keeper = new Churn();
    for (int i = 1; i <= Integer.parseInt(args[0]); i++) {
      String name = String.format("Gen%05d", i);
      if (nanoseconds == 0) {
        load(keeper, template, name);
      } else {
        runOne(load(new Churn(), template, name), nanoseconds);
        System.gc();
      }
    }
    Class<?> last = load(keeper, template, "Gen99999");
    while (Work.lingers()) runOne(last, 10_000_000);
    if (nanoseconds != 0) return;
    System.out.println("ready");
    while (keeper != null) Work.sink += Work.spin(1_000_000);
  }
}
