import java.io.IOException;
import java.time.*;
import java.util.*;
import org.apache.avro.io.*;
import org.apache.avro.util.Utf8;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/**
 * Decodes a payment straight into a map, with no Avro record in between. The sink takes a map as it takes a Struct,
 * which would validate each value. Connect converts a whole batch before it hands it on, so no map can be reused.
 */
public class PaymentConverter implements Converter {
  private static final int FIELDS = Join.PAYMENT.getFields().size();

  private final Utf8 buffer = new Utf8();
  private BinaryDecoder in;

  public void configure(Map<String, ?> options, boolean isKey) {}

  public byte[] fromConnectData(String topic, Schema schema, Object value) { throw new UnsupportedOperationException(); }

  public SchemaAndValue toConnectData(String topic, byte[] message) {
    in = DecoderFactory.get().binaryDecoder(message, in);
    try {
      return new SchemaAndValue(null, payment());
    } catch (IOException e) {
      throw new DataException(e);
    }
  }

  private Map<String, Object> payment() throws IOException {
    var payment = HashMap.<String, Object>newHashMap(FIELDS);
    payment.put("id", in.readLong());
    payment.put("account_id", in.readLong());
    payment.put("ts", Instant.ofEpochMilli(in.readLong()).atOffset(ZoneOffset.UTC));
    payment.put("kind", text());
    payment.put("amount", in.readDouble());
    payment.put("currency", text());
    payment.put("merchant", text());
    payment.put("mcc", in.readInt());
    payment.put("trace", text());
    payment.put("note", in.readIndex() == 0 ? null : text());
    payment.put("ok", in.readBoolean());
    payment.put("city", text());
    payment.put("agent", text());
    payment.put("tags", texts());
    return payment;
  }

  private String text() throws IOException { return in.readString(buffer).toString(); }

  private List<String> texts() throws IOException {
    var items = new ArrayList<String>();
    for (long block = in.readArrayStart(); block > 0; block = in.arrayNext()) {
      for (long item = 0; item < block; item++) items.add(text());
    }
    return items;
  }
}
