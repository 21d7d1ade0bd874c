# Each target does its own set-up in .venv. It needs Python 3.11 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
ROUTES ?= wheel oldest sdist git
GPU_PYTHON ?= 3.12
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip --disable-pip-version-check install --quiet
PLUGINS := $(notdir $(patsubst %/,%,$(dir $(wildcard examples/plugins/*/pyproject.toml))))
NATIVE := $(shell find runtime plugins include -name '*.pyx' -o -name '*.px[di]' -o -name '*.[ch]')

.PHONY: test test-gpu gpu-wheels fuzz sanitize test-install test-plugins demo lint stubs docs dist clean

test: $(VENV)/installed-dev
	"$(BIN)/python" -m pytest --numprocesses 2 $(ARGS)

# For as long as asked: make fuzz ARGS="--minutes 60", or ARGS="--count 100000".
fuzz: $(VENV)/installed-dev
	"$(BIN)/python" tests/fuzz.py $(ARGS)

# The suite on a second build, with bounds checks, AddressSanitizer and UBSan. It needs gcc.
# NVRTC and nvcc do not run with AddressSanitizer preloaded, so only `make test` has their tests.
sanitize: $(VENV)/installed-dev
	RUNTIME_SANITIZE=1 "$(BIN)/python" setup.py --quiet build --build-lib build/sanitize/lib \
	    --build-temp build/sanitize/temp
	cd build/sanitize && PYTHONPATH="$$PWD/lib" PYTHONMALLOC=malloc \
	    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	    "$(BIN)/python" -m pytest --capture=sys --ignore=../../tests/test_gpu_source.py \
	    $(or $(ARGS),../../tests)

# The examples are installed apart from .venv, where the other tests would discover them.
test-plugins: export PYTHONPATH := $(abspath build/plugins)
test-plugins: $(VENV)/installed-dev
	rm -rf build/plugins
	$(PIP) --no-build-isolation --no-deps --target build/plugins $(PLUGINS:%=examples/plugins/%)
	for plugin in $(PLUGINS); do \
	    "$(BIN)/python" -m runtime ops $$plugin && \
	    "$(BIN)/python" -m runtime.conformance $$plugin || exit 1; \
	done
	"$(BIN)/python" -m pytest examples/plugins $(PLUGINS:%=--runtime-plugin=%)

# For a machine with a GPU and no network. It uses $(PYTHON)'s own packages, and those in wheels/.
test-gpu: export PYTHONPATH := $(abspath .packages):$(abspath build/gpu)
test-gpu: export RUNTIME_TEST_GPU := 1
test-gpu: export XLA_PYTHON_CLIENT_PREALLOCATE := false
test-gpu:
	rm -rf build/gpu
	$(if $(wildcard wheels/*.whl),$(PYTHON) -m pip install --quiet --no-index --no-deps --target build/gpu wheels/*.whl)
	$(PYTHON) setup.py --quiet build_ext --inplace
	$(PYTHON) -m pytest -n logical --maxprocesses 12 tests/test_gpu_kernels.py tests/test_gpu_device.py $(ARGS); \
	    status=$$?; $(PYTHON) benchmarks/gpu.py && exit $$status

# What that machine may lack. Run this where there is a network, and take wheels/ along.
gpu-wheels:
	$(PYTHON) -m pip download --quiet --dest wheels --no-deps --only-binary :all: \
	    --python-version $(GPU_PYTHON) --platform manylinux_2_28_x86_64 \
	    optree typing_extensions threadpoolctl 'mpmath<1.4' pytest-xdist execnet

demo: $(VENV)/installed-examples
	"$(BIN)/python" examples/burgers.py $(ARGS)

lint: export PATH := $(BIN):$(PATH)
lint: $(VENV)/installed-dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/cython-lint" $(filter %.pyx %.pxd %.pxi,$(NATIVE)) $$(find examples tests -name '*.pyx')
	"$(BIN)/mypy"

stubs: $(VENV)/installed-dev
	"$(BIN)/python" tools/write_stubs.py

docs: $(VENV)/installed-dev
	"$(BIN)/python" tools/write_op_list.py

dist: $(VENV)/created
	$(PIP) build
	rm -rf dist
	"$(BIN)/python" -m build

# The wheel, the sdist and git each compile everything once. NEWEST is the Python for the sdist.
test-install: dist
	"$(BIN)/python" tools/check_install.py $(ROUTES) $(if $(NEWEST),--newest "$(NEWEST)")

clean:
	rm -rf build dist *.egg-info $(VENV)
	find runtime plugins -name '*.so' -delete

$(VENV)/created: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) and sys.exit(); sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(PYTHON) -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["build-system"]["requires"], sep="\n")' > $@.txt
	$(PIP) --requirement $@.txt
	touch $@

# An editable install with one extra. Without build isolation, only what changed is compiled again.
$(VENV)/installed-%: $(VENV)/created setup.py $(NATIVE)
	@echo "Installing and compiling; the first time takes about three minutes."
	$(PIP) --no-build-isolation --editable '.[$*]'
	touch $@
