package hexcast;

/** A failure of the runtime. */
public final class HexcastException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The hexcast_status of hexcast/runtime.h. */
  public final int status;

  HexcastException(int status, byte[] message) {
    super(Native.text(message));
    this.status = status;
  }
}
