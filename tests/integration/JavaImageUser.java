import hexcast.Chat;
import hexcast.ChatOptions;
import java.nio.file.Files;
import java.nio.file.Path;

/** Asks about each image in a new chat, and prints the answers: QNN_FOLDER BUNDLE WIDTH HEIGHT RGB_FILE... */
public final class JavaImageUser {
  public static void main(String[] arguments) throws Exception {
    ChatOptions options = new ChatOptions();
    options.qnnLibraries = arguments[0];
    options.temperature = 0;
    try (Chat chat = new Chat(arguments[1], options)) {
      for (int i = 4; i < arguments.length; ++i) {
        byte[] rgb = Files.readAllBytes(Path.of(arguments[i]));
        chat.attachImage(rgb, Integer.parseInt(arguments[2]), Integer.parseInt(arguments[3]));
        System.out.write((chat.send("which chips?", 8, null).text + "\n").getBytes("UTF-8"));
        chat.reset(null);
      }
    }
  }
}
