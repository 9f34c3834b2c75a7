# Each target installs what it needs: system packages, and Python packages in .venv.
#
#   make demo      train a Keras CNN on Fashion-MNIST from TFRecords
#   make test      everything that CI runs: lint, test-c, test-python
#   make bench     compare with the peers; BENCH="models:cnn loops" picks the rows
#   make conformance JAX_TESTS=DIR   run JAX's own tests, from a checkout of its tag
#   make test-keras   train every family of Keras layers, here and on XLA:CPU
#   make test-mpi  four processes, and two network namespaces with a killed process (needs root)
#   make ops-page  regenerate docs/ops.md
#   make build     only build the library and the Python module
#   make lint      formatting, layering, ruff, mypy and clang-tidy
#   make format    reformat the sources, and rewrite the generated tables of options
#   make clean     remove what was built; .venv stays

.PHONY: build demo test test-c test-python bench lint format clean strict-build
.PHONY: conformance test-keras test-mpi ops-page
.NOTPARALLEL:
.DELETE_ON_ERROR:

BIN := .venv/bin
JOBS ?= $(shell nproc)
export PATH := $(CURDIR)/$(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))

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

test: lint test-c test-python

strict-build: build/ready/test
	$(call configure,dev,$(WITH_PYTHON) $(STRICT))
	$(BIN)/cmake --build build/dev -j $(JOBS) --target stoker stoker_command mean_feature train_step _core

test-c: build/ready/test
	$(call configure,sanitize,$(STRICT) -DSTOKER_SANITIZE="address;undefined")
	$(BIN)/cmake --build build/sanitize -j $(JOBS)
	$(BIN)/ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure --no-tests=error --timeout 300

test-python: strict-build
	$(BIN)/python -m pytest -n $(JOBS) $(PYTEST)

test-keras: build/ready/test build
	ALL_KERAS_LAYERS=1 $(BIN)/python -m pytest -n $(JOBS) tests/python/device/test_keras_layers.py

test-mpi: build/ready/test build
	ALL_MPI=1 $(BIN)/python -m pytest tests/python/replicas

conformance: build/ready/test build
	$(if $(JAX_TESTS),,$(error set JAX_TESTS to a checkout of JAX at the installed version's tag))
	$(BIN)/python scripts/conformance/run.py "$(JAX_TESTS)" --jobs $(JOBS) $(CONFORMANCE)

ops-page: .venv/pyvenv.cfg
	$(BIN)/python scripts/conformance/page.py $(if $(RECORD),--record $(RECORD))

lint: strict-build
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/python scripts/check_layers.py
	$(BIN)/python scripts/conformance/page.py --check
	$(BIN)/mypy
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_SOURCES)) | xargs -P $(JOBS) -n 4 $(BIN)/clang-tidy --quiet -p build/dev

format: build/ready/test strict-build
	$(BIN)/python scripts/option_pages.py
	@$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format

# A machine may pin OpenBLAS to a slower kernel than its CPU can run, which would flatter us.
bench: build/ready/bench $(if $(findstring torch,$(BENCH)),build/ready/torch) build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python bench/compare.py $(BENCH)

clean:
	rm -rf build dist python/stoker/*.so

.venv/pyvenv.cfg:
	scripts/install-system-packages build
	scripts/create-venv

build/ready/%: .venv/pyvenv.cfg scripts/system-packages.txt $(wildcard scripts/requirements/*.txt)
	scripts/install-system-packages build $*
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r scripts/requirements/$*.txt
	@mkdir -p $(@D) && touch $@
