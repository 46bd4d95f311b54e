# shellcheck shell=bash disable=SC2154
# Shared by Iceberg's catalog and its readers, after servers/common.sh.

# These hold Amazon's SDK, which must find its settings here and look nowhere else. Nothing listens on port 1.
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=testtest AWS_SECRET_ACCESS_KEY=testtest AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=${ICEBERG_S3_ENDPOINT:-http://127.0.0.1:1}
unset AWS_SESSION_TOKEN AWS_PROFILE AWS_ENDPOINT_URL_S3
export HADOOP_USER_NAME=hog
jvm+=(--enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow)

# compiled NAME SOURCES...: prints a class path with the jars of NAME/pom.xml and the classes of SOURCES.
compiled() {
  local libraries classes
  libraries=$(jars "$1") || return
  classes=$cache/classes-iceberg-$(digest "$here/$1/pom.xml" "${@:2}")
  once "$classes" javac -Xlint:all,-path,-classfile -Werror -proc:none -d "$classes.new" -cp "$libraries" "${@:2}" &&
    echo "$classes:$libraries"
}
