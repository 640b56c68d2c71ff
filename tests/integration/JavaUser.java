import hexcast.Answer;
import hexcast.Chat;
import hexcast.ChatOptions;
import hexcast.HexcastException;
import hexcast.Model;
import hexcast.Options;
import hexcast.Port;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;

/** Uses each part of the Java classes, for test_app_runtime.py: JavaUser QNN PTE INPUTS OUTPUTS BUNDLE */
public final class JavaUser {
  public static void main(String[] arguments) throws IOException {
    ChatOptions options = new ChatOptions();
    options.qnnLibraries = arguments[0];
    runModel(Path.of(arguments[1]), Path.of(arguments[2]), Path.of(arguments[3]), options);
    options.ignoreEos = true;
    try (Chat chat = new Chat(arguments[4], options)) {
      interrupt(chat);
    }
  }

  private static void runModel(Path pte, Path inputs, Path outputs, Options options) throws IOException {
    Model model;
    try (FileChannel file = FileChannel.open(pte)) {
      model = new Model(file.map(FileChannel.MapMode.READ_ONLY, 0, file.size()), options);
    }
    System.out.println(model.methods());
    for (Port port : model.inputs("forward")) {
      System.out.println(port.name + " " + port.dtype + " " + Arrays.toString(port.shape));
    }
    try (FileChannel from = FileChannel.open(inputs);
        FileChannel to = FileChannel.open(outputs, StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
      while (from.position() < from.size()) {
        for (Port port : model.inputs("forward")) {
          from.read(model.buffer("forward", port.name));
        }
        System.gc();
        model.setPerformanceMode(8);
        model.run("forward");
        for (Port port : model.outputs("forward")) {
          ByteBuffer buffer = model.buffer("forward", port.name);
          to.write(buffer);
        }
      }
    }
    model.close();
    model.close();
    try {
      model.run("forward");
    } catch (IllegalStateException error) {
      System.out.println(error.getMessage());
    }
    try {
      new Model("absent.pte", options).close();
    } catch (HexcastException error) {
      System.out.println(error.status + " " + error.getMessage());
    }
  }

  private static void interrupt(Chat chat) {
    AtomicInteger count = new AtomicInteger();
    Answer answer = chat.send("a", 0, text -> count.incrementAndGet() < 3);
    System.out.println((answer.isCancelled ? "cancelled after " : "ended after ") + answer.tokens + " tokens");
    try {
      chat.send("b", 0, text -> { throw new IllegalStateException("the listener failed"); });
    } catch (IllegalStateException error) {
      System.out.println(error.getMessage());
    }
    chat.reset("Be brief.");
    System.out.println("the next answer has " + chat.send("c", 2, null).tokens + " tokens");
    answer = chat.send("d", 0, text -> CompletableFuture.runAsync(chat::cancel).join() == null);
    System.out.println("cancelled by another thread: " + answer.isCancelled);
    chat.add("user", "x".repeat(200));
    System.out.println("evicted: " + (chat.send("e", 1, null).evictedTokens > 100));
  }
}
