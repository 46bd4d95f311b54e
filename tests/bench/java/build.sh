#!/usr/bin/env bash
# build.sh FOLDER: compiles the program in that folder, once for each version of its sources, and prints its class path.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../../cache.sh"

sources=("$here"/common/*.java "$here/$1"/*.java)
jars=$(classpath "$here/$1/pom.xml")
proto=$here/../payment.proto

# generate FOLDER: compiles the classes of payment.proto, by the protoc of the same version as protobuf-java.
generate() {
  local jar version machine
  jar=$(tr : '\n' <<<"$jars" | grep /protobuf-java-)
  version=$(basename "$(dirname "$jar")")
  machine=$(uname -m | sed s/aarch64/aarch_64/)
  mkdir "$1" &&
    maven copy -Dartifact="com.google.protobuf:protoc:$version:exe:linux-$machine" -DoutputDirectory="$1" &&
    install "$1"/protoc-* "$1/protoc" &&
    (cd "$1" && jar xf "$jar" google/protobuf/timestamp.proto) &&
    "$1/protoc" -I "$1" -I "$here/.." --java_out="$1" "${proto##*/}" &&
    javac -nowarn -proc:none -cp "$jar" -d "$1" "$1"/bank/*.java
}

if [ "$1" = workers ]; then
  generated=$cache/generated-$(digest "$proto" "$here/$1/pom.xml")
  once "$generated" generate "$generated.new"
  jars=$generated:$jars
fi
classes=$cache/classes-$1-$(digest "${sources[@]}" "$here/$1/pom.xml" "$proto")
once "$classes" javac --release 25 -Xlint:all,-path,-classfile,-serial -Werror -proc:none -cp "$jars" -d "$classes.new" "${sources[@]}"
echo "$classes:$here/..:$jars"
