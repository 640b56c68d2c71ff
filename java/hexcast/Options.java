package hexcast;

/** Where Qualcomm's libraries are, and how fast the NPU runs. */
public class Options {
  /** The folder of libQnnHtp.so. If it is null, the dynamic loader's path is searched, as suits an Android app. */
  public String qnnLibraries = null;

  /** A mode of hexcast/runtime.h. The default is the mode that the file asks for. */
  public int performanceMode = -1;
}
