import hexcast.Answer;
import hexcast.Chat;
import hexcast.ChatOptions;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/**
 * Answers each line of its input. After `make install PREFIX=DIR`:
 *
 * <pre>
 * java -cp DIR/share/java/hexcast.jar -Djava.library.path=DIR/lib ChatExample.java BUNDLE [QNN_FOLDER [MAX_TOKENS]]
 * </pre>
 */
public final class ChatExample {
  public static void main(String[] arguments) throws IOException {
    ChatOptions options = new ChatOptions();
    options.qnnLibraries = arguments.length > 1 ? arguments[1] : null;
    options.temperature = 0;
    long maxTokens = arguments.length > 2 ? Long.parseLong(arguments[2]) : 0;

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    try (Chat chat = new Chat(arguments[0], options)) {
      for (String line; (line = input.readLine()) != null;) {
        Answer answer = chat.send(line, maxTokens, text -> {
          output.print(text);
          return true;
        });
        output.println();
        System.err.printf("[%d tokens in %.0f ms]%n", answer.tokens, answer.decodeMs);
      }
    }
  }
}
