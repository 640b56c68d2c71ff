package hexcast;

import java.nio.ByteBuffer;

/** A chat with the language model of a bundle. Any thread may use it, and calls take turns. */
public final class Chat implements AutoCloseable {
  /** Receives the text of each token, which may be empty. It returns false to cancel the answer. */
  public interface Listener {
    boolean onToken(String text);
  }

  /** This guards the handle for `cancel`, which must not wait for the answer. */
  private final Object handleLock = new Object();

  private long handle;
  private boolean isAnswering = false;
  private volatile boolean isClosing = false;

  public Chat(String bundle, ChatOptions options) {
    handle = Native.openChat(Native.bytes(bundle), Native.bytes(options.qnnLibraries), options.performanceMode,
        Native.bytes(options.systemPrompt), options.temperature, options.topP, options.seed, options.speculate,
        Native.bytes(options.draftBundle), options.raw, options.ignoreEos);
  }

  /** Answers a message on the calling thread, as hexcast_chat_send does. The listener may be null. */
  public synchronized Answer send(String message, long maxTokens, Listener listener) {
    long chat = idleHandle();
    isAnswering = true;
    try {
      return Native.send(chat, Native.bytes(message), maxTokens,
          text -> (listener == null || listener.onToken(Native.text(text))) && !isClosing);
    } finally {
      isAnswering = false;
    }
  }

  /** Adds an image to the next message. `rgb` has the rows from top to bottom, with 3 bytes for each pixel. */
  public synchronized void attachImage(byte[] rgb, int width, int height) {
    if (rgb.length != 3L * width * height) {
      throw new IllegalArgumentException("an image needs 3 bytes for each pixel");
    }
    Native.attachImage(idleHandle(), ByteBuffer.allocateDirect(rgb.length).put(rgb), width, height);
  }

  /** Ends the answer that is being written, from any thread. */
  public void cancel() {
    synchronized (handleLock) {
      Native.cancel(handle);
    }
  }

  /** Adds an earlier message without answering it. The role is "user" or "assistant". */
  public synchronized void add(String role, String text) {
    Native.add(idleHandle(), Native.bytes(role), Native.bytes(text));
  }

  /** Starts a new chat with the loaded model. The system prompt may be null. */
  public synchronized void reset(String systemPrompt) {
    Native.resetChat(idleHandle(), Native.bytes(systemPrompt));
  }

  /** Cancels an answer on another thread, waits for its end, and frees the model. */
  @Override
  public void close() {
    if (Thread.holdsLock(this) && isAnswering) {
      throw new IllegalStateException("a listener can only cancel its chat");
    }
    isClosing = true;
    cancel();
    synchronized (this) {
      synchronized (handleLock) {
        Native.freeChat(handle);
        handle = 0;
      }
    }
  }

  private long idleHandle() {
    if (isClosing || isAnswering) {
      throw new IllegalStateException(isClosing ? "the chat is closed" : "a listener can only cancel its chat");
    }
    return handle;
  }
}
