//! The topology's keys as a JSON Schema, so that editors complete and explain them. Only the parser judges a file.

use serde_json::{Map, Value, json};

use crate::formats::{COMPRESSIONS, FRAMINGS, OUTPUTS, PACKINGS, Role, inputs_for};

/// A key, what it takes, and what it means.
type Key = (&'static str, Value, &'static str);

pub fn json_schema() -> Value {
    let mut root = section(
        &["kafka", "pipelines"],
        vec![
            ("kafka", kafka(), "The cluster to read"),
            ("registry", registry(), "A Confluent-compatible schema registry"),
            ("catalog", catalog(), "An Iceberg REST catalog. Without one, tables lie in their outputs' folders"),
            ("runtime", runtime(), "Limits of the whole process"),
            ("s3", s3(), "Overrides what the AWS tools would find"),
            ("hdfs", hdfs(), "Overrides what Hadoop's tools would find"),
            ("hbase", hbase(), "The login for every `offset_store`"),
            ("tables", named(table()), "Topics that joins look up, by name"),
            ("pipelines", named(pipeline()), "Topics to land, by name"),
        ],
    );
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("Hogshead topology");
    root
}

fn section(required: &[&str], keys: Vec<Key>) -> Value {
    let properties = keys.into_iter().map(|(name, mut takes, meaning)| {
        takes["description"] = meaning.into();
        (name.to_owned(), takes)
    });
    let properties: Map<_, _> = properties.collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn named(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn texts() -> Value {
    json!({ "type": ["string", "array"], "items": text() })
}

/// Numbers and booleans may be text, since they may come from variables.
fn or_text(kind: &str) -> Value {
    json!({ "type": [kind, "string"] })
}

fn choice(words: &[&str]) -> Value {
    json!({ "anyOf": [{ "enum": words }, { "type": "string", "pattern": "\\$\\{" }] })
}

fn free() -> Value {
    json!({ "type": "object" })
}

fn kafka() -> Value {
    let keys = vec![
        ("brokers", texts(), "host:port, separated by commas or as a list"),
        ("options", free(), "Client options, under librdkafka's names"),
    ];
    section(&["brokers"], keys)
}

fn http_login() -> Vec<Key> {
    vec![
        ("user", text(), "For basic authentication"),
        ("password", text(), "Best given as ${VARIABLE} or ${file:PATH}"),
        ("ca_file", text(), "PEM certificates to trust beside the system's"),
    ]
}

fn keytab() -> Vec<Key> {
    vec![("principal", text(), "A Kerberos principal, with `keytab`"), ("keytab", text(), "The principal's keytab")]
}

fn registry() -> Value {
    let keys = vec![("url", text(), "http:// or https://"), ("token", text(), "A bearer token")];
    section(&["url"], [keys, http_login()].concat())
}

fn catalog() -> Value {
    let keys = vec![
        ("url", text(), "http:// or https://"),
        ("warehouse", text(), "For a catalog that has several"),
        ("token", text(), "A bearer token"),
        ("client_id", text(), "For OAuth, with `client_secret`"),
        ("client_secret", text(), "Best given as ${VARIABLE} or ${file:PATH}"),
        ("scope", text(), "For OAuth. Default: catalog"),
        ("token_url", text(), "For OAuth. Default: the catalog's v1/oauth/tokens"),
        ("sigv4", text(), "The AWS service to sign for, such as glue or s3tables"),
        ("region", text(), "The region to sign for. Default: as for S3"),
        ("vended_credentials", or_text("boolean"), "Whether to ask it for each table's S3 credentials. Default: true"),
    ];
    section(&["url"], [keys, http_login()].concat())
}

fn runtime() -> Value {
    let pauses = vec![("first", text(), "Default: 100ms"), ("longest", text(), "Default: 10s")];
    let keys = vec![
        ("memory", or_text("integer"), "The limit for the whole process. Default: 1GiB"),
        ("listen", text(), "The address of the HTTP endpoints. Default: 127.0.0.1:9464"),
        ("stall_timeout", text(), "How long a lane may hold work without moving. Default: 5m"),
        ("stop_timeout", text(), "How long the process goes on after SIGTERM. Default: 25s"),
        ("threads", or_text("integer"), "The threads that join and encode. Default: one for each core"),
        ("back_off", section(&[], pauses), "The pause after a failure, which doubles with each further one"),
        ("max_attempts", or_text("integer"), "The failures in a row after which a lane ends the process"),
        ("cache_dir", text(), "Where tables too large for the memory are kept. Default: /var/tmp"),
    ];
    section(&[], keys)
}

fn s3() -> Value {
    let keys = vec![
        ("endpoint", text(), "The URL of an S3-compatible store"),
        ("region", text(), "As in the AWS tools"),
        ("profile", text(), "As in the AWS tools"),
        ("access_key_id", text(), "Static credentials, with `secret_access_key`"),
        ("secret_access_key", text(), "Best given as ${VARIABLE} or ${file:PATH}"),
        ("path_style", or_text("boolean"), "Whether the bucket goes in the path rather than the host name"),
        ("checksums", or_text("boolean"), "False for a store that refuses request checksums"),
        ("encryption", choice(&["s3", "kms", "AES256", "aws:kms"]), "Server-side encryption"),
        ("kms_key", text(), "The key for `kms` encryption"),
        ("storage_class", text(), "Such as STANDARD_IA"),
    ];
    section(&[], keys)
}

fn hdfs() -> Value {
    let keys = vec![
        ("conf_dir", text(), "Instead of HADOOP_CONF_DIR"),
        ("user", text(), "The user, on a cluster without Kerberos"),
        ("options", free(), "Settings under Hadoop's names"),
    ];
    section(&[], [keys, keytab()].concat())
}

fn hbase() -> Value {
    let keys = vec![("kerberos", or_text("boolean"), "True for SPNEGO with the ticket cache")];
    section(&[], [keys, http_login(), keytab()].concat())
}

fn name_from<T>(list: &[(&str, T)]) -> Value {
    choice(&list.iter().map(|(name, _)| *name).collect::<Vec<_>>())
}

/// What tables and pipelines share.
fn input(role: Role) -> Vec<Key> {
    vec![
        ("topic", text(), "The topic to read"),
        ("format", name_from(&inputs_for(role)), "How values are encoded"),
        ("schema", texts(), "An Avro schema's file or its JSON; for protobuf, a .proto file or a descriptor set"),
        ("message", text(), "The Protobuf message's name, if the file has several"),
        ("import_paths", texts(), "Folders in which a .proto file's imports lie"),
        ("protobuf_timestamps", choice(&["ns", "us"]), "The unit of a Timestamp's column. Default: ns"),
        ("unknown_fields", choice(&["dead_letter", "ignore", "add"]), "For JSON with a field that the schema lacks"),
        ("decimals", choice(&["text", "base64"]), "What a quoted decimal is in JSON. Default: text"),
        ("framing", name_from(FRAMINGS), "What names a value's schema. Default: the format's own"),
        (
            "packing",
            json!({ "anyOf": [choice(PACKINGS), { "type": "array", "items": choice(PACKINGS) }] }),
            "How values are packed",
        ),
        ("changes", choice(&["debezium"]), "Reads each message as a change to a row"),
        ("key_format", name_from(&inputs_for(Role::Key)), "How the Kafka key is read"),
        ("key_schema", texts(), "As `schema`, for the key"),
        ("key_message", text(), "As `message`, for the key"),
        ("key_framing", name_from(FRAMINGS), "As `framing`, for the key"),
        ("on_expired", choice(&["continue", "stop"]), "When retention has removed records that were not read yet"),
    ]
}

fn table() -> Value {
    let keys = vec![
        ("key", texts(), "The fields that joins look up. Default: the Kafka key"),
        ("ttl", text(), "A row matches records up to this much younger. Default: for ever"),
        ("history", text(), "How long older versions are kept, for `as_of`"),
        ("valid_from", text(), "The field that says when a version began. Default: its Kafka timestamp"),
        ("snapshot", or_text("boolean"), "Whether the table is saved at the destination. Default: true"),
        ("snapshot_interval", text(), "Default: 5m"),
    ];
    section(&["topic", "format"], [input(Role::Table), keys].concat())
}

fn pipeline() -> Value {
    let commit = vec![("interval", text(), "Default: 5m"), ("file_size", or_text("integer"), "Default: 256MiB")];
    let keys = vec![
        ("topics", texts(), "Several topics, instead of `topic`"),
        ("topic_pattern", text(), "A regular expression that matches whole names, instead of `topic`"),
        ("start", json!({ "examples": ["earliest", "latest"] }), "Or a time. Only for the very first start"),
        ("event_time", text(), "A field. Default: the Kafka timestamp"),
        ("event_time_unit", choice(&["s", "ms", "us", "ns"]), "For a time that is a plain number"),
        ("time_zone", text(), "A name or an offset. Default: UTC"),
        ("destination", text(), "s3://bucket/prefix, hdfs://nameservice/path or a local path"),
        ("offset_store", text(), "hbase://gateway:port/table. Default: beside the data"),
        ("lanes", or_text("integer"), "The groups of partitions that commit on their own. Default: 8"),
        ("commit", section(&[], commit), "A lane commits when its largest file meets either"),
        ("max_rate", text(), "The most to read, such as 50MB/s"),
        ("kafka_metadata", or_text("boolean"), "Adds the field `_kafka`. Default: true"),
        ("on_tombstone", choice(&["dead_letter", "drop"]), "For a message that has no value"),
        ("joins", named(join()), "Each adds a nullable record field of its own name"),
        ("outputs", named(output()), "Each writes a folder of its own name"),
    ];
    section(&["format", "destination", "outputs"], [input(Role::Stream), keys].concat())
}

fn join() -> Value {
    let keys = vec![
        ("table", text(), "Default: the join's name"),
        ("on", texts(), "The fields, or SQL expressions, that match the table's key"),
        ("select", texts(), "Fields of the row. Default: all"),
        ("wait", text(), "How long a record may wait for its row. Default: 0s"),
        ("on_miss", choice(&["keep", "drop", "dead_letter"]), "For a record with no row"),
        ("as_of", text(), "`event_time` or a field: joins the version that was valid then"),
    ];
    section(&["on"], keys)
}

fn output() -> Value {
    let marker = vec![
        ("lateness", text(), "How far the watermark must be past a folder's end. Default: 0s"),
        ("idle", text(), "How long a quiet partition holds the watermark back. Default: 10m"),
        ("late_folder", text(), "Where records go that come after their folder was marked"),
    ];
    let mut marker = section(&[], marker);
    marker["type"] = json!(["object", "boolean", "string"]);
    let keys = vec![
        ("path", text(), "Its folders. Default: day={event_time:%Y-%m-%d}"),
        ("format", name_from(OUTPUTS), "Default: avro"),
        ("compression", name_from(COMPRESSIONS), "Default: snappy; for jsonl, none; for iceberg, zstd"),
        ("where", or_text("object"), "What a record must meet: SQL, or fields and their values"),
        ("select", texts(), "The only columns that are written: fields, or SQL with `as` and a name"),
        ("exclude", texts(), "Fields that are never written"),
        ("unnest", text(), "An array: one row is written for each element"),
        ("success_marker", marker, "Writes _SUCCESS into each folder once its time has passed"),
        ("table", text(), "For iceberg: namespace.name, which may hold {fields}"),
        ("partition", texts(), "For iceberg: columns and transforms, such as day(ts). Default: the event time's day"),
        ("format_version", or_text("integer"), "For iceberg: 2 or 3. Default: 2"),
        ("upkeep", or_text("boolean"), "For iceberg: expires, merges and compacts. Default: true"),
    ];
    section(&[], keys)
}
