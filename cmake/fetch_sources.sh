#!/bin/sh
# fetch_sources.sh FOLDER puts the sources of PCRE2 and utf8proc there, for builds for a device. They are the releases
# that deps.txt pins. A machine that reaches only its package mirror gets its distribution's releases.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$1"
folder=$(cd "$1" && pwd)
cd "$scratch"

from_upstream() {
  git init --quiet "$1" && git -C "$1" fetch --quiet --depth 1 "https://github.com/$2" "$3" &&
    git -C "$1" checkout --quiet FETCH_HEAD
}

from_distribution() {
  echo "Taking the distribution's sources, whose Unicode tables may be older than those of the host's tokenizer" >&2
  rm -rf pcre2 utf8proc
  mkdir -p lists/partial pcre2 utf8proc
  suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' "Release: $suite" |
    sort -u >sources.list
  for command in update "source --download-only pcre2 utf8proc"; do
    apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=- \
      -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch" -o APT::Sandbox::User="$(id -un)" $command
  done
  for name in pcre2 utf8proc; do tar -xf "$name"_*.orig.tar.?z -C "$name" --strip-components 1; done
}

if ! from_upstream pcre2 PCRE2Project/pcre2 f454e231fe5006dd7ff8f4693fd2b8eb94333429 ||
  ! from_upstream utf8proc JuliaStrings/utf8proc e5e799221b45bbb90f5fdc5c69b6b8dfbf017e78; then
  from_distribution
fi
rm -rf "$folder/pcre2"
mv pcre2 utf8proc "$folder"
