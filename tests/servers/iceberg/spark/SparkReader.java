import java.io.IOException;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.jdk.javaapi.CollectionConverters;

/** A local Spark with Iceberg's extensions. A request is {"sql": TEXT}. */
public class SparkReader {
  static void main() throws IOException {
    SparkSession spark = SparkSession.builder()
        .master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.log.level", "WARN")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.session.timeZone", "UTC")
        // java.sql's dates and times are Julian before 1582.
        .config("spark.sql.datetime.java8API.enabled", "true")
        .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        .getOrCreate();
    JsonLines.serve(request ->
        spark.sql(request.get("sql").asText()).collectAsList().stream().map(SparkReader::encode).toList());
  }

  static Object encode(Object value) {
    return switch (value) {
      case Row row -> {
        Map<String, Object> fields = new LinkedHashMap<>();
        String[] names = row.schema().fieldNames();
        for (int i = 0; i < names.length; i++) fields.put(names[i], encode(row.get(i)));
        yield Map.of("struct", fields);
      }
      case scala.collection.Seq<?> list -> CollectionConverters.asJava(list).stream().map(SparkReader::encode).toList();
      case scala.collection.Map<?, ?> map -> {
        var entries = CollectionConverters.asJava(map).entrySet().stream();
        yield Map.of("map", entries.map(e -> Arrays.asList(encode(e.getKey()), encode(e.getValue()))).toList());
      }
      case null, default -> JsonLines.scalar(value);
    };
  }
}
