# Every target sets up .venv first. PYTHON must be 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
DEMO_STEPS ?= 500
DEMO_RUN := $(shell date +%Y-%m-%d_%H%M%S)
DEMO := outputs/demo/splatad-small/$(DEMO_RUN)
NATIVE := CMakeLists.txt $(wildcard splatad_ns/kernels/csrc/*.h $(addprefix splatad_ns/kernels/csrc/,math/* cpu/*))

.PHONY: install demo pictures test lint

install: .venv/.built

demo: install
	$(BIN)/ns-train splatad-small --max-num-iterations $(DEMO_STEPS) \
		--output-dir outputs --experiment-name demo --timestamp $(DEMO_RUN) demo-data
	$(BIN)/ns-eval --load-config $(DEMO)/config.yml --output-path $(DEMO)/scores.json \
		--render-output-path $(DEMO)/pictures
	@echo "Render beside truth: $(DEMO)/pictures/overview.png"

pictures: demo
	$(BIN)/python scripts/demo_pictures.py $(DEMO) docs

# Idle OpenMP threads must sleep, or they spin on the other worker's core.
test: lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.built: constraints.txt pyproject.toml $(NATIVE)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
