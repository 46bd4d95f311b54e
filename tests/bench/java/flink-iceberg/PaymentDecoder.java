import java.io.IOException;
import java.util.ArrayList;
import org.apache.avro.io.*;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.table.data.*;

/** Decodes a payment straight into one reused row, with no Avro record in between. Text stays in UTF-8. */
class PaymentDecoder extends RichMapFunction<byte[], RowData> {
  private transient GenericRowData row;
  private transient BinaryDecoder in;

  public void open(OpenContext context) { row = new GenericRowData(Join.PAYMENT.getFields().size()); }

  public RowData map(byte[] message) throws IOException {
    in = DecoderFactory.get().binaryDecoder(message, in);
    row.setField(0, in.readLong()); // id
    row.setField(1, in.readLong()); // account_id
    row.setField(2, TimestampData.fromEpochMillis(in.readLong())); // ts
    row.setField(3, text()); // kind
    row.setField(4, in.readDouble()); // amount
    row.setField(5, text()); // currency
    row.setField(6, text()); // merchant
    row.setField(7, in.readInt()); // mcc
    row.setField(8, text()); // trace
    row.setField(9, in.readIndex() == 0 ? null : text()); // note
    row.setField(10, in.readBoolean()); // ok
    row.setField(11, text()); // city
    row.setField(12, text()); // agent
    row.setField(13, texts()); // tags
    return row;
  }

  /** In an array of its own, which the Parquet writer then takes without a copy. */
  private StringData text() throws IOException {
    var bytes = new byte[in.readInt()];
    in.readFixed(bytes);
    return StringData.fromBytes(bytes);
  }

  private ArrayData texts() throws IOException {
    var items = new ArrayList<StringData>();
    for (long block = in.readArrayStart(); block > 0; block = in.arrayNext()) {
      for (long item = 0; item < block; item++) items.add(text());
    }
    return new GenericArrayData(items.toArray());
  }
}
