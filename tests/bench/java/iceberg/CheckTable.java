import java.io.*;
import java.net.URI;
import java.nio.file.Path;
import java.time.*;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.LongStream;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expressions;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.io.LocalInputFile;

/**
 * Reads a whole table with Iceberg's reader, and fails unless each payment is there once and in its day's partition.
 * Every field of one payment in 61 is compared too. Prints the size of the data files. Arguments: CATALOG_URL TABLE RECORDS
 */
public class CheckTable {
  static final int SAMPLE = 61;

  public static void main(String[] args) throws IOException {
    int count = Integer.parseInt(args[2]);
    try (var catalog = Catalogs.open(args[0])) {
      var table = catalog.loadTable(TableIdentifier.parse(args[1]));
      require(TableUtil.formatVersion(table) == 2, "wrong format version", TableUtil.formatVersion(table));
      var partition = table.spec().fields().stream()
          .map(field -> field.transform() + "(" + table.schema().findColumnName(field.sourceId()) + ")").toList();
      require(partition.equals(List.of("day(ts)")), "wrong partition spec", partition);
      rows(table, count);
      System.out.println(files(table, count));
    }
  }

  /** Asks for one day at a time, so that a wrong partition value or wrong bounds of `ts` show. */
  static void rows(Table table, int count) {
    var seen = new AtomicIntegerArray(count);
    LongStream.rangeClosed(dayOf(0, count), dayOf(count - 1, count)).parallel().forEach(day -> {
      long start = day * Data.DAY_MS * 1000, end = start + Data.DAY_MS * 1000;
      var inDay = Expressions.and(Expressions.greaterThanOrEqual("ts", start), Expressions.lessThan("ts", end));
      try (var rows = IcebergGenerics.read(table).where(inDay).reuseContainers().build()) {
        for (var row : rows) payment(row, day, seen);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    });
    for (int id = 0; id < count; id++) require(seen.get(id) == 1, seen.get(id) == 0 ? "lost" : "duplicate", id);
  }

  static void payment(Record row, long day, AtomicIntegerArray seen) {
    int id = Math.toIntExact((Long) row.getField("id"));
    seen.incrementAndGet(id);
    require(day == dayOf(id, seen.length()), "wrong partition", row);
    if (id % SAMPLE != 0) return;
    var sent = Data.payment(id, seen.length());
    sent.put("ts", Instant.ofEpochMilli((Long) sent.get("ts")).atOffset(ZoneOffset.UTC));
    for (var field : Join.PAYMENT.getFields()) {
      require(Objects.equals(row.getField(field.name()), sent.get(field.pos())), "wrong value of " + field.name(), row);
    }
  }

  /** Their size in bytes, once all are found to be Parquet with zstd, and to hold no rows but those that were read. */
  static long files(Table table, int count) throws IOException {
    long bytes = 0, rows = 0;
    try (var tasks = table.newScan().planFiles()) {
      for (var task : tasks) {
        var file = task.file();
        try (var parquet = ParquetFileReader.open(new LocalInputFile(Path.of(URI.create(file.location()).getPath())))) {
          var codec = parquet.getRowGroups().getFirst().getColumns().getFirst().getCodec();
          require(codec == CompressionCodecName.ZSTD, "wrong codec", file.location());
        }
        bytes += file.fileSizeInBytes();
        rows += file.recordCount();
      }
    }
    require(rows == count, "wrong count of rows in the manifests", rows);
    return bytes;
  }

  static long dayOf(int id, int count) { return Data.time(id, count) / Data.DAY_MS; }

  static void require(boolean holds, String anomaly, Object found) {
    if (!holds) throw new AssertionError(anomaly + ": " + found);
  }
}
