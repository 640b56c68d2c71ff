package hexcast;

/** An input or an output of a method. The fields are those of hexcast_port in hexcast/runtime.h. */
public final class Port {
  public enum DType { BOOL, UINT8, INT8, UINT16, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 }

  public final String name;
  public final DType dtype;
  public final long[] shape;
  public final long byteSize;
  public final float scale;
  public final int zeroPoint;

  Port(byte[] name, int dtype, long[] shape, long byteSize, float scale, int zeroPoint) {
    this.name = Native.text(name);
    this.dtype = DType.values()[dtype];
    this.shape = shape;
    this.byteSize = byteSize;
    this.scale = scale;
    this.zeroPoint = zeroPoint;
  }
}
