package hexcast;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.logging.Logger;

/** The functions of hexcast/runtime.h. Texts cross as UTF-8 bytes, as JNI's own encoding differs for emoji. */
final class Native {
  static {
    System.loadLibrary("hexcast_jni");
  }

  private Native() {}

  /** Receives a token's text, and returns whether the answer goes on. */
  interface Sink {
    boolean accept(byte[] text);
  }

  static byte[] bytes(String text) {
    if (text == null) {
      return null;
    }
    if (text.indexOf(0) >= 0) {
      throw new IllegalArgumentException("a text must not hold a null character");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  /** The JNI layer calls this. */
  static void warn(byte[] warning) {
    Logger.getLogger("hexcast").warning(text(warning));
  }

  static native long loadModel(byte[] path, byte[] libraries, int mode);

  static native long loadModelFromMemory(ByteBuffer file, byte[] libraries, int mode);

  static native void freeModel(long model);

  /** Returns null for an index past the end. */
  static native byte[] methodName(long model, int method);

  /** Returns null for an index past the end. */
  static native Port port(long model, int method, boolean isOutput, int index);

  static native void bind(long model, byte[] method, byte[] port, ByteBuffer buffer);

  static native void run(long model, byte[] method);

  static native void resetModel(long model);

  static native void setPerformanceMode(long model, int mode);

  static native long openChat(byte[] bundle, byte[] libraries, int mode, byte[] systemPrompt, double temperature,
      double topP, long seed, boolean speculate, byte[] draftBundle, boolean raw, boolean ignoreEos);

  static native void freeChat(long chat);

  static native Answer send(long chat, byte[] message, long maxTokens, Sink sink);

  static native void cancel(long chat);

  static native void add(long chat, byte[] role, byte[] text);

  static native void attachImage(long chat, ByteBuffer rgb, int width, int height);

  static native void resetChat(long chat, byte[] systemPrompt);
}
