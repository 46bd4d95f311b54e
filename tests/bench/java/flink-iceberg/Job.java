import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.iceberg.DistributionMode;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.*;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Source, decoder and writer in one chain, with object reuse and no shuffle, into Iceberg's exactly-once sink.
 * Arguments: BROKERS TOPIC CATALOG_URL TABLE
 */
public class Job {
  public static void main(String[] args) throws Exception {
    var local = Configuration.fromMap(Map.of("restart-strategy.type", "none", "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1", "taskmanager.bind-host", "127.0.0.1"));
    var env = StreamExecutionEnvironment.getExecutionEnvironment(local).setParallelism(2).enableCheckpointing(60_000);
    env.getConfig().enableObjectReuse();
    var source = KafkaSource.<byte[]>builder().setBootstrapServers(args[0]).setTopics(args[1])
        .setStartingOffsets(OffsetsInitializer.earliest()).setBounded(OffsetsInitializer.latest())
        .setProperty("max.poll.records", "10000").setProperty("isolation.level", "read_committed")
        .setValueOnlyDeserializer(new Bytes()).build();
    var loader = loader(args[2], args[3]);
    loader.open();
    var table = loader.loadTable();
    var rows = env.fromSource(source, WatermarkStrategy.noWatermarks(), "payments")
        .map(new PaymentDecoder(), InternalTypeInfo.of(FlinkSchemaUtil.convert(table.schema())));
    IcebergSink.forRowData(rows).table(table).tableLoader(loader)
        .distributionMode(DistributionMode.NONE).writeParallelism(2).append();
    env.execute();
  }

  static TableLoader loader(String url, String table) {
    var hadoop = new org.apache.hadoop.conf.Configuration();
    // Hadoop's default for a disk also computes checksums, and writes them to a second file.
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var catalog = CatalogLoader.rest("bench", hadoop, Map.of("uri", url, "rest-metrics-reporting-enabled", "false"));
    return TableLoader.fromCatalog(catalog, TableIdentifier.parse(table));
  }

  static class Bytes extends AbstractDeserializationSchema<byte[]> {
    public byte[] deserialize(byte[] message) { return message; }
  }
}
