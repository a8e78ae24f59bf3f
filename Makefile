# Every target sets up .venv first. PYTHON must be 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
DEMO_STEPS ?= 500
DEMO_RUN := $(shell date +%Y-%m-%d_%H%M%S)
DEMO := outputs/demo/splatad-small/$(DEMO_RUN)
SANITIZED ?= tests
NATIVE := CMakeLists.txt $(wildcard splatad_ns/kernels/csrc/*.h $(addprefix splatad_ns/kernels/csrc/,math/* cpu/*))

.PHONY: system install demo pictures test lint sanitize

install: .venv/.built

# Names the system packages that are missing, and fails if the installation needs one.
system:
	@$$(test -x $(BIN)/pip && echo $(BIN)/python || echo $(PYTHON)) -m splatad_ns.cli.system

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

sanitize: install
	$(BIN)/pip install --no-deps --upgrade --target build/sanitized -C build-dir=build/sanitizing \
		-C install.strip=false -C cmake.define.SPLATAD_SANITIZE=ON .
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 $(BIN)/pytest -p sanitized --capture=sys $(SANITIZED)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.built: constraints.txt pyproject.toml $(NATIVE) | system
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
