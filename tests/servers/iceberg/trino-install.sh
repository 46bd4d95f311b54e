# shellcheck shell=bash disable=SC2154
# Trino's Iceberg connector, for scripts that have sourced cache.sh. Only the full run needs it, so it is kept apart.
trino_iceberg=$cache/trino-434-iceberg

install_trino_iceberg() { once "$trino_iceberg" download_trino_iceberg; }

download_trino_iceberg() {
  local conda all=$trino_iceberg.new/all
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "The Iceberg tests need micromamba, mamba or conda, to install Trino from conda-forge." >&2
    return 1
  fi
  "$conda" create -q -y -p "$all" --no-deps --override-channels -c conda-forge trino-server=434 &&
    cp -rL "$all/opt/trino-server/plugin/iceberg" "$trino_iceberg.new" &&
    rm -r "$all"
}
