#!/usr/bin/env bash
# iceberg-reader.sh STATE_DIR: runs a reader of Iceberg tables, and installs it first if need be.
# It answers each line of JSON on standard input with one on standard output, and ends when its input does.
#   ICEBERG_READER=java   or spark, or duckdb
. "$(dirname "$0")/common.sh"
. "$here/iceberg/common.sh"
cd "$state"
# A zone other than UTC shows any value that depends on the machine's.
export TZ=America/New_York

run_java() {
  local classes
  classes=$(compiled iceberg "$here"/iceberg/*.java)
  exec java "${jvm[@]}" -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$classes" JavaReader
}

run_spark() {
  local classes package
  classes=$(compiled iceberg/spark "$here"/iceberg/{FolderCatalog,JsonLines,spark/SparkReader}.java)
  # As Spark's own launcher does.
  for package in java.{lang,lang.invoke,lang.reflect,io,net,nio,util,util.concurrent,util.concurrent.atomic} \
    jdk.internal.ref sun.{nio.ch,nio.cs,security.action,util.calendar}; do
    jvm+=("--add-opens=java.base/$package=ALL-UNNAMED")
  done
  export SPARK_LOCAL_IP=127.0.0.1
  exec java "${jvm[@]}" -Xmx1g -Dio.netty.tryReflectionSetAccessible=true -cp "$classes" SparkReader
}

# DuckDB loads only extensions of its very own version, and the tests' DuckDB has none on PyPI.
run_duckdb() {
  local requirements=$here/iceberg/duckdb-requirements.txt venv
  venv=$cache/venv-duckdb-$(digest "$requirements")
  once "$venv" make_venv "$venv.new" "$requirements"
  PYTHONPATH=$here/.. exec "$venv/bin/python" "$here/iceberg/duckdb_reader.py"
}

make_venv() { python3 -m venv "$1" && "$1/bin/python" -m pip install -q -r "$2"; }

"run_${ICEBERG_READER:-java}"
