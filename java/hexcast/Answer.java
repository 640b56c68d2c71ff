package hexcast;

/** The fields are those of hexcast_answer in hexcast/runtime.h. */
public final class Answer {
  public final String text;
  public final long tokens;
  public final long steps;
  public final long promptTokens;
  public final long evictedTokens;
  public final boolean isCut;
  public final boolean isCancelled;
  public final double prefillMs;
  public final double decodeMs;

  Answer(byte[] text, long tokens, long steps, long promptTokens, long evictedTokens, boolean isCut,
      boolean isCancelled, double prefillMs, double decodeMs) {
    this.text = Native.text(text);
    this.tokens = tokens;
    this.steps = steps;
    this.promptTokens = promptTokens;
    this.evictedTokens = evictedTokens;
    this.isCut = isCut;
    this.isCancelled = isCancelled;
    this.prefillMs = prefillMs;
    this.decodeMs = decodeMs;
  }
}
