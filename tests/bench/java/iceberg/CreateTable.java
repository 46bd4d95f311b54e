import static org.apache.iceberg.types.Types.NestedField.*;

import java.io.IOException;
import java.util.Map;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.types.Types.*;

/** Creates the table that a peer appends to, and its namespace. Arguments: CATALOG_URL TABLE */
public class CreateTable {
  /** The fields of payment.avsc, in its order. Required columns are the cheapest to write. */
  static final Schema PAYMENT = new Schema(
      required(1, "id", LongType.get()),
      required(2, "account_id", LongType.get()),
      required(3, "ts", TimestampType.withZone()),
      required(4, "kind", StringType.get()),
      required(5, "amount", DoubleType.get()),
      required(6, "currency", StringType.get()),
      required(7, "merchant", StringType.get()),
      required(8, "mcc", IntegerType.get()),
      required(9, "trace", StringType.get()),
      optional(10, "note", StringType.get()),
      required(11, "ok", BooleanType.get()),
      required(12, "city", StringType.get()),
      required(13, "agent", StringType.get()),
      required(14, "tags", ListType.ofRequired(15, StringType.get())));

  public static void main(String[] args) throws IOException {
    var name = TableIdentifier.parse(args[1]);
    var properties = Map.of("format-version", "2", "write.parquet.compression-codec", "zstd",
        "write.parquet.compression-level", String.valueOf(Join.ZSTD_LEVEL));
    try (var catalog = Catalogs.open(args[0])) {
      catalog.createNamespace(name.namespace());
      catalog.createTable(name, PAYMENT, PartitionSpec.builderFor(PAYMENT).day("ts").build(), properties);
    }
  }
}
