# Needs a C++20 compiler and Python 3.11 or later. All else is installed into .venv* and the build folders.

PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
SANITIZE ?=
SANITIZE_CXX ?= c++
PYTEST_FLAGS ?=
# A prefix such as `nice`, for the work that no other step waits for.
BESIDE ?=
SEEDS ?= 100:12
BENCH_FLAGS ?=
CONFORMANCE_FLAGS ?=
FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 600
PARSERS ?=
PREFIX ?= /usr/local

TOOLS := $(CURDIR)/.venv
ORACLE := $(CURDIR)/.venv-test
PEERS := $(CURDIR)/.venv-bench
LINTERS := $(CURDIR)/.venv-lint
export PATH := $(TOOLS)/bin:$(PATH)

CLANG_FORMAT_FILES = $(shell find src tests bench examples java -name '*.cc' -o -name '*.[ch]' -o -name '*.java')
# Most libraries are read together, as the target hexcast_lint, so their own unity files are left out.
TIDY_FILES = \.cc$$|/hexcast_(lint|base|process|options|c_api|cli)\.dir/Unity/|^(?!.*/src/hexcast/CMakeFiles/hexcast_).*/Unity/
# clang-tidy reads only the declarations of CLI11.
TIDY_FLAGS = -quiet -extra-arg=-DCLI11_COMPILE
DEMO = examples/shapes

.PHONY: all configure demo install test schemas programs unit-tests integration-tests arm-tests bench conformance fuzz fuzz-parsers lint format reference runner-android runner-aarch64-linux release-check clean

all: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast

configure: $(BUILD)/onnxruntime_qnn

demo: all
	$(BUILD)/bin/hexcast build -a $(DEMO)/shapes.pt2 -i $(DEMO)/calibration.txt --eval_list $(DEMO)/evaluation.txt \
	  -m SM8750 -o $(BUILD)/demo

install: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast hexcast_shared hexcast_runtime_library hexcast_java
	cmake --install $(BUILD) --prefix $(PREFIX)

test: integration-tests unit-tests

schemas: configure
	cmake --build $(BUILD) --target hexcast_schemas

programs: schemas
	cmake --build $(BUILD) --parallel $(JOBS)

ifeq ($(SANITIZE),)
unit-tests: programs
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast-tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --progress
else
# Qualcomm's libraries are not ours to check, so they run in the plain build's worker. The sweeps and the builds of whole
# models would take three times as long under the sanitizers, so they run in the plain build.
UNSANITIZED := ^(Differential|Conformance|Audit|BlockGradients|CheckWithoutSamples|Errors|Library)
unit-tests: programs
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast-tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --progress -R '$(UNSANITIZED)'
	cmake -B $(BUILD)-sanitizers -G Ninja -DCMAKE_CXX_COMPILER=$(SANITIZE_CXX) -DHEXCAST_SANITIZE=ON \
	  -DHEXCAST_DEPS=$(abspath $(BUILD))/deps
	$(BESIDE) cmake --build $(BUILD)-sanitizers --parallel $(JOBS) --target hexcast-tests
	HEXCAST_WORKER=$(abspath $(BUILD))/bin/hexcast-worker HEXCAST_QNN_WHEEL=$(abspath $(BUILD))/onnxruntime_qnn \
	  HEXCAST_SEEDS=0:1 ASAN_OPTIONS=malloc_context_size=4:quarantine_size_mb=32 \
	  ctest --test-dir $(BUILD)-sanitizers --parallel $(JOBS) --output-on-failure --progress \
	  -E 'EachOp.AgreesOnTheEmulator|GemmIsRightAcrossItsBlocks/SSE2'
endif

integration-tests: programs $(ORACLE)/ready $(BUILD)/adb/ready
	HEXCAST=$(abspath $(BUILD))/bin/hexcast $(ORACLE)/bin/pytest $(PYTEST_FLAGS)

arm-tests: configure
	$(BESIDE) tests/arm/check.sh $(abspath $(BUILD))

bench: configure $(PEERS)/ready $(BUILD)/peers/ready
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast hexcast-time-engine hexcast-time-gemm
	HEXCAST=$(abspath $(BUILD))/bin/hexcast PYTHONPATH=$(CURDIR)/bench PATH=$$PATH:$(abspath $(BUILD))/peers/bin \
	  $(PEERS)/bin/python -m speed $(BUILD)/speed $(BENCH_FLAGS)

conformance: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target hexcast-conformance
	$(BUILD)/bin/hexcast-conformance $(CONFORMANCE_FLAGS)

fuzz: configure
	cmake --build $(BUILD) --parallel $(JOBS)
	HEXCAST_SEEDS=$(SEEDS) ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure -R Differential

fuzz-parsers: all $(ORACLE)/ready
	cmake -B $(BUILD)-fuzz -G Ninja -DCMAKE_CXX_COMPILER=$(FUZZ_CXX) -DHEXCAST_FUZZ=ON \
	  -DHEXCAST_DEPS=$(abspath $(BUILD))/deps
	cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target hexcast-fuzz
	$(ORACLE)/bin/python tests/fuzz/run.py $(BUILD)-fuzz/bin/hexcast-fuzz $(BUILD)/bin/hexcast $(FUZZ_SECONDS) $(PARSERS)

# clang-tidy reads the compile commands and the generated headers, and compiles nothing.
lint: schemas $(LINTERS)/ready $(ORACLE)/ready
	@$(LINTERS)/bin/clang-format --dry-run --Werror $(CLANG_FORMAT_FILES)
	$(LINTERS)/bin/ruff format --check
	$(LINTERS)/bin/ruff check
	$(BESIDE) $(LINTERS)/bin/mypy --python-executable $(ORACLE)/bin/python
	$(BESIDE) $(LINTERS)/bin/run-clang-tidy.py -clang-tidy-binary $(LINTERS)/bin/clang-tidy -config-file .clang-tidy -p $(BUILD) \
	  -j $(JOBS) $(TIDY_FLAGS) '$(TIDY_FILES)'
	$(LINTERS)/bin/clang-tidy -quiet --config-file .clang-tidy --checks=-readability-implicit-bool-conversion \
	  examples/*/*.c -- -std=c11 -Isrc

format: $(LINTERS)/ready
	@$(LINTERS)/bin/clang-format -i $(CLANG_FORMAT_FILES)
	$(LINTERS)/bin/ruff format

# Both files follow from the options' declarations, and tests check that they are current.
reference: all
	$(BUILD)/bin/hexcast --reference > docs/reference.md
	$(BUILD)/bin/hexcast --stubs > python/hexcast/_options.py

# hexcast looks for a device's runner beside itself. The libraries for an app end up in build-android/lib or
# build-aarch64-linux/lib. Android needs ANDROID_NDK.
runner-aarch64-linux: $(BUILD)/qnn-aarch64-linux/onnxruntime_qnn
runner-android runner-aarch64-linux: runner-%: configure
	cmake --preset $* -DHEXCAST_DEPS=$(abspath $(BUILD))/deps
	cmake --build --preset $* --parallel $(JOBS)
	install -D build-$*/bin/hexcast-run $(BUILD)/bin/hexcast-run-$*

release-check: configure $(ORACLE)/ready
	tests/release/check.sh $(abspath $(BUILD))

clean:
	rm -rf $(BUILD) $(BUILD)-* $(TOOLS) $(ORACLE) $(PEERS) $(LINTERS)

# The programs look beside their own folder for Qualcomm's libraries, and for a Python with Hugging Face's client.
$(BUILD)/onnxruntime_qnn: | $(TOOLS)/ready
	cmake -B $(BUILD) -G Ninja -DPython_EXECUTABLE=$(TOOLS)/bin/python $(CMAKE_FLAGS)
	ln -sfn $(TOOLS) $(BUILD)/python
	ln -sfn $(TOOLS)/lib/python3*/site-packages/onnxruntime_qnn $@

# The wheel for Arm has all of Qualcomm's libraries that a Linux board needs.
$(BUILD)/qnn-aarch64-linux/onnxruntime_qnn: | configure
	uv pip install --quiet --no-deps --python $(TOOLS)/bin/python --python-platform aarch64-manylinux_2_34 \
	  --target $(@D) $(shell grep onnxruntime-qnn requirements/build.txt)

$(BUILD)/adb/ready:
	tests/integration/fetch_adb.sh $(@D) || echo "adb could not be fetched, so the tests with a real adbd will be skipped"

$(BUILD)/peers/ready: bench/speed/install_programs.py | configure
	PYTHONPATH=$(BUILD)/fetcher $(TOOLS)/bin/python $< $(@D)
	touch $@

$(TOOLS)/ready: requirements/build.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet --disable-pip-version-check --no-deps -r $<
	$(TOOLS)/bin/uv pip install --quiet --python $(TOOLS)/bin/python huggingface_hub==2.8.0
	touch $@

$(CURDIR)/.venv-%/ready: requirements/%.txt | $(TOOLS)/ready
	uv venv --quiet --clear --python $(TOOLS)/bin/python $(@D)
	uv pip install --quiet --python $(@D)/bin/python -r $<
	touch $@
