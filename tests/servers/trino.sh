#!/usr/bin/env bash
# trino.sh STATE_DIR: runs Trino, on loopback, in the foreground. Its catalog `hive` has a metastore in files.
# STATE_DIR/ready appears once it takes queries, and holds its URL.
#   TRINO_PORT=18080
#   TRINO_CONNECTOR=hive   or iceberg, which starts with no catalog and takes CREATE CATALOG
. "$(dirname "$0")/common.sh"
use_debians_java
. "$here/trino-install.sh"
install_trino
port=${TRINO_PORT:-18080}
url=http://127.0.0.1:$port

mkdir -p "$state/conf/catalog" "$state/metastore"
cat >"$state/conf/config.properties" <<END
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$port
http-server.log.enabled=false
discovery.uri=$url
web-ui.enabled=false
log.levels-file=$state/conf/log.properties
END
printf '%s\n' {io,Bootstrap}="${SERVER_LOG_LEVEL:-WARN}" >"$state/conf/log.properties"

configure_hive() {
  printf '%s\n' "plugin.dir=$trino_home/plugin" "catalog.config-dir=$state/conf/catalog" >>"$state/conf/config.properties"
  cat >"$state/conf/catalog/hive.properties" <<END
connector.name=hive
hive.metastore=file
hive.metastore.catalog.dir=file://$state/metastore
hive.recursive-directories=true
hive.parquet.time-zone=UTC
hive.s3.endpoint=http://127.0.0.1:$((port + 1))
END
}

configure_iceberg() {
  . "$here/iceberg/trino-install.sh"
  install_trino_iceberg
  printf '%s\n' "plugin.dir=$trino_iceberg" catalog.management=dynamic catalog.store=memory >>"$state/conf/config.properties"
}

"configure_${TRINO_CONNECTOR:-hive}"

while kill -0 $$ 2>/dev/null; do
  if curl -sf -m 5 --noproxy '*' "$url/v1/info" | grep -q '"starting":false'; then echo "$url" >"$state/ready"; break; fi
  sleep 0.5
done &
cd "$state"
# The connector holds Amazon's SDK. A zone other than UTC shows any value that depends on the server's.
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1
exec java "${jvm[@]}" -Xmx1g -Duser.timezone=America/New_York -Dfile.encoding=UTF-8 -Djdk.attach.allowAttachSelf=true \
  -Dconfig=conf/config.properties -cp "$trino_home/lib/*" io.trino.server.TrinoServer
