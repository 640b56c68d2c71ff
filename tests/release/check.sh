#!/bin/sh
# The slow checks: check.sh BUILD [install] [wheel] [slow] [altered] [cross] [libcxx] [separate].
# `make release-check` runs all.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
shift
[ $# -gt 0 ] || set -- install wheel slow altered cross libcxx separate

enter_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
}

# The package installs without PyTorch, and its program and its module work outside the checkout.
try_package() {
  python3 -m venv venv
  venv/bin/pip install --quiet "$1"
  if venv/bin/pip show --quiet torch 2>/dev/null; then echo "the install brought PyTorch" >&2 && exit 1; fi
  ls venv/lib/python3*/site-packages/hexcast/share/hexcast/licenses/nanobind/LICENSE
  cp -r "$root/examples/shapes" .
  venv/bin/hexcast build -a shapes/shapes.pt2 -i shapes/calibration.txt -m SM8750
  venv/bin/python -c '
import hexcast, numpy
samples = numpy.random.default_rng(0).random((16, 1, 24, 24))
result = hexcast.build("shapes/shapes.pt2", samples, soc="SM8750", output_folder="out")
assert result.sqnr_db["float_vs_compiled"] > 25
assert hexcast.load("out/shapes_quantized.pte")(samples[0]).shape == (1, 4)'
}

check_install() (
  enter_scratch
  try_package "git+file://$root"
)

# The wheel is built from the source archive.
check_wheel() (
  enter_scratch
  git clone --quiet "$root" source
  uv build --quiet --python python3 --out-dir dist source
  rm -rf source
  try_package dist/*.whl
)

check_slow() {
  make -C "$root" integration-tests BUILD="$build" PYTEST_FLAGS="--no_skips -m slow"
}

check_altered() {
  cmake --build "$build" --target hexcast
  HEXCAST=$build/bin/hexcast "$root/.venv-test/bin/pytest" -q "$root/tests/integration" -k altered --altered 1000 \
    --altered_seconds 10
}

# hexcast-run builds for 64-bit Arm with g++, and is small. The runtime's and the kernels' tests pass there.
check_cross() (
  packages="g++-aarch64-linux-gnu qemu-user googletest"
  if ! dpkg -s $packages >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends $packages
  fi
  cd "$root"
  cmake --preset aarch64-linux -DHEXCAST_DEPS="$build/deps" -DHEXCAST_TESTS=ON
  cmake --build --preset aarch64-linux --parallel "$(nproc)" --target hexcast-run hexcast-tests hexcast-runtime-tests
  programs=build-aarch64-linux/bin
  size=$(stat -c %s $programs/hexcast-run)
  echo "hexcast-run has $size bytes"
  [ "$size" -lt 5000000 ]
  export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
  qemu-aarch64 $programs/hexcast-tests --gtest_brief=1
  qemu-aarch64 $programs/hexcast-runtime-tests --gtest_brief=1
  qemu-aarch64 $programs/hexcast-run --prompt a --tokenizer_path absent.json 2>&1 | grep 'cannot open absent.json'
)

# The optimized runtime for Arm with clang and libc++ passes its tests, and is small.
check_libcxx() {
  "$root/tests/arm/check.sh" "$build" Release
}

# Each source file compiles by itself too.
check_separate() {
  cmake -S "$root" -B "$build-separate" -G Ninja -DHEXCAST_DEPS="$build/deps" -DCMAKE_UNITY_BUILD=OFF -DHEXCAST_QUICK_BUILD=ON
  cmake --build "$build-separate" --target all hexcast-tests
}

for name in "$@"; do
  echo "== $name"
  "check_$name"
done
echo "release checks passed: $*"
