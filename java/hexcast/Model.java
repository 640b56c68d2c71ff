package hexcast;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A .pte on the NPU. Any thread may use it, and calls take turns. Close it to free the NPU's memory. */
public final class Model implements AutoCloseable {
  private long handle;

  /** The runtime points into these buffers, so they must live as long as the model. */
  private final Map<List<String>, ByteBuffer> buffers = new HashMap<>();

  public Model(String path, Options options) {
    handle = Native.loadModel(Native.bytes(path), Native.bytes(options.qnnLibraries), options.performanceMode);
  }

  /** Loads the remaining bytes of a direct buffer, such as a mapped asset. */
  public Model(ByteBuffer file, Options options) {
    if (!file.isDirect()) {
      throw new IllegalArgumentException("the buffer must be direct");
    }
    handle = Native.loadModelFromMemory(file.slice(), Native.bytes(options.qnnLibraries), options.performanceMode);
  }

  public synchronized List<String> methods() {
    List<String> names = new ArrayList<>();
    for (byte[] name; (name = Native.methodName(handle(), names.size())) != null;) {
      names.add(Native.text(name));
    }
    return names;
  }

  public List<Port> inputs(String method) {
    return ports(method, false);
  }

  public List<Port> outputs(String method) {
    return ports(method, true);
  }

  /**
   * Returns the buffer from which each run reads an input, or into which it writes an output. It is Java's memory, so
   * that it stays valid after the model is closed, and QNN copies it at each run.
   */
  public synchronized ByteBuffer buffer(String method, String port) {
    List<String> key = List.of(method, port);
    if (!buffers.containsKey(key)) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(Math.toIntExact(find(method, port).byteSize));
      Native.bind(handle(), Native.bytes(method), Native.bytes(port), buffer);
      buffers.put(key, buffer);
    }
    return buffers.get(key).duplicate().order(ByteOrder.nativeOrder());
  }

  public synchronized void run(String method) {
    for (Port output : outputs(method)) {
      buffer(method, output.name);
    }
    Native.run(handle(), Native.bytes(method));
  }

  /** Gives the model's changing buffers, such as a recurrent state, their first values. */
  public synchronized void reset() {
    Native.resetModel(handle());
  }

  /** Changes the vote for the NPU's clocks, as when the app goes to the background. The modes are those of Options. */
  public synchronized void setPerformanceMode(int mode) {
    Native.setPerformanceMode(handle(), mode);
  }

  @Override
  public synchronized void close() {
    Native.freeModel(handle);
    handle = 0;
    buffers.clear();
  }

  private long handle() {
    if (handle == 0) {
      throw new IllegalStateException("the model is closed");
    }
    return handle;
  }

  private synchronized List<Port> ports(String method, boolean areOutputs) {
    int index = methods().indexOf(method);
    if (index < 0) {
      throw new IllegalArgumentException("the model has no method " + method + "; choose one of " + methods());
    }
    List<Port> ports = new ArrayList<>();
    for (Port port; (port = Native.port(handle(), index, areOutputs, ports.size())) != null;) {
      ports.add(port);
    }
    return ports;
  }

  private Port find(String method, String name) {
    List<Port> ports = inputs(method);
    ports.addAll(outputs(method));
    for (Port port : ports) {
      if (port.name.equals(name)) {
        return port;
      }
    }
    throw new IllegalArgumentException(method + " has no port " + name);
  }
}
