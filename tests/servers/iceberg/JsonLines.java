import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.HexFormat;
import java.util.Map;
import java.util.UUID;

/** The child's side of harness/iceberg_child.py, with values as harness/iceberg_values.py has them. */
final class JsonLines {
  static final ObjectMapper JSON = new ObjectMapper();

  interface Handler {
    Object answer(JsonNode request) throws Exception;
  }

  private JsonLines() {}

  static void serve(Handler handler) throws IOException {
    var replies = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    System.setOut(System.err); // A library that prints must not spoil a reply.
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    replies.println(JSON.writeValueAsString(Map.of("result", "ready")));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      Map<String, Object> reply;
      try {
        reply = Map.of("result", handler.answer(JSON.readTree(line)));
      } catch (Exception e) {
        e.printStackTrace();
        reply = Map.of("error", withCauses(e));
      }
      replies.println(JSON.writeValueAsString(reply));
    }
    System.exit(0); // Libraries leave threads behind.
  }

  static String withCauses(Throwable error) {
    return error.getCause() == null ? error.toString() : error + ": " + withCauses(error.getCause());
  }

  static Object scalar(Object value) {
    return switch (value) {
      case null -> null;
      case Boolean _, Byte _, Short _, Integer _, Long _, String _ -> value;
      case Float number -> scalar(number.doubleValue());
      case Double number -> Map.of("float", number.toString());
      case BigDecimal number -> Map.of("decimal", number.toPlainString());
      case UUID uuid -> uuid.toString();
      case byte[] bytes -> Map.of("bytes", HexFormat.of().formatHex(bytes));
      case ByteBuffer buffer -> {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.duplicate().get(bytes);
        yield scalar(bytes);
      }
      case LocalDate date -> Map.of("date", date.toString());
      case LocalTime time -> Map.of("time", time.toString());
      case LocalDateTime _, OffsetDateTime _ -> Map.of("timestamp", value.toString());
      case Instant instant -> scalar(instant.atOffset(ZoneOffset.UTC));
      default -> throw new IllegalArgumentException("a value of " + value.getClass());
    };
  }
}
