package hexcast;

/** The fields are those of hexcast_chat_options in hexcast/runtime.h. */
public final class ChatOptions extends Options {
  public String systemPrompt = null;
  public double temperature = 0.8;
  public double topP = 0.9;
  public long seed = -1;
  public boolean speculate = false;
  public String draftBundle = null;
  public boolean raw = false;
  public boolean ignoreEos = false;
}
