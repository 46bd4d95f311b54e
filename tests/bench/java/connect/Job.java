import static java.util.Map.entry;

import java.util.*;
import java.util.concurrent.*;
import org.apache.iceberg.events.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.connect.cli.ConnectStandalone;
import org.apache.kafka.connect.runtime.Herder;
import org.apache.kafka.connect.runtime.rest.entities.ConnectorInfo;
import org.apache.kafka.connect.util.FutureCallback;

/**
 * One standalone Connect worker with two tasks of Iceberg's sink, which exits once the table holds the whole topic.
 * Arguments: BROKERS TOPIC CATALOG_URL TABLE CONTROL_TOPIC SCRATCH_FOLDER
 */
public class Job {
  /** The sink commits only by the clock, so a run ends by waiting for up to this long. */
  static final int COMMIT_MS = 10_000;
  static final int DEADLINE_SECONDS = 3_600;

  public static void main(String[] args) {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    int status = 0;
    try {
      run(args[0], args[1], args[2], args[3], args[4], args[5]);
    } catch (Throwable e) {
      e.printStackTrace();
      status = 1;
    }
    // Connect has no end of its own, and its shutdown is no part of the job.
    Runtime.getRuntime().halt(status);
  }

  static void run(String brokers, String topic, String url, String table, String controlTopic, String scratch) throws Exception {
    long records = recordsIn(brokers, topic);
    var landed = new CountDownLatch(1);
    // The sink's coordinator commits in this process, so nothing has to poll the catalog.
    Listeners.register(commit -> {
      if (Long.parseLong(commit.summary().get("total-records")) >= records) landed.countDown();
    }, CreateSnapshotEvent.class);

    // The consumer group is named after the connector, so a new name starts from the beginning.
    String name = "sink-" + UUID.randomUUID();
    var herder = new ConnectStandalone().startConnect(new HashMap<>(worker(brokers, scratch))).herder();
    var created = new FutureCallback<Herder.Created<ConnectorInfo>>();
    herder.putConnectorConfig(name, connector(name, brokers, topic, url, table, controlTopic), false, created);
    created.get();
    for (int waited = 0; !landed.await(1, TimeUnit.SECONDS); waited++) {
      if (waited == DEADLINE_SECONDS) throw new TimeoutException("the table does not hold " + records + " records");
      for (var task : herder.connectorStatus(name).tasks()) {
        if (task.state().equals("FAILED")) throw new IllegalStateException(task.trace());
      }
    }
  }

  static Map<String, String> worker(String brokers, String scratch) {
    return Map.ofEntries(
        entry("bootstrap.servers", brokers),
        entry("listeners", "http://127.0.0.1:0"),
        entry("plugin.discovery", "service_load"),
        entry("offset.storage.file.filename", scratch + "/connect.offsets"),
        // An idle task answers the coordinator only this often.
        entry("offset.flush.interval.ms", "1000"),
        entry("key.converter", "org.apache.kafka.connect.converters.ByteArrayConverter"),
        entry("value.converter", PaymentConverter.class.getName()),
        entry("consumer.max.poll.records", "10000"),
        entry("consumer.isolation.level", "read_committed"));
  }

  static Map<String, String> connector(String name, String brokers, String topic, String url, String table, String controlTopic) {
    return Map.ofEntries(
        entry("name", name),
        entry("connector.class", "org.apache.iceberg.connect.IcebergSinkConnector"),
        entry("tasks.max", "2"),
        entry("topics", topic),
        entry("iceberg.tables", table),
        entry("iceberg.catalog.type", "rest"),
        entry("iceberg.catalog.uri", url),
        entry("iceberg.catalog.rest-metrics-reporting-enabled", "false"),
        // Hadoop's default for a disk also computes checksums, and writes them to a second file.
        entry("iceberg.hadoop.fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"),
        entry("iceberg.kafka.bootstrap.servers", brokers),
        entry("iceberg.control.topic", controlTopic),
        entry("iceberg.control.commit.interval-ms", String.valueOf(COMMIT_MS)));
  }

  static long recordsIn(String brokers, String topic) {
    try (var consumer = Join.consumer(brokers, List.of(new TopicPartition(topic, 0)))) {
      var partitions = consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
      return consumer.endOffsets(partitions).values().stream().mapToLong(Long::longValue).sum();
    }
  }
}
