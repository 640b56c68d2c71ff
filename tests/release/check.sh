#!/bin/sh
# The slow checks: check.sh BUILD [install] [sanitizers] [cross]. `make release-check` runs all three.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
shift
[ $# -gt 0 ] || set -- install sanitizers cross

# The committed tree installs from a git URL, without PyTorch, and works outside the checkout.
check_install() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  python3 -m venv venv
  venv/bin/pip install --quiet "git+file://$root"
  if venv/bin/pip show --quiet torch 2>/dev/null; then echo "the install brought PyTorch" >&2 && exit 1; fi
  cp -r "$root/examples/shapes" .
  venv/bin/hexcast build -a shapes/shapes.pt2 -i shapes/calibration.txt -m SM8750
)

check_sanitizers() {
  cmake -S "$root" -B "$build-sanitizers" -G Ninja -DHEXCAST_DEPS="$build/deps" -DCMAKE_BUILD_TYPE=Checked \
    -DCMAKE_CXX_FLAGS="-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
  cmake --build "$build-sanitizers" --parallel "$(nproc)" --target hexcast-tests
  # Qualcomm's libraries are not ours to check, so they run in the plain build's worker.
  cmake --build "$build" --target hexcast-worker
  HEXCAST_WORKER=$build/bin/hexcast-worker HEXCAST_QNN_WHEEL=$build/onnxruntime_qnn \
    ctest --test-dir "$build-sanitizers" --parallel "$(nproc)" --output-on-failure --progress
}

# The runtime and the engine build for 64-bit Arm, and the NEON kernels agree with the reference.
check_cross() {
  if ! command -v aarch64-linux-gnu-g++ >/dev/null || ! command -v qemu-aarch64 >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq g++-aarch64-linux-gnu qemu-user
  fi
  cmake -S "$root" -B "$build-aarch64" -G Ninja -DHEXCAST_DEPS="$build/deps" -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
  cmake --build "$build-aarch64" --parallel "$(nproc)" --target hexcast_runtime hexcast-cross-check
  qemu-aarch64 -L /usr/aarch64-linux-gnu "$build-aarch64/bin/hexcast-cross-check"
}

for name in "$@"; do
  echo "== $name"
  "check_$name"
done
echo "release checks passed: $*"
