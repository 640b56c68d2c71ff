#!/bin/sh
# check.sh BUILD [Release] builds the runtime for 64-bit Arm with clang and libc++, as the NDK does, and runs its tests
# under QEMU. It needs the Debian packages that .ci/run installs. Without Release, the quicker build is not optimized.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
deps=$1/deps
type=${2:-Plain}
out=$1-arm-libcxx
llvm=19

# libc++ for Arm cannot be installed beside the host's, so it is only unpacked.
if [ ! -e "$out/libcxx/ready" ]; then
  mkdir -p "$out/libcxx/lists/partial"
  cd "$out/libcxx"
  for command in update "download libc++-$llvm-dev libc++abi-$llvm-dev libunwind-$llvm-dev"; do
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$PWD/lists" \
      -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)" $command
  done
  for package in *.deb; do dpkg -x "$package" .; done
  touch ready
fi

libcxx=$out/libcxx/usr/lib/llvm-$llvm
linking="-fuse-ld=lld -s -Wl,--gc-sections -nostdlib++"
cmake -S "$root" -B "$out" -G Ninja -Wno-deprecated --log-level=WARNING -DCMAKE_BUILD_TYPE="$type" \
  -DHEXCAST_DEPS="$deps" -DHEXCAST_WERROR=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=clang-$llvm -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu \
  -DCMAKE_CXX_COMPILER=clang++-$llvm -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu \
  -DCMAKE_CXX_FLAGS="-nostdinc++ -isystem $libcxx/include/c++/v1" -DCMAKE_CXX_STANDARD_LIBRARIES="$libcxx/lib/libc++.a" \
  -DCMAKE_EXE_LINKER_FLAGS="$linking" -DCMAKE_SHARED_LINKER_FLAGS="$linking"
cmake --build "$out" --parallel "$(nproc)" --target hexcast-run hexcast-runtime-tests

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
# Unoptimized, these tests would take minutes under QEMU.
[ "$type" = Release ] || export GTEST_FILTER='-*.ADamaged*:Sampler.DrawsFollowTheSoftmax'
qemu-aarch64 "$out/bin/hexcast-runtime-tests" --gtest_brief=1
qemu-aarch64 "$out/bin/hexcast-run" --version
[ "$type" = Release ] || exit 0
size=$(stat -c %s "$out/lib/libhexcast_runtime.so")
echo "libhexcast_runtime.so for Arm has $size bytes, with libc++ and the tokenizer"
[ "$size" -le 3000000 ]
