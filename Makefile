PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --no-config
# Without bytecode, each of the many processes spends seconds compiling its libraries.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check benchmark schemas pin

demo: .venv/.serving
	@exec $(BIN)/mimawari demo

test: .venv/.developing
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

check: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	for entry in triton_models/*/1/model.py; do $(BIN)/mypy --strict $$entry || exit 1; done
	$(BIN)/lint-imports

benchmark: .venv/.developing
	$(BIN)/pytest benchmarks --benchmark-columns=min,median,max,rounds

schemas: .venv/.serving
	$(BIN)/python -c "import pathlib, mimawari.events.schemas as s; \
		[pathlib.Path('schemas', name).write_bytes(text) for name, text in s.documents().items()]"

pin: $(BIN)/uv
	$(UV) pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --no-header --output-file constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Mimawari needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --constraint constraints.txt --compile-bytecode --editable .
	@touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --constraint constraints.txt --editable '.[train,dev]'
	@touch $@ .venv/.serving
