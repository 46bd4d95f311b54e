#!/usr/bin/env bash
# iceberg.sh STATE_DIR: runs Apache Iceberg's own REST catalog over SQLite, on loopback, in the foreground.
# A restart keeps its tables. STATE_DIR/ready appears once it answers, and holds its URL.
#   ICEBERG_PORT=18190
#   ICEBERG_WAREHOUSE=file://STATE_DIR/warehouse   or hdfs://HOST:PORT/PATH, or s3://BUCKET/PREFIX
#   ICEBERG_S3_ENDPOINT                            that of minio.sh, for tables on S3
# Create one of these to trouble the next commit to a table. It vanishes when a commit has taken it:
#   STATE_DIR/lose-reply   the commit is carried out, and answered with 504
#   STATE_DIR/hold         becomes STATE_DIR/held; the commit waits, for at most two minutes, until you remove that
# STATE_DIR/commits gets a line for each commit: the status that it earned, and the path.
. "$(dirname "$0")/common.sh"
. "$here/iceberg/common.sh"
classes=$(compiled iceberg "$here"/iceberg/*.java)

exec java "${jvm[@]}" -Xmx384m -Dorg.slf4j.simpleLogger.defaultLogLevel="${SERVER_LOG_LEVEL:-warn}" \
  -cp "$classes" Rest "$state" "${ICEBERG_PORT:-18190}" "${ICEBERG_WAREHOUSE:-file://$state/warehouse}"
