# shellcheck shell=bash disable=SC2034
# Installs what the tests and the benchmark need beyond a build. Source it from the top of the checkout.
. scripts/install.sh
. tests/cache.sh
. tests/servers/s3.sh
. tests/servers/trino-install.sh

install_test_packages() {
  install_packages default-jdk-headless kcat krb5-admin-server krb5-kdc krb5-user \
    libsasl2-modules-gssapi-mit openssl shellcheck systemd time && install_postgresql && check_versions
}

# Debian's own are older, so these are not installed here.
check_versions() {
  require Python "$(cat .python-version)" python3 --version && require Java 25 javac -version &&
    require Maven 3.10 mvn --version --quiet
}

# require NAME VERSION COMMAND...: fails unless the first number that COMMAND prints is at least VERSION.
require() {
  local found
  found=$("${@:3}" 2>&1 | grep -oE -m1 '[0-9]+(\.[0-9]+)*' | head -1) || true
  if [ -z "$found" ] || ! printf '%s\n' "$2" "$found" | sort -CV; then
    echo "The tests need $1 $2 or later on the PATH, and found ${found:-none}." >&2
    return 1
  fi
}

# By default Debian's package makes a cluster and starts it. The tests make their own.
install_postgresql() {
  local setting=/etc/postgresql-common/createcluster.d/hogshead.conf as_root=() status=0
  if compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then return; fi
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  install_packages postgresql-common
  command -v apt-get >/dev/null || return 0
  echo 'create_main_cluster = false' | "${as_root[@]}" install -D -m 644 /dev/stdin "$setting"
  install_packages postgresql || status=$?
  "${as_root[@]}" rm "$setting"
  return "$status"
}

venv=$cache/venv-$(digest tests/requirements.txt)
python=$venv/bin/python

make_venv() {
  python3 -m venv "$venv.new" && "$venv.new/bin/python" -m pip install -q -r tests/requirements.txt
}

install_python() { once "$venv" make_venv; }

# Each server would fetch its own jars on its first start. Here that overlaps the build.
download_servers() {
  local pom
  for pom in tests/servers/*/pom.xml; do classpath "$PWD/$pom" >/dev/null || return; done
  find_s3_servers && install_trino && once "$cache/prometheus" unpack_prometheus
}

# Installing Debian's package would start a server on every address.
unpack_prometheus() {
  mkdir "$cache/prometheus.new" &&
    (cd "$cache/prometheus.new" && apt-get download -qq prometheus && dpkg -x ./*.deb . && rm ./*.deb)
}

# javac's warnings are errors there, so this lints them too.
build_peers() {
  local peer
  for peer in workers flink spark iceberg connect flink-iceberg; do tests/bench/java/build.sh "$peer" >/dev/null || return; done
}
