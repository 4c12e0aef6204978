PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-lowest lint python-is-new-enough

demo: .venv-slim/.installed
	.venv-slim/bin/limner caption examples/photo.jpg examples/clip.mp4

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The lowest version of each dependency that pyproject.toml allows. It takes several GB, with CUDA's PyTorch.
test-lowest: | .venv-lowest/bin/python
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/python -m uv pip install --quiet --upgrade --resolution lowest-direct --editable '.[dev,timm]'
	.venv-lowest/bin/pytest $(TESTS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

python-is-new-enough:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Limner needs Python 3.11 or newer: make PYTHON=python3.12")'

$(BIN)/python .venv-slim/bin/python .venv-lowest/bin/python: | python-is-new-enough
	$(PYTHON) -m venv $(@:/bin/python=)

# limner-slim is installed as a copy of the source, so it is installed again when the source changes.
.venv-slim/.installed: slim/pyproject.toml constraints.txt $(shell find src -type f -not -name '*.pyc') | .venv-slim/bin/python
	@echo "Installing limner-slim into .venv-slim; the first time takes about a minute."
	.venv-slim/bin/python $(PIP) ./slim
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable '.[dev]'
	@touch $@
