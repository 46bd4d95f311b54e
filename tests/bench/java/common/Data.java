import java.io.*;
import java.time.LocalDate;
import java.util.*;
import java.util.stream.IntStream;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;

/** The benchmark's records. Each is a function of its id, so that a check can make any one again. */
final class Data {
  static final int ACCOUNTS = Integer.getInteger("accounts"), REGIONS = 8;
  static final long DAY_MS = 86_400_000, START_MS = LocalDate.of(2026, 9, 22).toEpochDay() * DAY_MS;
  private static final String[] KINDS = {"purchase", "refund", "transfer"};
  /** The schema of a job that only copies its records, or null for payments. */
  static final Schema SHAPE = shape(System.getProperty("shape"));
  private static final List<String> LATIN = words('a'), GREEK = words('\u03b1');

  static GenericRecord account(long id) {
    return of(Join.ACCOUNT, id, "Account holder " + id, "region-" + id % REGIONS, (int) (id % 5));
  }

  static long accountId(long payment) { return new SplittableRandom(payment).nextInt(ACCOUNTS); }

  /** A topic of any size spans two days. */
  static long time(long payment, long count) { return START_MS + payment * 2 * DAY_MS / count; }

  static GenericRecord payment(long id, long count) {
    var random = new SplittableRandom(~id);
    var hex = HexFormat.of();
    var tags = new ArrayList<String>();
    for (int left = random.nextInt(4); left > 0; left--) tags.add("tag" + random.nextInt(50));
    return of(Join.PAYMENT, id, accountId(id), time(id, count), KINDS[random.nextInt(3)], random.nextInt(100_000) / 100.0,
        "EUR", "Merchant number " + random.nextInt(20_000), random.nextInt(9_000),
        hex.toHexDigits(random.nextLong()) + hex.toHexDigits(random.nextLong()),
        random.nextBoolean() ? "invoice " + random.nextInt(1 << 20) + " for services rendered" : null,
        true, "City " + random.nextInt(500),
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/" + random.nextInt(40) + ".0 Safari/537.36", tags);
  }

  static GenericRecord shaped(long id) {
    var record = (GenericRecord) draw(SHAPE, new SplittableRandom(~id));
    record.put("id", id);
    return record;
  }

  private static Object draw(Schema schema, SplittableRandom random) {
    int count = schema.getObjectProp("count") instanceof Integer given ? given : 0;
    int bits = schema.getObjectProp("bits") instanceof Integer given ? given : 1;
    return switch (schema.getType()) {
      case RECORD -> of(schema, schema.getFields().stream().map(field -> draw(field.schema(), random)).toArray());
      case ARRAY -> IntStream.range(0, count).mapToObj(item -> draw(schema.getElementType(), random)).toList();
      case UNION -> random.nextInt(4) == 0 ? null : draw(schema.getTypes().get(1), random);
      case LONG -> random.nextLong(1L << bits);
      case INT -> random.nextInt(1 << bits);
      case DOUBLE -> random.nextInt(100_000) / 100.0;
      case BOOLEAN -> random.nextBoolean();
      case STRING -> text(schema.getProp("text"), count, random);
      default -> throw new IllegalArgumentException(schema.toString());
    };
  }

  private static String text(String style, int count, SplittableRandom random) {
    if (style.equals("choice")) return "label-" + random.nextInt(count);
    var text = new StringBuilder();
    if (style.equals("hex")) {
      while (text.length() < count) text.append(HexFormat.of().toHexDigits(random.nextInt()));
      return text.toString();
    }
    var words = style.equals("latin") ? LATIN : GREEK;
    // As in a language, a word's frequency falls with its rank.
    for (int left = count; left > 0; left--) text.append(words.get(random.nextInt(2 << random.nextInt(12)))).append(' ');
    return text.toString();
  }

  private static List<String> words(char firstLetter) {
    var random = new SplittableRandom(1);
    return IntStream.range(0, 4096).mapToObj(rank -> random.ints(random.nextInt(2, 9), firstLetter, firstLetter + 24).toArray())
        .map(letters -> new String(letters, 0, letters.length)).toList();
  }

  private static Schema shape(String file) {
    try {
      return file == null ? null : new Schema.Parser().parse(new File(file));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static GenericRecord of(Schema schema, Object... values) {
    var record = new GenericData.Record(schema);
    for (int i = 0; i < values.length; i++) record.put(i, values[i]);
    return record;
  }
}
