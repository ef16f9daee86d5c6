# Each target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests of a file stay on one worker, where they share what it has compiled.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: reproduce test test-slow test-cuda test-gpu lint docs benchmark

reproduce: $(VENV)/.installed
	$(BIN)/jaxbandits reproduce

# TESTS narrows this target and the next, as in `make test TESTS=tests/kernel`.
test: $(VENV)/.installed-test
	$(PYTEST) $(TESTS)

# This one also needs pdflatex with booktabs, which .ci/run installs on Debian.
test-slow: $(VENV)/.installed-test
	$(PYTEST) -m slow $(TESTS)

# For Linux. CUDA's compilers go in a folder of their own, so that no other test sees them.
test-cuda: $(VENV)/.installed-cuda
	JAX_PLATFORMS=cpu PYTHONPATH=$(abspath $(VENV)/cuda) $(PYTEST) --dist worksteal -m cuda tests/cuda

# For a machine with an NVIDIA GPU.
CUDA ?= cuda13
test-gpu: $(VENV)/.installed-test
	$(BIN)/pip install --quiet --editable '.[$(CUDA)]'
	$(PYTEST) --maxprocesses 8 --dist worksteal -m gpu tests/cuda

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# This runs the notebooks. A broken link, or any other warning, fails it.
docs: $(VENV)/.installed-docs
	PATH="$(abspath $(BIN)):$$PATH" sphinx-build --fail-on-warning --write-all --quiet docs out/docs
	@echo "The site is at out/docs/index.html"

benchmark: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test $(VENV)/.installed-docs: $(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-cuda: $(VENV)/.installed-test
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)'); \
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/cuda \
		jax-cuda13-plugin==$$version jax-cuda13-pjrt==$$version \
		nvidia-cuda-nvcc nvidia-nvvm nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl
	touch $@
