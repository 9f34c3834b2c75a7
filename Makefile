# Each target installs what it needs: system packages, and Python packages in .venv.
#
#   make demo      train a Keras CNN on Fashion-MNIST from TFRecords
#   make test      everything that CI runs: lint, test-c, test-python, test-newest
#   make test-newest   the device's tests on the newest JAX, in a Python that it finds or fetches
#   make bench     compare with the peers; BENCH="models:cnn loops" picks the rows
#   make sweep     time every common op beside XLA:CPU, worst first; SWEEP="*/int8/*" picks
#   make wheel     a wheel in dist/ that carries the libraries it links
#   make test-install   install the wheel, the git URL and the C library, and use each
#   make test-faults   test-c, with the whole of its sweeps of failing calls
#   make test-threads   the C tests under ThreadSanitizer
#   make test-arm  the C tests and random programs, on aarch64 under qemu
#   make soak      train for ten minutes, and check that the process does not grow
#   make fuzz      fuzz each parser for FUZZ_SECONDS; FUZZ="plans saved" picks the targets
#   make conformance JAX_TESTS=DIR   run JAX's own tests, from a checkout, on the newest JAX
#   make test-keras   train every family of Keras layers, here and on XLA:CPU
#   make test-ipu-scripts CLONES="TENSORFLOW TUTORIALS"   run Graphcore's scripts from its clones
#   make test-pipelines PIPELINES=DIR   run public input pipelines, here and on TensorFlow
#   make test-tensorflow TENSORFLOW=DIR   run TensorFlow's own tests of input, from a checkout
#   make test-mpi  four processes, and two network namespaces with a killed process (needs root)
#   make test-libcurl   the tests of remote files on an old and the newest libcurl (needs micromamba)
#   make ops-page  regenerate docs/ops.md
#   make build     only build the library and the Python module
#   make lint      formatting, layering, ruff, mypy and clang-tidy
#   make format    reformat the sources, and rewrite the generated tables of options
#   make clean     remove what was built; .venv stays

.PHONY: build demo test test-c test-python bench sweep lint format clean strict-build test-ipu-scripts
.PHONY: conformance test-faults test-threads test-keras test-mpi test-libcurl test-pipelines ops-page
.PHONY: test-tensorflow test-both-jaxes test-newest lint-sources tidy wheel test-install test-arm soak fuzz
.DELETE_ON_ERROR:

# Targets share .venv and the module, so only those that `test` names may run at once.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
JOBS ?= $(shell nproc)
export PATH := $(CURDIR)/$(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
# The tests start many interpreters, which would each compile the same modules.
unexport PYTHONDONTWRITEBYTECODE

C_SOURCES = $(shell find include src tests bench examples -name '*.[ch]')

# $(call configure,FOLDER,OPTIONS)
configure = $(BIN)/cmake -S . -B build/$(1) -G Ninja --log-level=NOTICE $(2)
WITH_PYTHON := -DSTOKER_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
STRICT := -DSTOKER_TESTS=ON -DSTOKER_WERROR=ON

build: build/ready/build
	$(call configure,release,$(WITH_PYTHON))
	$(BIN)/cmake --build build/release -j $(JOBS)

demo: build/ready/demo build
	$(BIN)/python examples/fashion_mnist.py

# The builds fill the cores while pip works on one, and clang-tidy while the Python tests wait.
# Python compiles the few modules that the tests import, instead of pip compiling them all.
test:
	+@$(side_by_side) PIP_OPTIONS=--no-compile lint-sources strict-build test-c build/newest/ready
	+@$(side_by_side) test-both-jaxes tidy
side_by_side = $(MAKE) --no-print-directory -j $(if $(filter 1,$(JOBS)),1,3) SIDE_BY_SIDE=1

strict-build: build/ready/test-c
	$(call configure,dev,$(WITH_PYTHON) $(STRICT))
	$(BIN)/cmake --build build/dev -j $(JOBS) --target stoker stoker_command mean_feature train_step _core

test-c: build/ready/test-c
	$(call configure,sanitize,$(STRICT) -DSTOKER_SANITIZE="address;undefined")
	$(BIN)/cmake --build build/sanitize -j $(JOBS)
	$(BIN)/ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure --no-tests=error --timeout 300

test-faults:
	ALL_FAULTS=1 $(MAKE) test-c

test-threads: build/ready/test-c
	$(call configure,threads,$(STRICT) -DSTOKER_SANITIZE=thread)
	$(BIN)/cmake --build build/threads -j $(JOBS)
	TSAN_OPTIONS=die_after_fork=0 $(BIN)/ctest --test-dir build/threads -j $(JOBS) --output-on-failure --timeout 900

test-python: build/ready/test strict-build
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(PYTEST)

test-both-jaxes: test-python
	+@$(MAKE) --no-print-directory test-newest

# One build serves both Pythons. The tests left out need TensorFlow, or are slow and test no more of JAX.
NEWEST := build/newest/bin/python
NEWEST_TESTS := device pipelining/test_pipeline.py profiling/test_recording.py \
  config/test_stored_programs.py replicas/test_replicas.py
test-newest: build/newest/ready strict-build
	$(NEWEST) -m pytest -n $(JOBS) --dist worksteal $(addprefix tests/python/,$(NEWEST_TESTS)) \
	  -k "not (pjrt_header or keras_layers or xprof or tensorflows_reading)" $(PYTEST)

build/newest/ready: scripts/requirements/newest.txt
	scripts/create-newest-venv $(@D)
	$(NEWEST) -m pip --quiet --disable-pip-version-check install $(PIP_OPTIONS) -r $<
	@touch $@

wheel: build/ready/wheel
	rm -rf build/wheel/plain
	$(PIP) wheel --no-deps --wheel-dir build/wheel/plain -C build-dir=build/wheel/objects \
	  -C cmake.define.STOKER_BUNDLE=ON .
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/plain/*.whl

test-install: build/ready/test-install wheel
	$(BIN)/python -m pytest tests/install $(PYTEST)

ARM_ROOT ?= build/arm/root
test-arm: build/ready/test-arm build $(ARM_ROOT)
	$(call configure,arm,$(STRICT) --toolchain "$(CURDIR)/scripts/arm/toolchain.cmake" -DARM_ROOT="$(abspath $(ARM_ROOT))")
	$(BIN)/cmake --build build/arm -j $(JOBS)
	$(BIN)/ctest --test-dir build/arm -j $(JOBS) --output-on-failure --no-tests=error --timeout 1200
	$(BIN)/python -m pytest -o pythonpath=tests/python/device tests/arm

build/arm/root:
	scripts/arm/unpack-libraries $@

soak: build/ready/demo build
	$(BIN)/python tests/soak/soak.py $(SOAK_SECONDS)

FUZZ_SECONDS ?= 600
fuzz: build/ready/test-c build/ready/fuzz
	$(call configure,fuzz,-DCMAKE_C_COMPILER=clang -DSTOKER_TESTS=ON -DSTOKER_SANITIZE="address;undefined;fuzzer-no-link")
	$(BIN)/cmake --build build/fuzz -j $(JOBS) --target fuzz
	tests/fuzz/run build/fuzz/tests/fuzz/fuzz $(FUZZ_SECONDS) $(FUZZ)

test-keras: build/ready/test build
	ALL_KERAS_LAYERS=1 $(BIN)/python -m pytest -n $(JOBS) tests/python/device/test_keras_layers.py

test-pipelines: build/ready/test build
	$(if $(PIPELINES),,$(error set PIPELINES to a folder of public code: see tests/python/input/public/pipelines.py))
	PYTHONPATH=$(PYTHONPATH):tests/python/input $(BIN)/python tests/python/input/public/pipelines.py "$(PIPELINES)"

test-tensorflow: build/ready/test build
	$(if $(TENSORFLOW),,$(error set TENSORFLOW to a checkout of TensorFlow 2.6))
	$(BIN)/python tests/python/input/public/tensorflow_tests.py "$(TENSORFLOW)"

test-ipu-scripts: build/ready/test build
	$(BIN)/python scripts/run_ipu_scripts.py $(CLONES)

test-mpi: build/ready/test build
	ALL_MPI=1 $(BIN)/python -m pytest tests/python/replicas tests/python/streaming/test_keras_job.py

LIBCURLS ?= 7.76.1 newest
test-libcurl: build/ready/test build
	scripts/test-libcurl $(BIN)/python $(LIBCURLS)

conformance: build/newest/ready build
	$(if $(JAX_TESTS),,$(error set JAX_TESTS to a checkout of JAX at the tag nearest to its newest release))
	$(NEWEST) scripts/conformance/run.py "$(JAX_TESTS)" --jobs $(JOBS) $(CONFORMANCE)

ops-page: .venv/pyvenv.cfg
	$(BIN)/python scripts/conformance/page.py $(if $(RECORD),--record $(RECORD))

lint: lint-sources tidy

lint-sources: build/ready/test strict-build
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/python scripts/check_layers.py
	$(BIN)/python scripts/conformance/page.py --check
	$(BIN)/mypy

tidy: build/ready/test strict-build
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_SOURCES)) | \
	  nice -n 19 xargs -P $(JOBS) -n 4 $(BIN)/clang-tidy --quiet -p build/dev 2>build/tidy.log || \
	  { grep -v 'Processing file' build/tidy.log; exit 1; }

format: build/ready/test strict-build
	$(BIN)/python scripts/option_pages.py
	@$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format

# A machine may pin OpenBLAS to a slower kernel than its CPU can run, which would flatter us.
bench: build/ready/bench $(if $(findstring torch,$(BENCH)),build/ready/torch) \
  $(if $(findstring libraries,$(BENCH)),build/ready/libraries) \
  $(if $(findstring peers,$(BENCH)),build/ready/peers) build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/compare.py $(BENCH)

sweep: build/ready/test build
	set -f; JAX_PLATFORMS=stoker,cpu $(BIN)/python bench/workloads/sweep_jax.py $(SWEEP)

clean:
	rm -rf build dist python/stoker/*.so

.venv/pyvenv.cfg:
	scripts/install-system-packages build
	scripts/create-venv

# build/ready/GROUP stands for that group's system packages and, if it has any, Python packages.
define install_group
scripts/install-system-packages build $(@F)
$(foreach list,$(wildcard scripts/requirements/$(@F).txt),$(PIP) install $(PIP_OPTIONS) -r $(list))
@mkdir -p $(@D) && touch $@
endef
LISTS := scripts/system-packages.txt $(wildcard scripts/requirements/*.txt)

build/ready/build: .venv/pyvenv.cfg $(LISTS)
	$(install_group)

build/ready/%: build/ready/build
	$(install_group)

# keras-hub needs an older Keras than the tests use, and would bring a second TensorFlow.
build/ready/libraries: build/ready/build
	$(install_group)
	$(PIP) install --upgrade --no-deps --target build/hub keras-hub==0.32.0 keras==3.15.1

# Apart, since they bring their own NumPy and protobuf.
build/ready/peers: build/ready/torch
	$(PIP) install --upgrade --target build/peers grain==0.2.19 nvidia-dali-cuda120==2.4.0 tfrecord==1.14.6
	@touch $@

# PyTorch and Chromium are large, so only CI installs them. Elsewhere their tests skip.
build/ready/ci: build/ready/test-c
build/ready/test: build/ready/test-c $(if $(CI),build/ready/ci)
