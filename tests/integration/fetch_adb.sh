#!/bin/sh
# fetch_adb.sh FOLDER unpacks adb and adbd from Debian 12's backports there. Installing adbd would enable a service.
set -eu
if ! grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
  echo "adbd comes from Debian 12 only, so the tests with a real adbd will be skipped"
  exit 0
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$1" "$scratch/lists/partial"
folder=$(cd "$1" && pwd)
cd "$scratch"

mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 'Component: main' | head -n 1)
for suite in bookworm bookworm-backports; do
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >sources.list
apt() {
  apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=- \
    -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch" -o APT::Sandbox::User="$(id -un)" "$@"
}
apt update
apt -t bookworm-backports download adb adbd android-libbase android-libboringssl android-libcutils android-liblog \
  android-libziparchive
apt download libprotobuf32 libusb-1.0-0
for package in *.deb; do dpkg -x "$package" "$folder"; done
touch "$folder/ready"
